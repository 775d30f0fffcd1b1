"""The built-in formats: their keys, and how a file is known to be one. Loading them imports no reader."""

import codecs
import pkgutil
from collections.abc import Iterator
from typing import ClassVar, Self

from pydantic import field_validator, model_validator

from etl_assets.formats.content import Content, Format
from etl_assets.formats.contract import Chunk, FileInfo, Layout


class _BuiltIn(Format):
    reader: ClassVar[str]
    """The module whose `read` does the work. It is imported when a file has this format."""

    def read(self, content: Content[Self], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
        chunks: Iterator[Chunk] = pkgutil.resolve_name(f"{__package__}.{self.reader}:read")(content, layout, info)
        return chunks


class TextFormat(Format):
    """A format whose bytes are text."""

    encoding: str = "utf-8"

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f'unknown encoding "{name}". Common ones are utf-8, cp1252 and utf-16.') from None
        return codecs.lookup(name).name.removesuffix("-sig")


class GridFormat(Format):
    """A format of rows and cells."""

    header: bool = True


class Csv(_BuiltIn, TextFormat, GridFormat):
    reader = "delimited"
    # Many programs put .xls on whatever Excel will open, which is most often delimited text.
    suffixes = (".csv", ".tsv", ".txt", ".xls")

    delimiter: str | None = None
    quote: str | None = None
    """A character, or `none`. If it is not stated, it is `"`, and stray quotes are looked for."""

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter is not None and delimiter.lower() in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError('a delimiter is "tab" or one character, other than a quote or a line break.')
        return delimiter

    @field_validator("quote")
    @classmethod
    def _one_sign(cls, quote: str | None) -> str | None:
        if quote is not None and quote.lower() == "none":
            return "none"
        if quote is not None and (len(quote) != 1 or quote.isalnum() or quote.isspace()):
            raise ValueError('a quote is "none" or one character, other than a letter, a digit or white space.')
        return quote

    @model_validator(mode="after")
    def _quote_is_no_delimiter(self) -> Self:
        if self.quote is not None and self.quote == self.delimiter:
            raise ValueError('"quote" and "delimiter" cannot be the same character.')
        return self


class Fixed(_BuiltIn, TextFormat):
    reader = "fixed_width"


class JsonLines(_BuiltIn, TextFormat):
    reader = "json_files"
    suffixes = (".jsonl", ".ndjson")
    signs = ((rb'\s*\{\s*"[^"\n]*"\s*:', 'JSON. Name it .json or .jsonl, or set "format".'),)


class Json(_BuiltIn, TextFormat):
    reader = "json_files"
    suffixes = (".json",)
    signs = ((rb'\s*\[\s*\{\s*"', 'a JSON list. Name it .json, or set "format: json".'), *JsonLines.signs)

    records: str | None = None


class Xlsx(_BuiltIn, GridFormat):
    reader = "workbook"
    suffixes = (".xlsx", ".xlsm", ".xls")
    signs = ((rb"PK\x03\x04", 'a workbook or a zip archive. Name it .xlsx or .zip, or set "format: xlsx".'),)

    sheet: str | None = None


class Parquet(_BuiltIn):
    reader = "parquet"
    suffixes = (".parquet",)
    signs = ((rb"PAR1[\x00-\x08\x15-\x1f]", 'Parquet. Name it .parquet, or set "format: parquet".'),)
