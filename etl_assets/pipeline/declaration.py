"""A whole pipeline. A YAML file and Python code build the same model."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, SecretStr, ValidationError, field_validator

from etl_assets.core.errors import PipelineError
from etl_assets.core.model import Model, OneOrMore, message_of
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
    """The pipeline's name, in letters, digits and `_`. By default it is the file's name without its suffix. The state
    folder and the rows in tables go by this name, so keep it once data is loaded."""
    description: str = ""
    """Says what the feed is. Dagster shows this text."""
    root: Path = Field(default_factory=lambda: beside.get() or Path.cwd())
    """The folder that relative paths start from. By default it is the folder of the pipeline file."""
    extract: Extract
    """Says where the files are and how to read them."""
    validation: Validate = Field(alias="validate")
    """Declares the columns, the rules that each row must meet, and the gate that a whole batch must pass."""
    inputs: dict[str, Input] = Field(default_factory=dict)
    """Names other tables that the pipeline needs beside the batch, for lookups, references and JSON documents."""
    transform: Steps = ()
    """The steps that clean and reshape the valid rows, in order."""
    enrich: Steps = ()
    """The steps that run after `transform`, usually to add data from elsewhere. Any step can stand in either list."""
    load: OneOrMore[Load] = Field(min_length=1)
    """Lists the destinations, which are the files and tables that get the rows."""
    guards: Guards = Field(default_factory=Guards)
    """Turns off any of the checks that hold a delivery which looks like a mistake."""
    sensor: Sensor = Field(default_factory=Sensor)
    """Sets how Dagster watches the source for new files. The sensor is on unless you write `sensor: false`."""
    schedule: Schedule | None = None
    """Runs the pipeline in Dagster at fixed times."""
    expect_every: Duration | None = None
    """The longest usual gap between deliveries. When nothing new has arrived for this long, the feed is
    [late](unattended.md#late-batches): the check `on_time` fails and an alert is sent."""
    expect_by: Deadlines | None = None
    """The times by which a delivery is due, for a feed that follows a calendar. If `expect_every` is set too, the
    earlier time holds."""
    alerts: OneOrMore[SecretStr] = ()
    """The Apprise URLs, such as those of Slack, Teams, mail or a webhook, that get an [alert](unattended.md#alerts)
    when a batch is held, failed, incomplete, unusual or late. They hold tokens, so take them from the environment."""
    dagster: InDagster = Field(default_factory=InDagster)
    """Gives the pipeline's assets their key prefix, group, owners and tags in a Dagster project."""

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
    """A validation error as a line for each wrong key.

    pydantic's own text would quote the input, which may hold a password.
    """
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
    text = wording.get(error["type"], message_of(error).replace("Input should", "should"))
    return f"{place[1:]}: {text}" if place else str(text)
