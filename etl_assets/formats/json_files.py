"""JSON lists, envelopes and JSON Lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl

from etl_assets.columns.column import Known
from etl_assets.core import notices
from etl_assets.core.background import in_parallel
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.core.names import LINE, fold
from etl_assets.formats.content import EMPTY, Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Unsettled
from etl_assets.formats.headers import wanted_headers
from etl_assets.formats.json_cursor import Cursor
from etl_assets.formats.json_values import NOT_JSON, Objects, Picker
from etl_assets.formats.kinds import Json
from etl_assets.formats.text import after_last_line, lines_of, numbered, utf8_blocks, with_lf

_NO_RECORDS = pl.DataFrame(schema={LINE: pl.Int64, "text": pl.String})
_OTHER_TEXT = 'the file is not JSON, which starts with "[" or "{". If it is of another kind, set "format".'


def read(content: Content[Json], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    start = _cursor(content).peek()
    if not start:
        raise Held(EMPTY, for_sender=notices.EMPTY)
    if content.format == "jsonl":
        _refuse_other_text(next(utf8_blocks(content)))
        return _chunks(_lines(content), content, layout, info)
    if start not in b"[{":
        raise Held(_OTHER_TEXT, for_sender=notices.OTHER_KIND)
    if start == b"[" or content.reading.records:
        return _chunks(_by_position(_listed(content), info), content, layout, info, whole=True)
    outline = _Outline(content)
    if outline.more and outline.lines > 1:
        raise Held(
            "the JSON has several values, each spread over lines. Have it sent as one list, or a record a line.",
            for_sender=notices.SPREAD_JSON,
        )
    if outline.more:
        return _chunks(_lines(content), content, layout, info)
    if paths := outline.record_lists(layout):
        choices = " or ".join(f'"records: {path}"' for path in paths[:5])
        raise Unsettled(
            f"the JSON is an object around its list of records. Set {choices} under extract.", "records", paths
        )
    return _chunks(_in_order([pl.Series([_cursor(content).value()])]), content, layout, info, whole=True)


def _by_position(batches: Iterable[pl.DataFrame], info: FileInfo) -> Iterator[pl.DataFrame]:
    """The same records, with places called records. A fault in the list's syntax still gives a true line."""
    info.numbering = "record"
    try:
        yield from batches
    except Held:
        info.numbering = "line"
        raise


def _refuse_other_text(start: bytes) -> None:
    if re.match(rb"\s*[\[{]\s*\n\s+[\"{]", start):
        raise Held(
            'the JSON is spread over lines, so it is not JSON Lines. Name it .json, or set "format: json".',
            for_sender=notices.SPREAD_JSON,
        )
    if len(start.split(None, 2)) > 1 and b"{" not in start:
        raise Held(_OTHER_TEXT, for_sender=notices.OTHER_KIND)


def _cursor(content: Content[Json]) -> Cursor:
    return Cursor(utf8_blocks(content), content.reading.limits)


def _chunks(
    batches: Iterable[pl.DataFrame], content: Content[Json], layout: Layout, info: FileInfo, whole: bool = False
) -> Iterator[Chunk]:
    """The records as chunks. In a file that is one `whole` value, bad syntax hides where records end, and holds it."""
    limits = content.reading.limits
    picker, any_yet = Picker(layout, info, limits), False

    def parsed(records: pl.DataFrame) -> tuple[pl.DataFrame, Objects]:
        if len(too_long := records[LINE].filter(records["text"].str.len_bytes() > limits.record_size)):
            raise limits.exceeded("record_size", f"line {too_long[0]}: the record")
        return records, Objects.of(records["text"], limits)

    for records, objects in in_parallel(parsed, chain(batches, [_NO_RECORDS])):
        if whole and len(invalid := records[LINE].filter(objects.faults == NOT_JSON)):
            raise Held(
                f"record {invalid[0]} of the list is not valid JSON. Have the sender correct it.",
                for_sender=notices.MALFORMED,
            )
        if records.height or not any_yet:
            yield _chunk(records, objects, picker)
        any_yet = True


def _chunk(records: pl.DataFrame, objects: Objects, picker: Picker) -> Chunk:
    def texts(lines: pl.Series) -> pl.Series:
        # Stripping makes a copy. A mere selection would keep the whole block in memory.
        return records["text"].gather(records[LINE].search_sorted(lines)).str.strip_chars()

    columns, faults = picker.pick(objects)
    rows = pl.DataFrame([records[LINE], *columns])
    escaped = records["text"].gather(objects.escapes)
    known = Known(nul_free=not escaped.str.contains(r"\u0000", literal=True).any(), trimmed=objects.trimmed)
    if (good := faults.messages.is_null()).all():
        return Chunk(rows, texts, known=known)
    bad = faults.as_problems(records.filter(~good), "json", pl.col("text").str.strip_chars())
    return Chunk(rows.filter(good), texts, bad, known)


def _lines(content: Content[Json]) -> Iterator[pl.DataFrame]:
    data, line, limits = b"", 1, content.reading.limits
    for block in chain(utf8_blocks(content), [b"\n"]):
        data += block
        end = after_last_line(data)
        whole, data = with_lf(data[:end]), data[end:]
        if whole:
            texts = lines_of(whole).str.strip_chars(" \t\ufeff\x1a")
            yield pl.DataFrame({LINE: numbered(line, len(texts)), "text": texts}).filter(texts != "")
            line += len(texts)
        if len(data) > limits.record_size:
            raise limits.exceeded("record_size", f"line {line}: the record")


def _listed(content: Content[Json]) -> Iterator[pl.DataFrame]:
    cursor, path, lists = _cursor(content), content.reading.records or "", 0
    for _ in _walk(cursor, content, path):
        if (lists := lists + 1) > 1:
            raise Held(
                f'line {cursor.line}: the JSON has two lists at "{path}". Have the sender correct it.',
                for_sender=notices.MALFORMED.at(cursor.line),
            )
        yield from _in_order(_gathered(cursor.elements(content.chunk_bytes), content.chunk_bytes))
    if cursor.peek() not in b"\x1a":
        raise Held(
            f'line {cursor.line}: more follows the end of the JSON. For a record a line, set "format: jsonl".',
            for_sender=notices.MALFORMED.at(cursor.line),
        )
    if not lists:
        paths = [each for each, _ in _Outline(content).lengths.most_common(5)]
        found = " or ".join(f'"{each}"' for each in paths)
        cure = f'Set "records" to {found}.' if found else 'Check "records" under extract, or remove it.'
        raise Held(f'the JSON has no list at "{path}". {cure}', for_sender=notices.no_such_list(path, paths))


def _gathered(runs: Iterable[pl.Series], size: int) -> Iterator[pl.Series]:
    """Short runs joined, since each chunk has a fixed cost."""
    waiting, waiting_size = [], 0
    for run in runs:
        waiting.append(run)
        waiting_size += int(run.str.len_bytes().sum())
        if waiting_size * 2 >= size:
            yield pl.concat(waiting, rechunk=True)
            waiting, waiting_size = [], 0
    if waiting:
        yield pl.concat(waiting, rechunk=True)


def _in_order(runs: Iterable[pl.Series]) -> Iterator[pl.DataFrame]:
    position = 1
    for run in runs:
        yield pl.DataFrame({LINE: numbered(position, len(run)), "text": run})
        position += len(run)


def _walk(cursor: Cursor, content: Content[Json], wanted: str | None, path: str = "", depth: int = 0) -> Iterator[str]:
    """Pass over a value, and stop before each list at the `wanted` path, or at any, for the caller to take it."""
    if depth > content.reading.limits.nesting:
        raise content.reading.limits.exceeded("nesting", f"line {cursor.line}: the nesting")
    if cursor.peek() == b"{":
        for key in cursor.members():
            yield from _walk(cursor, content, wanted, f"{path}.{key}" if path else key, depth + 1)
    elif cursor.peek() != b"[":
        cursor.value()
    elif wanted is None or fold(path) == fold(wanted):
        yield path
    else:
        for _ in cursor.elements(content.chunk_bytes):
            pass


class _Outline:
    """Where the lists of objects are in a file's first value."""

    def __init__(self, content: Content[Json]) -> None:
        self.lengths: Counter[str] = Counter()
        self._keys: dict[str, set[str]] = {}
        self._own_keys: set[str] = set()
        cursor = _cursor(content)
        is_object, first_line = cursor.peek() == b"{", cursor.line
        for count, key in enumerate(cursor.members() if is_object else (), 1):
            if count > content.reading.limits.columns:
                raise content.reading.limits.exceeded("columns", "the number of keys")
            self._own_keys.add(fold(key))
            for path in _walk(cursor, content, None, key):
                self._measure(path, cursor.elements(content.chunk_bytes), content.reading.limits)
        self.lines = cursor.line - first_line + 1
        self.more = cursor.peek() not in b"\x1a"

    def _measure(self, path: str, runs: Iterator[pl.Series], limits: Limits) -> None:
        first = next(runs, _NO_RECORDS["text"])
        length = len(first) + sum(map(len, runs))
        keys = set(map(fold, Objects.of(first, limits).values))
        if keys or not length:
            self.lengths[path], self._keys[path] = length, keys

    def record_lists(self, layout: Layout) -> list[str]:
        """The lists that fit the declared columns at least as well as the object around them does, best first."""
        wanted = {header.partition(".")[0] for header in wanted_headers(layout)}
        fits = {path: len(wanted & keys) for path, keys in self._keys.items()}
        fitting = (path for path in fits if fits[path] >= len(wanted & self._own_keys))
        return sorted(fitting, key=lambda path: (-fits[path], -self.lengths[path]))
