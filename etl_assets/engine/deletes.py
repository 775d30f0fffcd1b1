"""Keeps the blanks in a change feed's deletes from passing for drift, or for something unusual."""

from collections.abc import Mapping
from datetime import datetime

import polars as pl
from msgspec.structs import replace

from etl_assets.columns.expression import Scope
from etl_assets.engine.unusual.measure import Measure
from etl_assets.pipeline.deletes import Deletes
from etl_assets.pipeline.plan import Plan
from etl_assets.pipeline.sections import Validate
from etl_assets.store.records import ColumnFigures, StageRecord


class DeleteCount:
    """Counts and measures the deletes while a batch's valid rows pass."""

    def __init__(self, deletes: Deletes, validation: Validate, now: datetime) -> None:
        self._deletes, self._scope = deletes, Scope("", now, validation.spelling)
        self._measure = Measure(validation)
        self.rows = 0

    def add(self, frame: pl.DataFrame) -> None:
        found = self._deletes.among(frame, self._scope)
        self.rows += found.height
        self._measure.add(found)

    def taken_from(self, figures: Mapping[str, ColumnFigures]) -> dict[str, ColumnFigures]:
        """The figures of all valid rows, without the deletes in each column that those have no use for."""
        own = self._measure.figures()
        return {
            name: whole if name in self._deletes.needed else _without(whole, own[name], self.rows)
            for name, whole in figures.items()
        }


def _without(whole: ColumnFigures, own: ColumnFigures, rows: int) -> ColumnFigures:
    counts = {name: getattr(whole, name) - getattr(own, name) for name in ("blanks", "zeros", "negatives")}
    return replace(whole, deletes=rows, **counts)


def absent_columns(plan: Plan, stages: Mapping[str, StageRecord]) -> list[str]:
    """The declared columns that no record has. A file of nothing but deletes lacks only those that a delete needs."""
    if not (extracted := stages.get("extract")):
        return []
    validated = stages.get("validate")
    if plan.deletes and validated and 0 < validated.deletes == extracted.counts.read:
        return [name for name in extracted.absent_columns if name in plan.deletes.needed]
    return extracted.absent_columns
