"""Tries changes of the pipeline on a whole column, since one that reads a rejected value may spoil the others."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl

from etl_assets.columns import moment_advice, number_advice
from etl_assets.columns.checks import ColumnChecks, Finding
from etl_assets.columns.column import NUMBERS, Column, Known, Spelling
from etl_assets.columns.convert import bare, convert
from etl_assets.columns.cure import Cure

Rows = tuple[pl.DataFrame, Known]
"""A chunk of text rows, with what its reader knows of them."""


class Reading:
    """One chunk, as the declared columns read it."""

    def __init__(self, rows: Rows, columns: Mapping[str, Column], spelling: Spelling) -> None:
        self.rows, self.columns, self.spelling = rows, columns, spelling
        self._read: dict[str, tuple[pl.Series, pl.Series]] = {}

    def _of(self, name: str) -> tuple[pl.Series, pl.Series]:
        if name not in self._read:
            findings: list[Finding] = []
            values = ColumnChecks(name, self.columns[name], self.spelling).apply(*self.rows, findings)
            failed = next((one.at for one in findings if one.rule == "type"), pl.Series(dtype=pl.UInt32))
            self._read[name] = values, failed.filter(has_a_digit(self.rows[0][name].gather(failed)))
        return self._read[name]

    def values(self, name: str) -> pl.Series:
        return self._of(name)[0]

    def rejected(self, name: str) -> pl.Series:
        """The positions of the texts that have a digit and are no values."""
        return self._of(name)[1]

    def is_kept_by(self, other: "Reading", name: str) -> bool:
        return bool((self.values(name).is_null() | self.values(name).eq_missing(other.values(name))).all())


@dataclass
class _Trial:
    cure: Cure
    cured: int = 0
    is_refuted: bool = False


@dataclass
class Trials:
    """The cures that might suit one column, and how they have fared on the chunks so far."""

    name: str
    all_rejected: int
    _trials: list[_Trial] = field(default_factory=list)
    _valid: int = 0
    _rejected: int = 0

    def propose(self, texts: pl.Series, column: Column, spelling: Spelling) -> None:
        """From some of the rejected texts."""
        texts = bare(texts)
        cures = (number_advice if column.type in NUMBERS else moment_advice).cures(texts, column, spelling)
        for cure in cures:
            with suppress(ValueError):  # The column's own `min` or `default` may not go with the change.
                ColumnChecks(self.name, cure.column, cure.spelling)
                self._trials.append(_Trial(cure))
        self._keep_kinds_of(one for one in self._trials if reads(one.cure, texts).any())

    @property
    def decimal_marks(self) -> set[str]:
        """Those of the cures that are still tried. With none, nothing is left to find out."""
        return {one.cure.spelling.decimal_mark for one in self._trials}

    def add(self, now: Reading, by_mark: Mapping[str, Rows]) -> None:
        """A reader spells the numbers that a file had typed with the decimal mark, so each mark has its own rows."""
        rejected, results = now.rejected(self.name), []
        self._valid += now.values(self.name).count()
        self._rejected += len(rejected)
        for trial in self._trials:
            cure = trial.cure
            if (rows := by_mark.get(cure.spelling.decimal_mark)) is None:
                trial.is_refuted = True
                continue
            then = Reading(rows, {**now.columns, self.name: cure.column}, cure.spelling)
            changed = [self.name] if cure.spelling == now.spelling else now.columns
            trial.is_refuted = (
                trial.is_refuted
                or (cure.is_a_guess and self._valid >= self.all_rejected)
                or not all(now.is_kept_by(then, name) for name in changed if now.columns[name].type != "text")
            )
            results.append((trial, then.values(self.name).gather(rejected).is_not_null()))
        for trial, cured in results:
            trial.cured += int(cured.sum())
            rivals = (theirs for other, theirs in results if other.cure.kind == trial.cure.kind)
            trial.is_refuted |= any((theirs & ~cured).any() for theirs in rivals)
        self._keep_kinds_of(one for one in self._trials if not one.is_refuted)

    def _keep_kinds_of(self, hopeful: Iterable[_Trial]) -> None:
        """A cure that has failed stays as a rival of those of its kind."""
        kinds = {one.cure.kind for one in hopeful}
        self._trials = [one for one in self._trials if one.cure.kind in kinds]

    def best(self) -> Cure | None:
        """It keeps every valid value, reads at least half of the rejected ones, and leaves none to a rival."""
        passed = [one for one in self._trials if not one.is_refuted and self._reads_enough(one)]
        if not passed:
            return None
        first = max(passed, key=lambda one: one.cured)
        equals = [one.cure for one in passed if (one.cure.kind, one.cured) == (first.cure.kind, first.cured)]
        return _either(equals)

    def _reads_enough(self, trial: _Trial) -> bool:
        if trial.cure.is_a_guess:
            return trial.cured * 2 > self._rejected + self._valid
        return trial.cured * 2 >= max(self._rejected, 1)


def _either(cures: Sequence[Cure]) -> Cure:
    return replace(cures[0], message=cures[0].message.replace("{}", " or ".join(one.choice for one in cures)))


def reads(cure: Cure, texts: pl.Series) -> pl.Series:
    return convert(texts, cure.column, cure.spelling).values.is_not_null()


def has_a_digit(texts: pl.Series) -> pl.Series:
    """A word such as n/a is another matter than a spelling, and counts neither for a cure nor against it."""
    return texts.str.contains("[0-9]")
