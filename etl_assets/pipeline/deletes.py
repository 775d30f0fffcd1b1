"""Tells the deletes of a change feed among the valid records. They may leave blank all that a delete has no use for."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from etl_assets.columns.expression import Scope, columns_of, holds, needs_scope
from etl_assets.pipeline.sections import Load
from etl_assets.steps.base import Step
from etl_assets.steps.columns import Select
from etl_assets.steps.shape import Shape


@dataclass(frozen=True)
class Deletes:
    conditions: Sequence[str]
    """The `delete_when` of each table that has a key."""
    needed: frozenset[str]
    """The declared columns by which a table recognises, places or ranks a delete."""

    def among(self, rows: pl.DataFrame, scope: Scope) -> pl.DataFrame:
        """Those of these valid rows that are a delete in each of the tables."""
        for condition in self.conditions:
            rows = rows.filter(holds(condition, rows, scope)["value"])
        return rows


def deletes_of(
    declared: Collection[str], steps: Sequence[Step], loads: Sequence[Load], shapes: Sequence[Shape]
) -> Deletes | None:
    """None if the pipeline has no deletes, or if it takes the steps to tell them."""
    conditions, needed = [], set[str]()
    for load, shape in zip(loads, shapes, strict=True):
        if not load.target.identity:
            continue
        condition = dict(load.target).get("delete_when")
        if not condition or needs_scope(condition):
            return None
        if not _as_declared(columns_of(condition), declared, (*steps, *load.preprocess)):
            return None
        conditions.append(condition)
        needed.update(*(shape.origins.get(name, ()) for name in load.target.named_columns))
    return Deletes(list(dict.fromkeys(conditions)), frozenset(needed)) if conditions else None


def _as_declared(names: Sequence[str], declared: Collection[str], steps: Sequence[Step]) -> bool:
    """Whether these columns leave the steps with the values that validate gave them."""
    written = {name for step in steps for name in step.writes(declared) or _may_change(step)}
    return not any(step.opaque for step in steps) and all(name in declared and name not in written for name in names)


def _may_change(step: Step) -> Iterable[str]:
    """A step that changes values in place, as `lower` does, tells only that it reads them."""
    return () if step.drops or isinstance(step, Select) else step.reads
