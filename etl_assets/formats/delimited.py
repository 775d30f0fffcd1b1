"""CSV. Records that a pattern proves plain go to Polars' parser, and the others are cut into fields by the grammar."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import polars as pl

from etl_assets.columns.column import Known
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.core.names import LINE
from etl_assets.core.problems import problems
from etl_assets.formats import stray_quotes
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.csv_start import find_start
from etl_assets.formats.dialect import LINE_END, Dialect, Width
from etl_assets.formats.grid import Grid
from etl_assets.formats.kinds import Csv
from etl_assets.formats.long_rows import OR_TRIM, QUOTE_IT, LongRows
from etl_assets.formats.positions import by_field
from etl_assets.formats.stand_ins import LINE_BREAK, StandIns
from etl_assets.formats.text import after_last_line, as_series, joined, lines_below_first, numbered, utf8_blocks

_HEAD = 2**18
_OR_PAD = 'If the sender leaves blank last fields out, set "short_rows: pad" under extract.'
_DOUBLE_IT = 'Inside a quoted field, a quote is written twice. If quotes are plain text here, set "quote: none".'


def read(content: Content[Csv], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    reading = content.reading
    blocks = StandIns.of(reading).put_in(utf8_blocks(content), reading.limits)
    head = _head(blocks, reading.limits)
    cut = re.compile(LINE_END.encode()).search(head, _HEAD)
    text = (head[: cut.end()] if cut else head).decode()
    start = find_start(text, reading, layout, info)
    grid = Grid(start.header, start.places, layout, info, reading, start.top)
    parser = _Parser(start.dialect, grid, start.width, start.long_rows, reading)
    body, step = len(text[: start.end].encode()), content.chunk_bytes * 2
    rest = chain((head[at : at + step] for at in range(body, len(head), step)), blocks)
    return parser.chunks(rest, 1 + len(re.findall(LINE_END, text[: start.end])))


def _head(blocks: Iterator[bytes], limits: Limits) -> bytes:
    """The first blocks, which hold more than `_HEAD` bytes of whole lines if the file does."""
    taken, size = [], 0
    for block in blocks:
        taken.append(block)
        if (end := after_last_line(block)) and size + end > _HEAD:
            break
        if (size := size + len(block)) > _HEAD + limits.record_size:
            raise limits.exceeded("record_size", "the size of one of the first lines")
    return b"".join(taken)


@dataclass(frozen=True)
class _Block:
    """Whole records: `_line`, `text` and whether each is `plain`."""

    records: pl.DataFrame
    table: bytes | None
    """The records as Polars can read them, under `_Parser._top`, if all are plain."""
    next_line: int
    open: bytes = b""
    spans_lines: bool = False
    trimmed: bool = False


@dataclass(frozen=True)
class _Parser:
    dialect: Dialect
    grid: Grid
    width: Width
    long_rows: LongRows
    reading: Csv

    def chunks(self, blocks: Iterator[bytes], line: int) -> Iterator[Chunk]:
        data = next(blocks, b"")
        for coming in blocks:
            if end := after_last_line(data):
                block = self._split(data[:end], line)
                yield self._chunk(block, data)
                data, line = block.open + data[end:], block.next_line
            # The start of a record can end inside a character.
            if data and self.dialect.is_too_wide(pl.Series([data.decode(errors="ignore")])).item():
                raise self.reading.limits.too_wide(line)
            if len(data) > self.reading.limits.record_size:
                quote = self.dialect.quote.encode()
                hint = ", perhaps with a quote that is never closed," if quote and quote in data else ""
                raise self.reading.limits.exceeded("record_size", f"line {line}: the record{hint}")
            data += coming
        data = data.rstrip(b"\x1a")
        block = self._split(data if data.endswith(b"\n") else data + b"\n", line)
        if block.open:
            raise Held(
                f"line {block.next_line}: a quote is never closed, so the file may be cut off. {_DOUBLE_IT}",
                for_sender=notices.OPEN_QUOTE.at(block.next_line),
            )
        yield self._chunk(block, data)

    def _split(self, data: bytes, line: int) -> _Block:
        escaped_break = self.reading.escape and as_series(data).str.contains(LINE_BREAK).item()
        if data.endswith(b"\n") and not escaped_break:
            table = self._top + data
            texts = lines_below_first(table)
            plain = self.dialect.is_tidy(texts, self.width)
            if not (trimmed := plain.all()):
                plain = plain.scatter((~plain).arg_true(), self.dialect.is_plain(texts.filter(~plain), self.width))
            if (plain.all() or self.dialect.is_sound(texts.filter(~plain)).all()) and not _has_bare_cr(data, texts):
                records = pl.DataFrame({LINE: numbered(line, len(texts)), "text": texts, "plain": plain})
                return _Block(records, table if plain.all() else None, line + len(texts), trimmed=trimmed)
        texts, open_record = self.dialect.records(data)
        line_end = f"{LINE_END}|{LINE_BREAK}" if escaped_break else LINE_END if b"\r" in data else "\n"
        spans = texts.str.count_matches(line_end).cast(pl.Int64)
        texts = texts.str.strip_suffix("\n").str.strip_suffix("\r")
        plain = self.dialect.is_plain(texts, self.width)
        records = pl.DataFrame({LINE: spans.cum_sum() - spans + line, "text": texts, "plain": plain, "span": spans})
        return _Block(records, None, line + int(spans.sum()), open_record, (spans > 1).any())

    def _chunk(self, block: _Block, data: bytes) -> Chunk:
        records, faults, largest = block.records, [], self.reading.limits.record_size
        if len(data) > largest and len(too_long := records[LINE].filter(records["text"].str.len_bytes() > largest)):
            raise self.reading.limits.exceeded("record_size", f"line {too_long[0]}: the record")
        suspect = block.spans_lines and self.reading.quote is None
        if suspect and len(swallowed := stray_quotes.joined_rows(records, self.dialect, self.grid, self.width)):
            faults.append(stray_quotes.each_line(swallowed))
            records = records.join(swallowed, on=LINE, how="anti", maintain_order="left")
        if block.table is not None:
            cells = self._plain_cells(block.table, records[LINE])
        else:
            plain, odd = records.filter("plain"), records.filter(~pl.col("plain"))
            cells = self._plain_cells(self._top + joined(plain["text"], "\n") + b"\n", plain[LINE])
            if odd.height:
                cells = cells.merge_sorted(self._odd_cells(odd, faults), LINE)

        stand_ins = StandIns.of(self.reading)

        def texts(lines: pl.Series) -> pl.Series:
            wanted = records["text"]
            wanted = wanted if lines.equals(records[LINE]) else wanted.gather(records[LINE].search_sorted(lines))
            return stand_ins.as_written(wanted.str.strip_suffix("\r") if b"\r" in data else wanted)

        faults = [each.with_columns(stand_ins.as_written(each["record"])) for each in faults]
        trimmed = block.trimmed and not stand_ins.meant
        known = Known(nul_free=b"\0" not in data, trimmed=trimmed, formula_free=b"=" not in data)
        cut = by_field(partial(stand_ins.fields_of, split=self.dialect.fields))
        return replace(self.grid.chunk(stand_ins.as_meant(cells), texts, faults, known), texts=texts, cut=cut)

    @property
    def _top(self) -> bytes:
        """A header of our own. Under it, Polars cannot take the first record for a compressed file's signature."""
        delimiter, quote = self.dialect.delimiter, self.dialect.quote
        return delimiter.join(f"{quote}{at}{quote}" for at in range(self.width.columns)).encode() + b"\n"

    def _plain_cells(self, table: bytes, lines: pl.Series) -> pl.DataFrame:
        schema = {str(at): pl.String for at in range(self.width.columns)}
        cells = pl.DataFrame(schema=schema)
        if len(lines):
            delimiter, quote = self.dialect.delimiter, self.dialect.quote
            cells = pl.read_csv(
                table, separator=delimiter, quote_char=quote or None, schema=schema, truncate_ragged_lines=True
            )
        return cells.with_columns(lines)

    def _odd_cells(self, odd: pl.DataFrame, faults: list[pl.DataFrame]) -> pl.DataFrame:
        """The cells of the records that have the right fields. The others are added to `faults`."""
        record, fields = pl.col("text").str.strip_suffix("\r"), pl.col("fields")
        if len(too_wide := odd[LINE].filter(self.dialect.is_too_wide(odd["text"]))):
            raise self.reading.limits.too_wide(too_wide[0])
        sound = self.dialect.is_sound(odd["text"])
        broken, odd = odd.filter(~sound), odd.filter(sound)
        if len(spanning := broken.filter(record.str.contains(LINE_END))):
            raise Held(
                f"line {spanning[LINE][0]}: a quote is never closed at the end of a field. {_DOUBLE_IT}",
                for_sender=notices.OPEN_QUOTE.at(spanning[LINE][0]),
            )
        faults.append(problems(broken, "quote", f"text follows a closing quote. {_DOUBLE_IT}", record=record))
        odd = odd.with_columns(fields=self.dialect.fields(odd["text"]))
        count, width = fields.list.len(), self.width
        filled_past = ~_blank(fields.list.slice(width.columns))
        fits = ~filled_past & ((count >= width.columns) | (self.reading.short_rows == "pad"))
        cells = [fields.list.get(at, null_on_oob=True).alias(str(at)) for at in range(width.columns)]
        if (long := odd.filter(fits & (count > width.most))).height:
            shifted = self.long_rows.may_have_shifted(long.select(cells), long["text"])
            fits &= ~pl.col(LINE).is_in(long[LINE].filter(shifted).implode())
        expected = pl.when(filled_past | (count < width.columns)).then(width.columns).otherwise(width.most)
        cure = pl.when(filled_past).then(pl.lit(QUOTE_IT)).when(count > expected).then(pl.lit(f"{QUOTE_IT} {OR_TRIM}"))
        message = pl.format("the row should have {} fields, and has {}. {}", expected, count, cure.fill_null(_OR_PAD))
        faults.append(problems(odd.filter(~fits).filter(~_blank(fields)), "fields", message, record=record))
        return odd.filter(fits).select(*cells, LINE)


def _has_bare_cr(data: bytes, lines: pl.Series) -> bool:
    return b"\r" in data and lines.str.strip_suffix("\r").str.contains("\r", literal=True).any()


def _blank(fields: pl.Expr) -> pl.Expr:
    return fields.list.join("").str.strip_chars().str.strip_chars("\x1a") == ""
