"""The built-in formats: their keys, and how a file is known to be one. Loading them imports no reader."""

import codecs
import pkgutil
from collections.abc import Iterator
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from etl_assets.formats.content import Content, Format, Table
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.parts import Selector


class _BuiltIn(Format):
    reader: ClassVar[str]
    """The module whose `read` does the work. It is imported when a file has this format."""

    def read(self, content: Content[Self], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
        chunks: Iterator[Chunk] = pkgutil.resolve_name(f"{__package__}.{self.reader}:read")(content, layout, info)
        return chunks


def _codec(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f'unknown encoding "{name}". Common ones are utf-8, cp1252 and utf-16.') from None
    return codecs.lookup(name).name.removesuffix("-sig")


class TextFormat(Format):
    """A format whose bytes are text."""

    encoding: str = "utf-8"

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        return _codec(name)


class GridFormat(Format):
    """A format of rows and cells."""

    header: bool = True
    header_rows: int = Field(default=1, ge=1, le=10)
    """How many rows make the header. Their cells are joined by a space."""

    @model_validator(mode="after")
    def _rows_need_a_header(self) -> Self:
        if self.header_rows > 1 and not self.header:
            raise ValueError('"header_rows" has no use with "header: false". Remove one of them.')
        return self


DELIMITERS = ",;\t|"
"""Those that are tried when none is stated."""


class Csv(_BuiltIn, TextFormat, GridFormat):
    reader = "delimited"
    # Many programs put .xls on whatever Excel will open, which is most often delimited text.
    suffixes = (".csv", ".tsv", ".txt", ".xls")

    delimiter: str | None = None
    quote: str | None = None
    """A character, or `none`. If it is not stated, it is `"`, and stray quotes are looked for."""
    escape: str | None = None
    """The character that makes a quote, a delimiter, a line break or itself plain text."""
    short_rows: Literal["reject", "pad"] = "reject"
    """`pad` reads a row's missing last fields as blank."""
    long_rows: Literal["check", "trim"] = "check"
    """`trim` ignores blank fields after the last column, even where a value may have shifted."""

    @property
    def quote_character(self) -> str:
        """Empty where quotes are plain text."""
        return "" if self.quote == "none" else self.quote or '"'

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter is not None and delimiter.lower() in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (not delimiter or set(delimiter) & set('"\r\n')):
            raise ValueError('a delimiter is "tab", or any text without a quote or a line break.')
        if delimiter is not None and len(delimiter) > 1 and delimiter.isalpha():
            raise ValueError("write the delimiter itself, such as ',' or '|'. Only \"tab\" has a name.")
        return delimiter

    @field_validator("escape")
    @classmethod
    def _usable_escape(cls, escape: str | None) -> str | None:
        if escape is not None and (len(escape) != 1 or escape.isalnum() or escape.isspace()):
            raise ValueError("an escape is one character, other than a letter, a digit or white space.")
        return escape

    @field_validator("quote")
    @classmethod
    def _one_sign(cls, quote: str | None) -> str | None:
        if quote is not None and quote.lower() == "none":
            return "none"
        if quote is not None and (len(quote) != 1 or quote.isalnum() or quote.isspace()):
            raise ValueError('a quote is "none" or one character, other than a letter, a digit or white space.')
        return quote

    @model_validator(mode="after")
    def _signs_differ(self) -> Self:
        for key, sign in (("quote", self.quote_character), ("escape", self.escape)):
            if sign and sign in (self.delimiter or ""):
                raise ValueError(f'"{key}" and "delimiter" cannot have the same character.')
        if self.escape == self.quote_character:
            raise ValueError('"escape" cannot be the quote. A quote that is written twice needs no key.')
        return self


class Fixed(_BuiltIn, TextFormat):
    reader = "fixed_width"

    record_length: int | None = Field(default=None, ge=1, le=2**20)
    """The characters in a record, for files that may have no line ends."""


class JsonLines(_BuiltIn, TextFormat):
    reader = "json_files"
    suffixes = (".jsonl", ".ndjson")
    signs = ((rb'\s*\{\s*"[^"\n]*"\s*:', 'JSON. Name it .json or .jsonl, or set "format".'),)


class Json(_BuiltIn, TextFormat):
    reader = "json_files"
    suffixes = (".json",)
    signs = ((rb'\s*\[\s*\{\s*"', 'a JSON list. Name it .json, or set "format: json".'), *JsonLines.signs)

    records: str | None = None


class Xml(_BuiltIn, TextFormat):
    reader = "xml_files"
    suffixes = (".xml",)
    signs = (
        (
            rb"(?i)\s*<(?:!doctype|head|meta|style|\?xml|table)",
            'a web page or XML. Have it saved as .xlsx or CSV or, for XML, set "format: xml".',
        ),
    )

    records: str | None = None


class Workbook(GridFormat):
    numbering = "row"
    opener: ClassVar[str]
    """The module whose `opened` gives the sheets."""

    sheet: Selector | None = None
    """The sheets to read: a name, a glob or a list."""

    def tables(self, content: Content[Self], layout: Layout, info: FileInfo) -> Iterator[tuple[str, Table]]:
        yield from pkgutil.resolve_name(f"{__package__}.workbook:sheets")(content, layout, info)

    def read(self, content: Content[Self], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
        return (chunk for _, table in self.tables(content, layout, info) for chunk in table(info))


_ZIP, _OPEN_DOCUMENT = rb"PK\x03\x04", rb"(?s:.{26})mimetypeapplication/vnd\.oasis\.opendocument\.spreadsheet"


class Xlsx(Workbook):
    opener = "xlsx"
    suffixes = (".xlsx", ".xlsm", ".xls")
    signs = (
        (
            rb"%b(?!%b)" % (_ZIP, _OPEN_DOCUMENT),
            'a workbook or a zip archive. Name it .xlsx or .zip, or set "format: xlsx".',
        ),
    )


class Xls(Workbook):
    opener = "xls"
    suffixes = (".xls",)
    signs = (
        (
            rb"\xd0\xcf\x11\xe0|\x09[\x00\x02\x04\x08][\x04\x06\x08\x10]\x00",
            'an old .xls workbook, or one with a password. Name it .xls, or set "format: xls".',
        ),
    )


class Ods(Workbook):
    opener = "ods"
    suffixes = (".ods", ".xls")
    # Any other zip shows the sign of .xlsx first.
    signs = ((_ZIP, 'an OpenDocument workbook. Name it .ods, or set "format: ods".'),)


class Parquet(_BuiltIn):
    reader = "parquet"
    numbering = "row"
    suffixes = (".parquet",)
    signs = ((rb"PAR1[\x00-\x08\x15-\x1f]", 'Parquet. Name it .parquet, or set "format: parquet".'),)

    binary: dict[str, str] = Field(default_factory=dict)
    """By the file's name for a column of bytes, `hex` or the encoding of its text."""

    @field_validator("binary")
    @classmethod
    def _known_readings(cls, readings: dict[str, str]) -> dict[str, str]:
        return {name: how if how == "hex" else _codec(how) for name, how in readings.items()}
