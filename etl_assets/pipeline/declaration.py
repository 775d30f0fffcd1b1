"""A whole pipeline. A YAML file and Python code build the same model."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, SecretStr, ValidationError, field_validator

from etl_assets.core.errors import PipelineError
from etl_assets.core.model import Model, OneOrMore
from etl_assets.core.references import beside
from etl_assets.core.secrets import redact
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.pipeline.operation import Deadlines, Duration, Guards, InDagster, Schedule, Sensor
from etl_assets.pipeline.plan import Plan
from etl_assets.pipeline.sections import Extract, Input, Load, Validate
from etl_assets.pipeline.variables import filled
from etl_assets.steps.catalogue import Steps

STAGES: tuple[str, ...] = ("extract", "validate", "transform", "enrich", "load", "error_report")
ROW_STAGES = STAGES[:-1]
_INNER = ("target", "[key]")
"""Parts of an error's place that a pipeline file does not have."""


class Pipeline(Model):
    """Raises PipelineError, naming the key, for anything that can be known to be wrong before data is read."""

    model_config = ConfigDict(hide_input_in_errors=True)

    name: str = Field(pattern=r"^[A-Za-z0-9_]{1,100}$")
    description: str = ""
    root: Path = Field(default_factory=lambda: beside.get() or Path.cwd())
    """The folder that relative paths start from."""
    extract: Extract
    validation: Validate = Field(alias="validate")
    inputs: dict[str, Input] = Field(default_factory=dict)
    transform: Steps = ()
    enrich: Steps = ()
    load: OneOrMore[Load] = Field(min_length=1)
    guards: Guards = Field(default_factory=Guards)
    sensor: Sensor = Field(default_factory=Sensor)
    schedule: Schedule | None = None
    expect_every: Duration | None = None
    expect_by: Deadlines | None = None
    alerts: OneOrMore[SecretStr] = ()
    dagster: InDagster = Field(default_factory=InDagster)

    def __init__(self, **declared: Any) -> None:
        try:
            super().__init__(**filled(declared))
            _ = self.plan, self.fingerprints
        except ValidationError as error:
            raise PipelineError(in_words(error)) from None

    @classmethod
    def misplaced(cls, key: str) -> str | None:
        sections = {"extract": Extract.every_key(), "validate": list(Validate.model_fields)}
        return next(
            (f'"{key}" belongs under {name}. Indent it.' for name, keys in sections.items() if key in keys), None
        )

    @field_validator("root")
    @classmethod
    def _absolute(cls, root: Path) -> Path:
        return ((beside.get() or Path.cwd()) / root).resolve()

    @field_validator("load")
    @classmethod
    def _no_key_of_a_stage(cls, loads: tuple[Load, ...]) -> tuple[Load, ...]:
        """Dagster refuses a whole project in which a key stands twice, and the stage could be any pipeline's."""
        for key in filter(None, (load.asset_key for load in loads)):
            if "/" in key and key.rpartition("/")[2] in STAGES:
                raise ValueError(f'the asset_key "{key}" ends in the name of a stage. Choose another.')
        return loads

    @property
    def expectation(self) -> str:
        """When something should arrive, in words. Empty if the pipeline does not say."""
        every = f"at least every {self.expect_every}" if self.expect_every else ""
        by = f'by each tick of "{self.expect_by.cron}" ({self.expect_by.timezone})' if self.expect_by else ""
        return " and ".join(filter(None, (every, by)))

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.validation, self.extract, self.transform, self.enrich, self.load, self.inputs, self.root)

    @property
    def parts(self) -> dict[str, object]:
        """Each stage's own part of the declaration, and each input's."""
        layout = self.plan.layout
        others_as = [layout.others_as] if layout.others_as.model_fields_set else []
        stages: dict[str, object] = {
            "extract": (self.extract, layout.columns, layout.keep_others, layout.spelling, *others_as),
            "validate": self.validation,
            "transform": self.transform,
            "enrich": self.enrich,
            "load": self.load,
        }
        return stages | {f"input {name}": declared for name, declared in self.inputs.items()}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {name: fingerprint(part) for name, part in self.parts.items()}


def in_words(error: ValidationError) -> str:
    """pydantic's own text would quote the input, which may hold a password."""
    errors = error.errors()
    real = [one for one in errors if one["type"] != "too_short"] or errors  # A wrong entry also leaves its list short.
    return redact("\n".join(dict.fromkeys(map(_one_in_words, real))))


def _one_in_words(error: Any) -> str:
    place = "".join(
        f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"] if part not in _INNER
    )
    wording = {
        "missing": "this key is required.",
        "too_short": "needs at least one entry.",
        "model_type": "expected keys with values here. Check the indentation.",
        "dict_type": "expected keys with values here. Check the indentation.",
        "string_type": "expected one value here. If it is a text that starts with { or [, put it in quotes.",
        "string_pattern_mismatch": "use only letters, digits and underscores.",
    }
    text = wording.get(error["type"], error["msg"].removeprefix("Value error, ").replace("Input should", "should"))
    return f"{place[1:]}: {text}" if place else str(text)
