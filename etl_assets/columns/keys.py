"""A fixed set of values, in which each chunk of a batch is looked up."""

import polars as pl


class Keys:
    """A hash table that lasts, since `is_in` and a join would build theirs again for every chunk.

    Each slot has the position of one value. The values that lost their slot to another are in a smaller table.
    """

    def __init__(self, values: pl.Series, seed: int = 0) -> None:
        self._values = values = values.drop_nulls().rechunk()
        self._seed, self._mask = seed, 2 ** (2 * len(values)).bit_length() - 1
        slots, positions = self._slots_of(values), pl.int_range(len(values), dtype=pl.UInt32, eager=True)
        self._slots = pl.zeros(self._mask + 1, pl.UInt32, eager=True).scatter(slots, positions)
        winners = self._slots.gather(slots)
        contested = (winners != positions).arg_true()
        lost = values.gather(contested)
        lost = lost.filter(lost != values.gather(winners.gather(contested)))
        self._rest = Keys(lost, seed + 1) if len(lost) else None

    def _slots_of(self, values: pl.Series) -> pl.Series:
        slots: pl.Series = values.hash(self._seed) & self._mask
        return slots.cast(pl.UInt32)

    def has(self, values: pl.Series) -> pl.Series:
        if self._values.is_empty():
            return pl.repeat(False, len(values), eager=True)
        found = self._values.gather(self._slots.gather(self._slots_of(values))) == values
        if self._rest and len(at := (~found).arg_true()):
            found = found.scatter(at, self._rest.has(values.gather(at)))
        return found.fill_null(False)
