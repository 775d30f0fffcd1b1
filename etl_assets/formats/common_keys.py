"""The keys of `extract` that apply to every format."""

import re
from typing import Any, Literal, Self

import polars as pl
from pydantic import Field, NonNegativeInt, field_validator, model_validator

from etl_assets.columns.column import Column
from etl_assets.core.limits import Limits
from etl_assets.core.model import Model
from etl_assets.core.names import RESERVED


class ControlRow(Model):
    """A row that is not a record, such as a head, a trailer, a total, a row of units or a note.

    It is not loaded, but its values can be [checked against the records or carried onto them](bank-files.md).

    Example:
        extract:
          source: inbox/*.csv
          control:
            note: '^Exported on'
            tail: {matches: '^Total,', position: last, columns: {total: {type: decimal, at: 2}}}
    """

    matches: str = ""
    """A regular expression that finds the row. It is searched in the row's text, so [make it
    narrow](reading-files.md#titles-totals-and-notes): `^Total` also matches a payee called Total Energies."""
    element: str = ""
    """For XML, the path from the root to a [control element](xml.md#control-elements), in place of `matches`. The row
    stands where the element ends."""
    required: bool = True
    """Holds a file that has no such row. That is how a trailer catches a file that is cut off."""
    position: Literal["any", "first", "last"] = "any"
    """Where the row must stand. With `first`, a record above such a row holds the batch. With `last`, a record below it
    does."""
    repeats: bool = False
    """Makes each such row close a section, so that the totals which use its columns are [checked for every
    section](bank-files.md#subtotals)."""
    columns: dict[str, Column] = Field(default_factory=dict)
    """Declares the row's values. Each is read from `at`, or else from the group of `matches` that has its name, as in
    `Meter (?P<meter>[0-9]+)`. In an `element`, it is read from `header`. A value that does not convert, or breaks a key
    of its column, holds the batch."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return {"matches": declared} if isinstance(declared, str) else declared

    @field_validator("matches")
    @classmethod
    def _tells_rows_apart(cls, pattern: str) -> str:
        try:
            matches_anything = pl.Series(["", "a", "0"]).str.contains(pattern).all()
        except pl.exceptions.PolarsError:
            raise ValueError("not a regular expression that can be used. Look-around is not supported.") from None
        if matches_anything:
            raise ValueError("matches every row, so no record would be left.")
        return pattern

    @model_validator(mode="after")
    def _columns_have_a_place(self) -> Self:
        if bool(self.matches) == bool(self.element):
            raise ValueError('give either "matches" or, for XML, "element".')
        for name, column in self.columns.items():
            unused = "at" if self.element else "header"
            if name in RESERVED or getattr(column, unused) or column.from_:
                raise ValueError(
                    f'columns.{name}: in a control row, "{unused}", "from" and reserved names have no use.'
                )
            if self.matches and not column.at and not re.search(rf"\(\?P?<{re.escape(name)}>", self.matches):
                raise ValueError(f'columns.{name}: needs "at", or a group (?P<{name}>...) in "matches".')
        return self


class CommonKeys(Model):
    """The keys that apply to every format."""

    skip_footer: NonNegativeInt = 0
    """How many rows to leave off the end of the file, such as a total. Control rows do not count. A row among them that
    [may be a record](reading-files.md#titles-totals-and-notes) holds the batch."""
    control: dict[str, ControlRow] = Field(default_factory=dict)
    """Names the control rows, which are rows that are not records, such as a head or a trailer."""
    file_name: str | None = None
    """A regular expression that each file's name must match, in any letter case, or else the file is held. A column
    can take one of its [named groups](bank-files.md#columns-from-the-files-name-or-a-control-row), as
    `from: file_name.day` does with `(?P<day>[0-9]{8})`."""
    limits: Limits = Field(default_factory=Limits)
    """Raises or lowers the bounds on the size of what is read."""

    @field_validator("file_name")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}.") from None
        return pattern

    @field_validator("control")
    @classmethod
    def _names_can_be_used(cls, control: dict[str, ControlRow]) -> dict[str, ControlRow]:
        for name, row in control.items():
            if row.columns and (name in ("", "file_name") or "." in name):
                raise ValueError(f'a row with columns cannot be named "{name}". Choose another name, without a dot.')
        return control

    @property
    def control_columns(self) -> dict[str, Column]:
        """Each under the name by which `from` and `totals` know it, such as tail.total."""
        return {f"{name}.{key}": column for name, row in self.control.items() for key, column in row.columns.items()}
