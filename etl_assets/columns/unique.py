"""`unique` over a whole batch, one chunk at a time. Memory grows by the keys alone."""

from collections.abc import Mapping

import polars as pl

from etl_assets.columns.checks import Finding, passing
from etl_assets.columns.column import Column

_MESSAGE = "an earlier record has the same value."


class Seen:
    """A set of values, kept as a few sorted runs, so that a look-up costs no pass over all of them."""

    def __init__(self) -> None:
        self._runs: list[pl.Series] = []

    def has(self, values: pl.Series) -> pl.Series:
        known = values.drop_nulls().sort()
        hits = [_common(known, run) for run in self._runs if len(known)]
        return values.is_in(pl.concat([known.clear(), *hits]).implode()).fill_null(False)

    def add(self, values: pl.Series) -> None:
        run = values.drop_nulls().sort()
        while self._runs and len(self._runs[-1]) <= len(run) < 2**21:
            run = pl.concat([self._runs.pop(), run]).sort()
        if len(run):
            self._runs.append(run)


def _common(values: pl.Series, run: pl.Series) -> pl.Series:
    if values[0] > run[-1] or values[-1] < run[0]:
        return values.clear()
    return values.filter(run.gather(run.search_sorted(values).clip(upper_bound=len(run) - 1)) == values)


class Unique:
    """The first valid record of a value stays. A record that is rejected, for whatever reason, claims no value."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._seen = {name: Seen() for name, column in columns.items() if column.unique}

    def apply(self, rows: pl.DataFrame, findings: list[Finding]) -> list[Finding]:
        if not self._seen:
            return []
        at = passing(rows.height, findings).arg_true()
        keys = pl.DataFrame([_comparable(rows[name]).gather(at) for name in self._seen])
        earlier = pl.DataFrame([seen.has(keys[name]) for name, seen in self._seen.items()])
        repeats = _repeats(keys, earlier)
        kept = keys.filter(~repeats.max_horizontal())
        for name, seen in self._seen.items():
            seen.add(kept[name])
        return [Finding(at.filter(flags), "unique", _MESSAGE, flags.name) for flags in repeats if flags.any()]


def _comparable(values: pl.Series) -> pl.Series:
    return values.cast(pl.UInt8) if values.dtype == pl.Boolean else values.to_physical()


def _repeats(keys: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    if keys.width == 1:
        key = keys.to_series()
        return (earlier.to_series() | (key.is_not_null() & ~key.is_first_distinct())).to_frame()
    # With several columns, whether a row claims its values depends on the rows before it.
    contested = keys.select(pl.any_horizontal(pl.all().is_duplicated() & pl.all().is_not_null())).to_series().arg_true()
    claimed: set[tuple[int, object]] = set()
    flags = []
    for row, before in zip(keys[contested].iter_rows(), earlier[contested].iter_rows(), strict=True):
        flags.append([known or claim in claimed for claim, known in zip(enumerate(row), before, strict=True)])
        if not any(flags[-1]):
            claimed.update(claim for claim in enumerate(row) if claim[1] is not None)
    found = pl.DataFrame(flags, earlier.schema, orient="row")
    return pl.DataFrame([column.clone().scatter(contested, found[column.name]) for column in earlier])
