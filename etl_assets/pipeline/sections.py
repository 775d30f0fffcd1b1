"""The sections of a pipeline that say what its data is and where it goes."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PlainValidator, field_validator, model_validator

from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.expression import Expression
from etl_assets.core.model import Model
from etl_assets.core.names import RESERVED, fold
from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Destination
from etl_assets.formats.contract import Layout
from etl_assets.pipeline.operation import KeyPath
from etl_assets.pipeline.query import SCHEMES, Query
from etl_assets.sources.contract import Location
from etl_assets.sources.origin import Origin
from etl_assets.steps.catalogue import Steps

RECEIVED = "_received"


def _usable_names(columns: dict[str, Column]) -> dict[str, Column]:
    folded: dict[str, str] = {}
    for name, column in columns.items():
        if name in (*RESERVED, "", "*") or (name.startswith("^") and name.endswith("$")):
            raise ValueError(f'a column cannot be named "{name}". Choose another name, and put this one in "header".')
        if not (column.header or column.at or column.from_) and folded.setdefault(fold(name), name) != name:
            raise ValueError(f'"{folded[fold(name)]}" and "{name}" would match the same header. Rename one.')
    return columns


Columns = Annotated[dict[str, Column], AfterValidator(_usable_names)]


class Extract(Origin):
    batch: str | None = None
    """A regular expression whose first group names the batch, or `_received`."""

    @field_validator("batch")
    @classmethod
    def _has_a_group(cls, batch: str | None) -> str | None:
        try:
            if batch not in (None, RECEIVED) and not re.compile(batch or "").groups:
                raise ValueError(
                    f'needs a group in brackets that names the batch, as in "^([a-z]+)", or is {RECEIVED}.'
                )
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}.") from None
        return batch

    @property
    def by_arrival(self) -> bool:
        """Each arrival is a batch, so a file's name does not tell its batch."""
        return self.batch == RECEIVED or not self.location.listable

    def batch_of(self, name: str) -> str | None:
        """None if `batch` does not match the file's name."""
        if self.batch is None or self.by_arrival:
            return name
        found = re.search(self.batch, name)
        return (found[1] or None) if found else None


class Input(Origin, Spelling):
    """A table beside the batch. Without `columns`, all of its columns are taken as they are."""

    model_config = Origin.model_config  # Otherwise that of the last base would count.

    columns: Columns = Field(default_factory=dict)
    preprocess: Steps = ()
    query: str | None = None
    """One select, if `source` is the URL of a database."""

    @classmethod
    def kind_of(cls, source: str) -> type[Location]:
        return Query if source.lower().startswith(SCHEMES) else super().kind_of(source)

    @model_validator(mode="after")
    def _query_fits_the_source(self) -> Self:
        if self.kind_of(self.source) is not Query:
            if self.query is not None and not self.source.startswith("${"):
                raise ValueError(f'"query" needs a "source" that starts with {", ".join(SCHEMES)}.')
            return self
        _ = self.settings(Query).database
        if not (self.query or "").strip():
            raise ValueError('a database needs a "query", such as: select id from customers')
        for key in sorted(self.model_fields_set - {"source", "query", "columns", "preprocess", *Spelling.model_fields}):
            raise ValueError(f'"{key}" is for files, and this input is a query. Remove the key.')
        return self

    @property
    def layout(self) -> Layout:
        return Layout(self.columns, keep_others=not self.columns, spelling=self.spelling)


class Gate(Model):
    only_shown = frozenset({"unusual"})

    max_error_rate: Decimal = Field(default=Decimal("0.05"), ge=0)
    max_errors: NonNegativeInt | None = None
    min_rows: NonNegativeInt = 1
    unusual: Literal["warn", "hold", "ignore"] = "warn"
    """What to do with a batch that is far from the last loaded ones."""

    @field_validator("max_error_rate")
    @classmethod
    def _a_share(cls, rate: Decimal) -> Decimal:
        if rate > 1:
            raise ValueError(f"a share from 0 to 1. For {rate}%, write {rate / 100}.")
        return rate


class Validate(Spelling):
    columns: Columns = Field(min_length=1)
    rules: dict[str, Expression] = Field(default_factory=dict)
    warnings: dict[str, Expression] = Field(default_factory=dict)
    """Like `rules`, but the row loads."""
    unique: tuple[Annotated[tuple[str, ...], Field(min_length=1)], ...] = ()
    """Lists of columns that are unique together."""
    totals: dict[str, Expression] = Field(default_factory=dict)
    gate: Gate = Field(default_factory=Gate)
    other_columns: Literal["ignore", "keep", "hold"] = "ignore"

    @field_validator("unique", mode="before")
    @classmethod
    def _lists_of_columns(cls, unique: Any) -> Any:
        if not isinstance(unique, list | tuple) or not all(isinstance(names, list | tuple) for names in unique):
            raise ValueError("write a list of lists: [[a, b]] for a and b together, or [[a], [b]] for each by itself.")
        return unique

    @property
    def references(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if column.references}

    @property
    def layout(self) -> Layout:
        return Layout(self.columns, keep_others=self.other_columns == "keep", spelling=self.spelling)


class Section(Model):
    """A list in a JSON document: the batch's rows, or those of an input, after some steps."""

    input: str | None = None
    preprocess: Steps = ()

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return declared if isinstance(declared, dict) else {"preprocess": declared}


class Load(Model):
    """A destination, with what happens to the rows for it alone."""

    only_shown = frozenset({"asset_key"})

    target: Annotated[Destination, PlainValidator(parse_destination)]
    preprocess: Steps = ()
    sections: dict[str, Section] | None = None
    asset_key: KeyPath | None = None
    """Makes the destination an asset of its own in Dagster, such as raw/order_lines."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        if not isinstance(declared, dict):
            return {"target": {"destination": str(declared)}}
        own = {key: value for key, value in declared.items() if key in cls.model_fields.keys() - {"target"}}
        return {**own, "target": {key: value for key, value in declared.items() if key not in own}}

    @property
    def takes_all(self) -> bool:
        """It gets each loaded row once."""
        return not self.preprocess and self.sections is None
