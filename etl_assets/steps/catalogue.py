"""Turns the entries of `transform`, `enrich` and `preprocess` into steps."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator

from etl_assets.core.model import listed
from etl_assets.steps.base import STEPS, Step


def parse_step(declared: Any) -> Step:
    """Make a step of a one-key mapping as in a pipeline file, a function of a frame, or {column: function}."""
    if isinstance(declared, Step):
        return declared
    if callable(declared):
        return STEPS["python"].model_validate(declared)
    declared = {declared: None} if isinstance(declared, str) else declared
    if not isinstance(declared, dict) or len(declared) != 1:
        raise ValueError('a step is one name with its settings, such as "- lower: email". Start each with a dash.')
    ((name, settings),) = declared.items()
    if callable(settings) and name not in ("python", "node"):
        return STEPS["python"].model_validate({"column": name, "function": settings})
    return STEPS[name].model_validate(settings)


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
