description: Monthly orders from the web shop.
extract:
  source: inbox/orders/*.csv
validate:
  columns:
    id: {type: integer, required: true, unique: true}
    email: {type: text, required: true, matches: '.+@.+'}
    amount: {type: decimal, required: true, min: 0}
    ordered: {type: date, header: Order Date, format: '%d/%m/%Y'}
    category: text
  rules:
    not_too_large: amount < 100000
  gate: {max_error_rate: 0.05}
transform:
  - lower: email
  - derive: {with_tax: amount * 1.2}
  - round: {with_tax: 2}
  - filter: amount > 0
enrich:
  - lookup: {key: category, into: category_name, values: {A: Electronics, B: Clothing}, default: Unknown}
  - timestamp: processed_at
load:
  - destination: out/orders/{stem}.parquet
  - destination: ${WAREHOUSE_URL:-duckdb:///out/warehouse.duckdb}
    table: orders
