"""`unique` over a whole batch, one chunk at a time. Memory grows by the keys alone."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from etl_assets.columns.checks import Finding, passing
from etl_assets.columns.column import Column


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
    """Finds the rows that repeat a unique value.

    The first valid record of a value stays. A record that is rejected, for whatever reason, claims no value.
    """

    def __init__(self, columns: Mapping[str, Column], together: Iterable[Sequence[str]] = ()) -> None:
        alone = [(name,) for name, column in columns.items() if column.unique]
        self._names = {str(at): names for at, names in enumerate(dict.fromkeys([*alone, *map(tuple, together)]))}
        self._seen = {key: Seen() for key in self._names}

    def apply(self, rows: pl.DataFrame, findings: list[Finding]) -> list[Finding]:
        if not self._seen:
            return []
        at = passing(rows.height, findings).arg_true()
        keys = pl.DataFrame({key: _comparable(rows, names).gather(at) for key, names in self._names.items()})
        earlier = pl.DataFrame([seen.has(keys[name]) for name, seen in self._seen.items()])
        repeats = _repeats(keys, earlier)
        kept = keys.filter(~repeats.max_horizontal())
        for name, seen in self._seen.items():
            seen.add(kept[name])
        return [_finding(at.filter(flags), self._names[flags.name]) for flags in repeats if flags.any()]


def _finding(at: pl.Series, names: Sequence[str]) -> Finding:
    if len(names) == 1:
        return Finding(at, "unique", "an earlier record has the same value.", names[0])
    return Finding(at, "unique", f"an earlier record has the same {', '.join(names[:-1])} and {names[-1]}.")


def _comparable(rows: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """One value for each row that can be sorted. It is null if any of the columns is."""
    columns = [
        rows[name].cast(pl.UInt8) if rows[name].dtype == pl.Boolean else rows[name].to_physical() for name in names
    ]
    if len(columns) == 1:
        return columns[0]
    # A length before each text keeps 7, 41 from 74, 1. A float has two zeros.
    texts = [pl.lit((one.replace(0.0, 0.0) if one.dtype.is_float() else one).cast(pl.String)) for one in columns]
    return pl.select(
        pl.concat_str([part for text in texts for part in (text.str.len_bytes(), text)], separator=":")
    ).to_series()


def _repeats(keys: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """For each key, whether each row repeats it. `earlier` tells that for the chunks before this one."""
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
