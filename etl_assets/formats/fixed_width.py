"""Fixed width: each line is a record, and each column is the characters that its `at` names."""

import re
from collections.abc import Iterator

import polars as pl

from etl_assets.columns.column import MOMENTS, NUMBERS, Column, Known
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.core.problems import NO_PROBLEMS, problems
from etl_assets.formats.content import EMPTY, Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.control import control_rows
from etl_assets.formats.headers import free_name
from etl_assets.formats.kinds import Fixed
from etl_assets.formats.text import after_last_line, lines_of, numbered, utf8_blocks, with_lf

_TEXT, _LENGTH = pl.col("text"), pl.col("length")
_SET_LENGTH = 'If its records have no line ends, set "record_length" under extract.'


def read(content: Content[Fixed], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    reading, first, filled, longer = content.reading, 1, 0, 0
    end = max((column.span.stop for column in layout.columns.values() if column.at), default=0)
    rest = free_name(f"characters_from_{end + 1}", layout.columns)
    kept = {rest: _TEXT.str.slice(end).str.strip_chars()} if layout.keep_others else {}
    longest = 0
    for data in _whole_lines(content):
        texts = lines_of(data)
        if len(too_long := (texts.str.len_bytes() > reading.limits.record_size).arg_true()):
            raise reading.limits.exceeded("record_size", f"line {first + too_long[0]}: the record")
        lines = _measured(pl.DataFrame({LINE: numbered(first, len(texts)), "text": texts}))
        lines = lines.filter(_TEXT.str.strip_chars_start() != "")
        first, filled = first + len(texts), filled + lines.height
        if filled == 1 and lines.height:
            longest = len(lines["text"][0].rstrip())
        if longer <= reading.skip_footer:
            past = lines.filter(end < _LENGTH).filter(_TEXT.str.slice(end).str.contains(r"\S"))
            longer += past.height - control_rows(past, reading.control).height
            info.others[:] = [rest] if longer > reading.skip_footer else []
        yield _chunk(
            lines, layout, kept, Known(nul_free=b"\0" not in data, trimmed=True, formula_free=b"=" not in data)
        )
    if not filled:
        raise Held(EMPTY, for_sender=notices.EMPTY)
    width = max([end, *(column.span.stop for column in reading.control_columns.values())])
    lacks_lines = not content.last_line_end or sum(row.required for row in reading.control.values()) > 1
    if filled == 1 and lacks_lines and longest >= 2 * width > 0 and not reading.record_length:
        raise Held(
            f"the file is one line, with room for several records. {_SET_LENGTH}", for_sender=notices.NO_LINE_ENDS
        )


def _whole_lines(content: Content[Fixed]) -> Iterator[bytes]:
    """Blocks in which every line ends in LF."""
    limits, open_line = content.reading.limits, b""
    blocks, length = utf8_blocks(content), content.reading.record_length
    for block in _with_line_ends(blocks, length) if length else blocks:
        data = open_line + block
        end = after_last_line(data)
        if len(open_line := data[end:]) > limits.record_size:
            raise limits.exceeded("record_size", 'a line, which may be records that need "record_length",')
        if end:
            yield with_lf(data[:end])
    if open_line := open_line.rstrip(b"\x1a"):
        yield with_lf(open_line + b"\n")


def _with_line_ends(blocks: Iterator[bytes], length: int) -> Iterator[bytes]:
    """A record ends after `length` characters, or sooner at a line end. The last of a block may go on in the next."""
    record, rest = re.compile(rf"[^\r\n]{{1,{length}}}"), ""
    for block in blocks:
        records = record.findall(text := rest + block.decode())
        rest = "" if text.endswith(("\r", "\n")) else records.pop()
        yield "\n".join([*records, ""]).encode()
    yield rest.encode()


def _measured(lines: pl.DataFrame) -> pl.DataFrame:
    return lines.with_columns(length=_TEXT.str.len_chars())


def _chunk(lines: pl.DataFrame, layout: Layout, kept: dict[str, pl.Expr], known: Known) -> Chunk:
    def records(wanted: pl.Series) -> pl.Series:
        return lines["text"] if wanted.equals(lines[LINE]) else lines["text"].gather(lines[LINE].search_sorted(wanted))

    cut_off = [
        problems(found, "width", f"the line ends inside {name}, so its value may be cut off.", record=_TEXT)
        for name, column in layout.columns.items()
        if (found := _ending_inside(lines, column)).height
    ]
    faults = pl.concat([NO_PROBLEMS, *cut_off]).unique("line", keep="first").sort("line")
    values = (_value(column).alias(name) for name, column in layout.columns.items())
    rows = lines.select(LINE, *values, **kept)
    return Chunk(rows.filter(~pl.col(LINE).is_in(faults["line"].implode())), records, faults, known, cut=_cut)


def _value(column: Column) -> pl.Expr:
    if not column.at:
        return pl.lit(None, pl.String)
    text = _TEXT.str.slice(column.span.start, len(column.span))
    return text.str.strip_chars() if column.trim else text


def _ending_inside(lines: pl.DataFrame, column: Column) -> pl.DataFrame:
    """Editors drop the spaces that end a line, so a text may be short. A short number or date would be another one."""
    if not column.at or column.type not in NUMBERS + MOMENTS:
        return lines.clear()
    return lines.filter(_LENGTH.is_between(column.span.start, column.span.stop, closed="none"))


def _cut(lines: pl.DataFrame, column: Column) -> pl.Series:
    if len(short := _ending_inside(_measured(lines), column)[LINE]):
        raise Held(
            f"line {short[0]}: the row ends inside characters {column.at}, so the file may be cut off.",
            for_sender=notices.CUT_OFF.at(short[0]),
        )
    return lines.select(_value(column)).to_series()
