"""The declaration of one column, and of how a file spells its values."""

import datetime as dt
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import polars as pl
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from etl_assets.columns.languages import known_language
from etl_assets.core.dtypes import JSON, TIMESTAMP
from etl_assets.core.model import Model, OneOrMore
from etl_assets.core.names import unknown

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


def _spelled(value: Any) -> Any:
    return str(value) if isinstance(value, int | float | Decimal | dt.date) else value


def _known_zone(name: str) -> str:
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(unknown("time zone", name, sorted(available_timezones()))[:200]) from None


def _usable_mark(mark: str) -> str:
    if any(map(str.isdigit, mark)) or mark.strip() in (".", ","):
        raise ValueError("a mark cannot be a part of a number. Write a word or a sign, such as DR.")
    return mark.strip()


def _span(at: str) -> range:
    found = re.fullmatch(r"([0-9]{1,9})(?: *- *([0-9]{1,9}))?", at.strip())
    span = range(int(found[1]) - 1, int(found[2] or found[1])) if found else range(0)
    if not span or span.start < 0:
        raise ValueError("write a position such as 3, or the first and last character, such as 2-9. Both count from 1.")
    return span


Spelled = Annotated[str, BeforeValidator(_spelled)]
"""A value in a declaration. It is kept as text and converted like a value in a file."""

Zone = Annotated[str, AfterValidator(_known_zone)]

Mark = Annotated[str, AfterValidator(_usable_mark)]
"""What stands before or after a number to give its sign. The empty one is for numbers that have no other."""


class Column(Model):
    only_shown = frozenset({"description"})

    type: TypeName = "text"
    description: str = ""
    required: bool = False
    unique: bool | Literal["table"] = False
    """Within the batch or, as `table`, also among the other batches' rows in the pipeline's tables."""
    references: str | None = None
    """An input and one of its columns, as in customers.id."""
    sensitive: bool = False
    header: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    at: Spelled | None = None
    """Characters of a fixed-width line, such as 2-9, or the position of a field in its row."""
    from_: str | None = Field(default=None, alias="from", min_length=1)
    """`_file`, `_part`, `file_name.GROUP` or `CONTROL.COLUMN`. In Python it can be written `from_`."""
    default: Spelled | None = None
    min: Spelled | None = None
    max: Spelled | None = None
    one_of: OneOrMore[Spelled] | None = None
    matches: str | None = None
    trim: bool = True
    keep_empty: bool = False
    scale: int = Field(default=2, ge=0, le=37)
    round: bool = False
    implied_point: bool = False
    unit: str | None = Field(default=None, min_length=1)
    minus: OneOrMore[Mark] = ()
    plus: OneOrMore[Mark] = ()
    format: OneOrMore[str] = ()
    from_year: int | None = Field(default=None, ge=1000, le=9900)

    @classmethod
    def expand(cls, declared: Any) -> Any:
        if isinstance(declared, dict):
            return {"from" if key == "from_" else key: value for key, value in declared.items()}
        return {"type": declared} if isinstance(declared, str) else declared or {}

    @field_validator("at")
    @classmethod
    def _is_a_span(cls, at: str | None) -> str | None:
        if at is not None:
            _span(at)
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
        return _span(self.at) if self.at else range(0)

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
    decimal_mark: Literal[".", ","] = "."
    timezone: Zone = "UTC"
    language: Annotated[str, AfterValidator(known_language)] | None = None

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
