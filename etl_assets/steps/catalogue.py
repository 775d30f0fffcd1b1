"""Every step by its key in a pipeline file. A step's module is imported when a pipeline names it."""

import pkgutil
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator

from etl_assets.core.model import listed
from etl_assets.core.names import unknown
from etl_assets.steps.base import Step

CATALOGUE = {
    "lower": "values:Lower",
    "upper": "values:Upper",
    "round": "values:Round",
    "replace": "values:Replace",
    "derive": "expressions:Derive",
    "update": "expressions:Update",
    "filter": "expressions:Filter",
    "rename": "columns:Rename",
    "select": "columns:Select",
    "drop": "columns:Drop",
    "timestamp": "columns:Timestamp",
    "dedupe": "whole_batch:Dedupe",
    "sort": "whole_batch:Sort",
    "fill_down": "whole_batch:FillDown",
    "aggregate": "whole_batch:Aggregate",
    "explode": "explode:Explode",
    "unpivot": "unpivot:Unpivot",
    "lookup": "lookup:Lookup",
    "python": "python:Python",
    "node": "node:Node",
    "http": "http:Http",
}


def step_class(name: str) -> type[Step]:
    if name not in CATALOGUE:
        raise ValueError(unknown("step", name, CATALOGUE))
    found: type[Step] = pkgutil.resolve_name(f"{__package__}.{CATALOGUE[name]}")
    return found


def parse_step(declared: Any) -> Step:
    """From a step, a one-key mapping as in a pipeline file, a function of a frame, or {column: function}."""
    if isinstance(declared, Step):
        return declared
    if callable(declared):
        return step_class("python").model_validate(declared)
    declared = {declared: None} if isinstance(declared, str) else declared
    if not isinstance(declared, dict) or len(declared) != 1:
        raise ValueError('a step is one name with its settings, such as "- lower: email". Start each with a dash.')
    ((name, settings),) = declared.items()
    if callable(settings) and name not in ("python", "node"):
        return step_class("python").model_validate({"column": name, "function": settings})
    return step_class(name).model_validate(settings)


def _one_by_one(declared: Any) -> Iterator[Any]:
    """{"email": str.lower, "name": str.title} is a step per column."""
    for step in listed(declared or []):
        if isinstance(step, dict) and step and all(map(callable, step.values())):
            yield from ({name: function} for name, function in step.items())
        else:
            yield step


Steps = Annotated[
    tuple[Annotated[Step, PlainValidator(parse_step)], ...], BeforeValidator(lambda steps: list(_one_by_one(steps)))
]
