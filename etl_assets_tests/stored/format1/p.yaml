extract: {source: inbox/*.csv}
validate:
  columns: {id: integer, v: text, amount: decimal}
  gate: {max_error_rate: 0.4}
transform:
  - python: {v: str.upper}
load:
  - {destination: '${WAREHOUSE:-sqlite:///w.db}', table: t, mode: upsert, key: id, newest_by: _batch}
