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
    """Says where the files are and how to read them.

    Besides the keys here, it takes those of its kind of source, of its format, and of any layer around the file, such
    as a zip. A key that no file of the source could use is refused, such as `sheet` with `*.csv`. A source such as
    `inbox/*` or `*.zip` can deliver any format, so it takes the keys of all of them.

    Example:
        extract:
          source: inbox/*.csv
          encoding: cp1252
          delimiter: ';'
    """

    batch: str | None = None
    """Decides which [batch](deliveries.md#batches) a file belongs to, and so which earlier file it corrects. By default
    a batch is named by the file's path below the source folder. With a regular expression, its first group is the name:
    under `'^([a-z]+)'`, `jan_v2.csv` corrects `jan.csv`, and a file that does not match is held. With `_received`, each
    arrival is a new batch, for a sender who reuses one name for new data."""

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
    """A table that the pipeline reads beside the batch, such as a list of products.

    It takes the keys of `extract` except `batch`, with those of its source, format and layers. It is read once in a run
    and held in memory. It has no gate, so a bad record in it is refused, with its line.

    Example:
        inputs:
          products:
            source: reference/products.csv
            preprocess:
              - dedupe: {key: sku, keep: last}
    """

    model_config = Origin.model_config  # Otherwise that of the last base would count.

    columns: Columns = Field(default_factory=dict)
    """Declares the input's columns, as under `validate`. Without it, all of its columns are kept."""
    preprocess: Steps = ()
    """The steps that shape the input before it is used. A step that fails on a row fails the batch."""
    query: str | None = None
    """One SQL `select` whose answer is the input. `source` must then be the URL of a Postgres, SQLite or DuckDB
    database, and the keys for files are refused. See [An input from a query](checks.md#an-input-from-a-query)."""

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
    """Decides whether a batch is good enough to load.

    If the batch fails any of these conditions, it is held: nothing is loaded, and the [error
    report](deliveries.md#the-error-report) says why. In a table where [absence means
    deletion](modes.md#when-absence-means-deletion), no reject is allowed unless you state `max_error_rate` or
    `max_errors`.
    """

    only_shown = frozenset({"unusual"})

    max_error_rate: Decimal = Field(default=Decimal("0.05"), ge=0)
    """Holds the batch if this share of its records, or more, have a reject. It is a share from 0 to 1, so
    0.05 is 5%. A batch without rejects always passes it."""
    max_errors: NonNegativeInt | None = None
    """Holds the batch if more records than this are rejected. `max_error_rate` still applies."""
    min_rows: NonNegativeInt = 1
    """Holds the batch if fewer rows than this are valid, counted before any filter. Set it to 0 to accept a file that
    has no records."""
    unusual: Literal["warn", "hold", "ignore"] = "warn"
    """What to do with a batch that is [far from the last loaded ones](checks.md#unusual-batches), as in its number of
    rows. `warn` loads it with a warning, `hold` holds it until it is released, and `ignore` does not compare."""

    @field_validator("max_error_rate")
    @classmethod
    def _a_share(cls, rate: Decimal) -> Decimal:
        if rate > 1:
            raise ValueError(f"a share from 0 to 1. For {rate}%, write {rate / 100}.")
        return rate


class Validate(Spelling):
    """Says what a good row and a good batch are.

    A row that breaks a rule is a reject: it is set aside and reported, and the other rows go on if the gate lets them.

    Example:
        validate:
          columns:
            id: {type: integer, required: true, unique: true}
            amount: {type: decimal, min: 0}
            status: text
          rules:
            paid_has_amount: status <> 'paid' or amount > 0
          gate: {max_error_rate: 0.01}
    """

    columns: Columns = Field(min_length=1)
    """Declares each column by its name, with its type or its keys. The rows get the columns in this order."""
    rules: dict[str, Expression] = Field(default_factory=dict)
    """Names conditions that each row must meet, which may compare several columns. A row for which one is false is a
    reject. A condition that is unknown because of a null passes."""
    warnings: dict[str, Expression] = Field(default_factory=dict)
    """Names conditions like those of `rules`, but a row that breaks one [still
    loads](checks.md#warn-of-a-row-and-load-it), and the batch gets a warning."""
    unique: tuple[Annotated[tuple[str, ...], Field(min_length=1)], ...] = ()
    """Lists the sets of columns that must be [unique together](checks.md#columns-that-are-unique-together) within a
    batch, as in `[[id, sku]]`. The first valid record stays, and later ones are rejects. A record with a blank in one
    of the columns clashes with none."""
    totals: dict[str, Expression] = Field(default_factory=dict)
    """Names [conditions on the whole file](bank-files.md#totals), over aggregates and the columns of control rows, such
    as `count(*) = tail.rows`. One that is false or unknown holds the batch."""
    gate: Gate = Field(default_factory=Gate)
    """Sets how many rejects a batch may have, and how few rows, before it is held."""
    other_columns: Literal["ignore", "keep", "hold"] = "ignore"
    """What to do with columns that the file has and `columns` does not declare. `ignore` leaves them out and names them
    in a warning, `hold` holds the batch, and `keep` [passes them on](pipeline-file.md#validate) after the declared
    ones."""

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
    """One list in [a JSON document](files.md#a-json-document): the batch's rows, or those of an input, after some
    steps."""

    input: str | None = None
    """The name of one of the pipeline's `inputs`, whose rows the section then holds in place of the batch's."""
    preprocess: Steps = ()
    """The steps that shape the rows for this section alone."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return declared if isinstance(declared, dict) else {"preprocess": declared}


class Load(Model):
    """One place that the rows go to.

    Besides the keys here, each entry takes those of a file or of a table. All [destinations](destinations.md) are
    staged before any of them changes.

    Example:
        load:
          - out/{stem}.parquet
          - destination: duckdb:///shop.duckdb
            table: orders
            preprocess:
              - drop: email
    """

    only_shown = frozenset({"asset_key"})

    target: Annotated[Destination, PlainValidator(parse_destination)]
    preprocess: Steps = ()
    """The steps that shape the rows for this destination alone. A step that fails on a row rejects its record from
    every destination."""
    sections: dict[str, Section] | None = None
    """Makes a `.json` file one document, with a summary and a list for each named section. Other destinations refuse
    it."""
    asset_key: KeyPath | None = None
    """Makes the destination [an asset of its own](existing-project.md#make-a-table-a-dbt-source) in Dagster, such as
    `raw/order_lines`, which dbt can name as a source. It is taken as written, without `key_prefix`, and cannot end in
    the name of a stage."""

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
