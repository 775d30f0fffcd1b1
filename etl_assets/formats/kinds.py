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
    """The encoding of the text: any that Python knows, such as `cp1252` or `utf-16`. UTF-8 is read with or without a
    byte-order mark. A file whose mark says another encoding is held. Otherwise the encoding is taken at its word, so a
    UTF-8 file that is read as `cp1252` loads `Müller` as `MÃ¼ller`, without a warning."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        return _codec(name)


class GridFormat(Format):
    """A format of rows and cells."""

    header: bool = True
    """Whether the file has a [header](reading-files.md#headers). Title rows above it need no setting. With `false`, the
    columns are taken in the declared order."""
    header_rows: int = Field(default=1, ge=1, le=10)
    """How many rows make the header, up to 10. A column's name is then its cells joined by a space."""

    @model_validator(mode="after")
    def _rows_need_a_header(self) -> Self:
        if self.header_rows > 1 and not self.header:
            raise ValueError('"header_rows" has no use with "header: false". Remove one of them.')
        return self


DELIMITERS = ",;\t|"
"""Those that are tried when none is stated."""


class Csv(_BuiltIn, TextFormat, GridFormat):
    """Reads [delimited text](reading-files.md#csv), such as comma-separated or tab-separated values."""

    reader = "delimited"
    quick = True
    # Many programs put .xls on whatever Excel will open, which is most often delimited text.
    suffixes = (".csv", ".tsv", ".txt", ".xls")

    delimiter: str | None = None
    """What stands between fields: `tab`, or any text, such as `;` or `~|~`. By default it is the one of comma,
    semicolon, tab and `|` that yields the declared columns, or the one that a `sep=` line states."""
    quote: str | None = None
    """The character around fields that hold a delimiter or a line break, or `none` to make quotes plain text. By
    default it is `"`, and stray quotes are looked for. A quote that you state is trusted."""
    escape: str | None = None
    """A character, such as a backslash, that makes a following quote, delimiter, line break or escape plain text."""
    short_rows: Literal["reject", "pad"] = "reject"
    """What to do with a row that has too few fields. `reject` makes it a reject, and `pad` reads the missing last
    fields as blank. `pad` cannot tell a short last row from a file that is cut off."""
    long_rows: Literal["check", "trim"] = "check"
    """What to do with [blank fields after the last column](reading-files.md#rows-with-too-many-fields). `check` rejects
    the row if a value may have shifted, and `trim` ignores those fields even then."""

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
    """Reads [fixed-width text](bank-files.md#fixed-width), in which each column is at the same characters of every
    line.

    No suffix tells this format, so write `format: fixed`. Each column needs `at` or `from`.
    """

    reader = "fixed_width"
    quick = True

    record_length: int | None = Field(default=None, ge=1, le=2**20)
    """The number of characters in a record, for files that may have no line ends."""


class JsonLines(_BuiltIn, TextFormat):
    """Reads [JSON Lines](reading-files.md#json-and-json-lines), which has one object on each line."""

    reader = "json_files"
    suffixes = (".jsonl", ".ndjson")
    signs = ((rb'\s*\{\s*"[^"\n]*"\s*:', 'JSON. Name it .json or .jsonl, or set "format".'),)


class Json(_BuiltIn, TextFormat):
    """Reads [JSON](reading-files.md#json-and-json-lines): a list of objects, an object that holds one, or a single
    record."""

    reader = "json_files"
    suffixes = (".json",)
    signs = ((rb'\s*\[\s*\{\s*"', 'a JSON list. Name it .json, or set "format: json".'), *JsonLines.signs)

    records: str | None = None
    """In JSON, the dotted path to the list of records inside an outer object, such as `result.items`."""


class Xml(_BuiltIn, TextFormat):
    """Reads [XML](xml.md), with a record for each element at one path.

    The file is read in the encoding that it declares, unless you state an `encoding`.
    """

    reader = "xml_files"
    suffixes = (".xml",)
    signs = (
        (
            rb"(?i)\s*<(?:!doctype|head|meta|style|\?xml|table)",
            'a web page or XML. Have it saved as .xlsx or CSV or, for XML, set "format: xml".',
        ),
    )

    records: str | None = None
    """In XML, the dotted path from the root to the element that is a record, without namespaces. If it is not set, the
    batch is held, and the message proposes paths."""


class Workbook(GridFormat):
    numbering = "row"
    opener: ClassVar[str]
    """The module whose `opened` gives the sheets."""

    sheet: Selector | None = None
    """The sheet to read. With a glob or a list, all sheets that match are [parts of one batch](parts.md). By default it
    is the one sheet that has the declared columns, and visible sheets come first."""

    def tables(self, content: Content[Self], layout: Layout, info: FileInfo) -> Iterator[tuple[str, Table]]:
        yield from pkgutil.resolve_name(f"{__package__}.workbook:sheets")(content, layout, info)

    def read(self, content: Content[Self], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
        return (chunk for _, table in self.tables(content, layout, info) for chunk in table(info))


_ZIP, _OPEN_DOCUMENT = rb"PK\x03\x04", rb"(?s:.{26})mimetypeapplication/vnd\.oasis\.opendocument\.spreadsheet"


class Xlsx(Workbook):
    """Reads an Excel [workbook](workbooks-and-parquet.md#workbooks)."""

    opener = "xlsx"
    suffixes = (".xlsx", ".xlsm", ".xls")
    signs = (
        (
            rb"%b(?!%b)" % (_ZIP, _OPEN_DOCUMENT),
            'a workbook or a zip archive. Name it .xlsx or .zip, or set "format: xlsx".',
        ),
    )


class Xls(Workbook):
    """Reads a [workbook](workbooks-and-parquet.md#workbooks) in Excel's old binary format."""

    opener = "xls"
    suffixes = (".xls",)
    signs = (
        (
            rb"\xd0\xcf\x11\xe0|\x09[\x00\x02\x04\x08][\x04\x06\x08\x10]\x00",
            'an old .xls workbook, or one with a password. Name it .xls, or set "format: xls".',
        ),
    )


class Ods(Workbook):
    """Reads an OpenDocument [workbook](workbooks-and-parquet.md#workbooks), as LibreOffice saves it."""

    opener = "ods"
    suffixes = (".ods", ".xls")
    # Any other zip shows the sign of .xlsx first.
    signs = ((_ZIP, 'an OpenDocument workbook. Name it .ods, or set "format: ods".'),)


class Parquet(_BuiltIn):
    """Reads a [Parquet](workbooks-and-parquet.md#parquet) file."""

    reader = "parquet"
    numbering = "row"
    quick = True
    suffixes = (".parquet",)
    signs = ((rb"PAR1[\x00-\x08\x15-\x1f]", 'Parquet. Name it .parquet, or set "format: parquet".'),)

    binary: dict[str, str] = Field(default_factory=dict)
    """Says how to read [columns of bytes](workbooks-and-parquet.md#columns-of-bytes). Give each column's name in the
    file, with `hex` or the encoding of its text."""

    @field_validator("binary")
    @classmethod
    def _known_readings(cls, readings: dict[str, str]) -> dict[str, str]:
        return {name: how if how == "hex" else _codec(how) for name, how in readings.items()}
