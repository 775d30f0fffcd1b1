"""CSV, JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from etl_assets.core.dtypes import JSON, as_json, as_text
from etl_assets.core.frames import to_json
from etl_assets.destinations.contract import Payload
from etl_assets.destinations.files.base import File


class CsvFile(File):
    """Writes CSV in UTF-8, with a header.

    It is meant for programs: a value that starts with `=` stays as it is, and a spreadsheet would run it.
    """

    def write(self, payload: Payload, path: Path) -> int:
        rows = 0
        with path.open("wb") as file:
            for at, frame in enumerate(payload.rows):
                # A null in the only column would be an empty line, which readers skip.
                null = '""' if frame.width == 1 else ""
                _as_texts(frame).write_csv(file, include_header=at == 0, null_value=null)
                rows += frame.height
        return rows


class JsonLinesFile(File):
    """Writes JSON Lines, with one object on each line."""

    def write(self, payload: Payload, path: Path) -> int:
        with path.open("wb") as file:
            return sum(_write_objects(frame, file, end="\n") for frame in payload.rows)


class JsonFile(File):
    """Writes a JSON list of objects or, with `sections`, one object with a summary and a list for each section."""

    def write(self, payload: Payload, path: Path) -> int:
        with path.open("wb") as file:
            if payload.sections is None:
                rows = _write_list(payload.rows, file)
            else:
                rows = _write_document(payload.summary, payload.sections, file)
            file.write(b"\n")
        return rows


def _as_texts(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(as_text(pl.nth(at), dtype).alias(name) for at, (name, dtype) in enumerate(frame.schema.items()))


def _write_document(summary: Mapping[str, Any], sections: Mapping[str, Iterable[pl.DataFrame]], file: BinaryIO) -> int:
    rows = 0
    file.write(b"{")
    for at, name in enumerate({**summary, **sections}):
        file.write((b",\n" if at else b"\n") + to_json(name) + b":")
        if name in sections:
            rows += _write_list(sections[name], file)
        else:
            file.write(to_json(summary[name]))
    file.write(b"\n}")
    return rows


def _write_list(frames: Iterable[pl.DataFrame], file: BinaryIO) -> int:
    file.write(b"[\n")
    rows = sum(_write_objects(frame, file, end=",\n") for frame in frames)
    file.seek(file.tell() - len(b",\n" if rows else b"\n"))
    file.write(b"\n]" if rows else b"]")
    return rows


def _write_objects(frame: pl.DataFrame, file: BinaryIO, end: str) -> int:
    objects = frame.select(pl.concat_str(*_members(frame.schema), pl.lit("}")))
    objects.write_csv(file, include_header=False, quote_style="never", line_terminator=end)
    return objects.height


def _members(schema: pl.Schema) -> Iterator[pl.Expr]:
    for at, (name, dtype) in enumerate(schema.items()):
        yield pl.lit(("," if at else "{") + json.dumps(name, ensure_ascii=False) + ":")
        value = as_json(pl.nth(at), dtype).fill_null("null")
        # JSON escapes the line breaks of its strings, so any that are left are only layout.
        yield value.str.replace_all(r"[\r\n]\s*", "") if dtype == JSON else value
