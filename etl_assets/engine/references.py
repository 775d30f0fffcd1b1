"""`references`: which rows of a batch have a value that an input lacks."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from etl_assets.columns.column import Column
from etl_assets.engine.inputs import Inputs

_SMALL_BATCH = 50_000
"""Up to this many rows, a database is asked for their values alone."""


class References:
    """Serves one reading of one batch."""

    def __init__(self, columns: Mapping[str, Column], inputs: Inputs) -> None:
        self._columns, self._inputs = columns, inputs
        self._rows: Counter[str] = Counter()

    def missing(self, name: str, rows: pl.DataFrame) -> pl.Series:
        """For each row, whether its value in that column is neither blank nor in the input."""
        values = rows[name].replace("", None) if self._columns[name].keep_empty else rows[name]
        self._rows[name] += rows.height
        wanted = values.drop_nulls().unique() if self._rows[name] <= _SMALL_BATCH else None
        return values.is_not_null() & ~self._inputs.keys(name, wanted).has(values)
