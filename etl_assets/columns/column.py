"""The declaration of one column, and of how a file spells its values."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

import polars as pl
from pydantic import AfterValidator, Field, field_validator, model_validator

from etl_assets.columns.languages import known_language
from etl_assets.columns.scalars import Mark, Spelled, Zone, parse_span
from etl_assets.core.dtypes import JSON, TIMESTAMP
from etl_assets.core.model import Model, OneOrMore

TypeName = Literal["text", "integer", "decimal", "float", "boolean", "date", "timestamp", "json"]
NUMBERS = ("integer", "decimal", "float")
MOMENTS = ("date", "timestamp")

_DTYPES: dict[str, pl.DataType] = {
    "text": pl.String(),
    "integer": pl.Int64(),
    "float": pl.Float64(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "timestamp": TIMESTAMP,
    "json": JSON,
}
_ONLY_FOR = {
    "scale": ("decimal",),
    "round": ("decimal",),
    "implied_point": ("decimal",),
    "unit": NUMBERS,
    "minus": NUMBERS,
    "plus": NUMBERS,
    "format": MOMENTS,
    "from_year": MOMENTS,
    "trim": ("text",),
    "keep_empty": ("text",),
    "min": NUMBERS + MOMENTS,
    "max": NUMBERS + MOMENTS,
}


class Column(Model):
    """Declares one column: its type, where its value is in the file, and what the value must be.

    A value that does not convert to the type, or breaks one of these keys, makes its row a reject.

    Example:
        validate:
          columns:
            id: integer
            amount: {type: decimal, unit: £, min: 0}
            ordered: {type: date, header: Order Date, format: '%d/%m/%Y'}
    """

    only_shown = frozenset({"description"})

    type: TypeName = "text"
    """The type that each value is converted to. [Types](pipeline-file.md#types) lists the spellings that each one
    reads."""
    description: str = ""
    """Says what the column means. Dagster shows it, and it becomes the column's comment in Postgres and DuckDB."""
    required: bool = False
    """Makes a blank value a reject. Blank is empty or only white space, so `0` and `false` are values."""
    unique: bool | Literal["table"] = False
    """With `true`, a value may come only once in a batch: the first valid record stays, and later ones are rejects.
    Blanks do not clash. With `table`, a batch is also held if [another batch in the
    table](checks.md#unique-in-the-table) has the value."""
    references: str | None = None
    """An input and one of its columns, as in `customers.id`. A value that is neither blank nor [in that
    column](checks.md#values-that-must-exist-elsewhere) is a reject."""
    sensitive: bool = False
    """Keeps the column's values out of [reports, previews and logs](deployment.md#sensitive-columns). They are still
    loaded."""
    header: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The column's name in the file, or its dotted path in JSON or [XML](xml.md). By default it is the declared name,
    in any letter case and with a space, `_` or `-` between words. With a list, any one of the names will do. Give only
    one of `header`, `at` and `from`."""
    at: Spelled | None = None
    """Finds the value by position, counted from 1. That is the first and last character in a [fixed-width
    line](bank-files.md#fixed-width), such as `2-9`, or the [number of the field](bank-files.md#columns-by-position) in
    a row of CSV or a sheet."""
    from_: str | None = Field(default=None, alias="from", min_length=1)
    """Takes the value from [outside the record](bank-files.md#columns-from-the-files-name-or-a-control-row): `_file` is
    the file's name, `_part` its sheet or zip member, `file_name.GROUP` a group of `file_name`, and `CONTROL.COLUMN` a
    column of a control row, as in `head.account`. In Python, write `Column(from_=...)`."""
    default: Spelled | None = None
    """The value that fills blanks. It also lets a file lack the column, which otherwise holds the batch.
    `default: null` does only the latter."""
    min: Spelled | None = None
    """For numbers, dates and timestamps, the least value allowed. Write it like a value of the column, with a decimal
    point."""
    max: Spelled | None = None
    """For numbers, dates and timestamps, the greatest value allowed. Write it like `min`."""
    one_of: OneOrMore[Spelled] | None = None
    """The only values allowed. Write each like a value of the column, with a decimal point."""
    matches: str | None = None
    """A regular expression that the whole value must match. It is in [Rust's syntax](https://docs.rs/regex), which has
    no look-around."""
    trim: bool = True
    """For text, whether the spaces around a value are removed."""
    keep_empty: bool = False
    """For text, makes [empty text](reading-files.md#empty-text) a value of its own. Otherwise it is blank, and loads as
    null."""
    scale: int = Field(default=2, ge=0, le=37)
    """For decimals, the number of places after the point. A value with more is a reject, unless `round` is set."""
    round: bool = False
    """For decimals, rounds a value that has more places than `scale`, half away from zero."""
    implied_point: bool = False
    """For decimals, reads the last `scale` digits as the fraction, so that `0001250` is 12.50. A value that has a
    decimal mark of its own is then a reject."""
    unit: str | None = Field(default=None, min_length=1)
    """For numbers, a sign or word to strip from each value, such as `£`, `EUR` or
    [`'%'`](workbooks-and-parquet.md#workbooks)."""
    minus: OneOrMore[Mark] = ()
    """For numbers, the marks before or after a value that make it negative, such as `DR`. See [Amounts from banks and
    ledgers](pipeline-file.md#amounts-from-banks-and-ledgers)."""
    plus: OneOrMore[Mark] = ()
    """For numbers, the marks that make a value positive, such as `CR`. A number with neither mark nor sign is then a
    reject, unless it is zero or `''` is among the marks."""
    format: OneOrMore[str] = ()
    """For dates and timestamps, the [strftime patterns](pipeline-file.md#date-formats) to try in order, such as
    `'%d/%m/%Y'`. ISO 8601 needs none. `excel` and `excel_1904` read a spreadsheet's serial numbers, and `unix` and
    `unix_ms` read [Unix times](pipeline-file.md#unix-times)."""
    from_year: int | None = Field(default=None, ge=1000, le=9900)
    """For dates and timestamps, the first of the hundred years that `%y` can mean. Without it, `%y` reads 1970 to 2039,
    and 40 to 69 are rejects."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        if isinstance(declared, dict):
            return {"from" if key == "from_" else key: value for key, value in declared.items()}
        return {"type": declared} if isinstance(declared, str) else declared or {}

    @field_validator("at")
    @classmethod
    def _is_a_span(cls, at: str | None) -> str | None:
        if at is not None:
            parse_span(at)
        return at

    @field_validator("unique", mode="wrap")
    @classmethod
    def _known_reach(cls, unique: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(unique)
        except ValueError:
            raise ValueError("write true, false or table.") from None

    @field_validator("references")
    @classmethod
    def _names_a_column(cls, references: str | None) -> str | None:
        if references is not None and not all(references.partition(".")):
            raise ValueError("write an input and its column, as in customers.id.")
        return references

    @field_validator("type", mode="before")
    @classmethod
    def _known_type(cls, name: Any) -> Any:
        if name not in get_args(TypeName):
            raise ValueError(f'unknown type "{name}". Choose from: {", ".join(get_args(TypeName))}.')
        return name

    @model_validator(mode="after")
    def _keys_fit_the_type(self) -> Self:
        for key, types in _ONLY_FOR.items():
            if key in self.model_fields_set and self.type not in types:
                raise ValueError(f'"{key}" is for {" or ".join(types)} columns, and this one is {self.type}.')
        if self.type == "json" and (self.references or self.unique == "table"):
            raise ValueError('json has many spellings of one value, so it takes no "references" or "unique: table".')
        return self

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if both := {mark.casefold() for mark in self.minus} & {mark.casefold() for mark in self.plus}:
            raise ValueError(f'"{min(both)}" is under both "minus" and "plus", where letter case does not count.')
        return self

    def headers(self, name: str) -> tuple[str, ...]:
        """The names that the column declared as `name` can have in a file."""
        return self.header if isinstance(self.header, tuple) else (self.header or name,)

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if sum(map(bool, (self.header, self.at, self.from_))) > 1:
            raise ValueError('"header", "at" and "from" each say where the value is. Keep one of them.')
        return self

    @property
    def span(self) -> range:
        """The characters or the field that `at` names, counted from 0."""
        return parse_span(self.at) if self.at else range(0)

    @property
    def referenced(self) -> tuple[str, str]:
        """The input and the column that `references` names."""
        source, _, column = (self.references or "").partition(".")
        return source, column

    @property
    def marks(self) -> tuple[str, ...]:
        return self.minus + self.plus

    @property
    def dtype(self) -> pl.DataType:
        return pl.Decimal(38, self.scale) if self.type == "decimal" else _DTYPES[self.type]

    @property
    def optional(self) -> bool:
        """Whether a file may lack the column. `default: null` counts."""
        return "default" in self.model_fields_set


class Spelling(Model):
    """How the sender writes values, in every column."""

    nulls: OneOrMore[Spelled] = ()
    """The texts that count as blank in every column, such as `n/a`. They must match in exactly this spelling."""
    decimal_mark: Literal[".", ","] = "."
    """The mark between a number's whole part and its fraction. The other mark then groups thousands."""
    timezone: Zone = "UTC"
    """The time zone of timestamps that have no offset of their own. They are loaded in UTC."""
    language: Annotated[str, AfterValidator(known_language)] | None = None
    """The language of [the names of months and weekdays](pipeline-file.md#date-formats) in dates, such as `de` or
    `pt-BR`. By default it is English."""

    @property
    def spelling(self) -> "Spelling":
        """These keys alone, out of a section that has others. Conversions are cached by them."""
        language = {"language": self.language} if self.language else {}  # Each key that is set is in the fingerprint.
        return Spelling(nulls=self.nulls, decimal_mark=self.decimal_mark, timezone=self.timezone, **language)

    @property
    def with_other_mark(self) -> "Spelling":
        return self.model_copy(update={"decimal_mark": "," if self.decimal_mark == "." else "."})


class Known(NamedTuple):
    """What a reader knows of a chunk that its texts do not show."""

    nul_free: bool = False
    """No text has a NUL. Like `trimmed`, this spares a pass over every text column."""
    trimmed: bool = False
    typed: Mapping[str, pl.Series] = MappingProxyType({})
    """By column, the lines whose date or time was typed by the file. `format` is not for those."""
    from_1904: bool = False
    """Whether serial dates count from 1904."""
    formula_free: bool = False
    """No text is written as `="00417"`. This spares a pass too."""


NOTHING_KNOWN = Known()
