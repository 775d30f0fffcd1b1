"""Looks through an .xlsx sheet's XML before it is loaded, for what the library would not survive or would not tell."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

import polars as pl

from etl_assets.core.background import ahead
from etl_assets.core.limits import Limits
from etl_assets.formats.books import CELL_BYTES, check_extent, fits, is_too_wide
from etl_assets.formats.cells import POSITIONS

BLOCK_BYTES = 2**22

_NS = r"(?:[A-Za-z_][A-Za-z0-9_.-]*:)?"
_ROW_END = re.compile(rf"(?s:.*)</{_NS}row\s*>".encode())
_NOT_NARROW = re.compile(rb'<c(?! r="[A-Z][0-9])(?: r="([A-Z]{2,3})[0-9]|[\s/>])')
"""Finds the letters of each cell past column Z, and no letters for a cell that does not start with its place."""
_ROW_OR_CELL = rf"(?s)<{_NS}row(?:\s[^>]*)?/?>|<{_NS}c(?:\s[^>]*)?/>|<{_NS}c(?:\s[^>]*)?>.*?</{_NS}c\s*>"
_FORMULA = rf"(?:<{_NS}f(?:\s[^>]*)?/>|</{_NS}f>)\s*"
_NO_VALUE = rf"{_FORMULA}</{_NS}c\s*>"
_EMPTY_VALUE = rf"{_FORMULA}<{_NS}v(?:\s[^>]*)?(?:/>|></)"
_ZERO_VALUE = rf"{_FORMULA}<{_NS}v>0(?:\.0)?</"
_NEGATIVE = rf"<{_NS}v>(-[0-9.]+(?:[eE][-+]?[0-9]+)?)<"
_MERGED_DOWN = re.compile(rb'mergeCell(?!s| ref="[A-Z]+([0-9]+):[A-Z]+\1")')
"""Finds each merged cell that is not plainly within one row, as a title is."""
_CELLS = pl.Schema({**POSITIONS, "xml": pl.String()})


Negatives = dict[int, dict[int, float]]
"""By line and column, the numbers below zero that have the format of a date or time."""


class Sought(NamedTuple):
    styles: Sequence[int]
    """Those whose cells are worth finding."""
    moment_styles: Sequence[int]
    stale: bool
    """The workbook asks to be calculated again, so a result of 0 may be a placeholder."""


class Scanned(NamedTuple):
    formulas: pl.DataFrame
    formatted: pl.DataFrame
    """Both as in `SheetFacts`."""
    negative_moments: Negatives
    merges_down: bool
    """Whether a cell may be merged over several rows."""


def scan(open_part: Callable[[], IO[bytes]], sought: Sought, limits: Limits) -> Scanned:
    """Find a sheet's formulas, formats and merges. Raises Held for one that would not fit in memory.

    Each block is unpacked while the one before is searched.
    """
    found = _Found(sought)
    if not _skim(ahead(_blocks(open_part)), found) or not found.is_within(limits):
        found = _Found(sought)
        _parse(ahead(_blocks(open_part)), found)
        check_extent(found.width, found.height, limits)
    return Scanned(found.formulas(), pl.concat(found.formatted), found.negative_moments, found.merges_down)


class _Found:
    def __init__(self, sought: Sought) -> None:
        self.styles, self.moment_styles, self.stale = sought
        self.negative_moments: Negatives = {}
        self.width = self.height = 0
        self.merges_down = False
        self.formatted: list[pl.DataFrame] = []
        self._formulas: list[pl.DataFrame] = []
        self.add_styled(_CELLS.to_frame())
        self.add_formulas(_CELLS.to_frame())

    def is_within(self, limits: Limits) -> bool:
        return fits(self.width * self.height * CELL_BYTES, limits) and not is_too_wide(self.width, self.height, limits)

    def note_merges(self, block: bytes) -> None:
        self.merges_down |= _has(block, b"mergeCell", rare=b"g") and bool(_MERGED_DOWN.search(block))

    def add_styled(self, cells: pl.DataFrame) -> None:
        self.formatted.append(cells.select(*POSITIONS, style=_style()).filter(pl.col("style").is_in(self.styles)))

    def add_negative_moments(self, cells: pl.DataFrame) -> None:
        number = pl.col("xml").str.extract(_NEGATIVE).cast(pl.Float64, strict=False)
        found = cells.filter(_style().is_in(self.moment_styles)).select(*POSITIONS, number).drop_nulls()
        for line, column, value in found.iter_rows():
            self.negative_moments.setdefault(line, {})[column] = value

    def add_formulas(self, cells: pl.DataFrame) -> None:
        """An empty result is a real one only if it is text. An array formula stands for each column that it fills."""
        xml = pl.col("xml")
        missing = xml.str.contains(_NO_VALUE) | (xml.str.contains(_EMPTY_VALUE) & _attribute("t", "str").is_null())
        last = _column_number(xml.str.extract(r"""\sref=["'][A-Z0-9]+:([A-Z]{1,3})"""))
        last = pl.when(xml.str.contains(r"""\st=["']array""")).then(last)
        placeholder = xml.str.contains(_ZERO_VALUE) & self.stale
        self._formulas.append(cells.select(*POSITIONS, last=last, missing=missing, placeholder=placeholder))

    def formulas(self) -> pl.DataFrame:
        columns = pl.int_ranges("column", pl.max_horizontal("column", "last") + 1)
        return pl.concat(self._formulas).with_columns(column=columns).drop("last").explode("column")


def _blocks(open_part: Callable[[], IO[bytes]]) -> Iterator[bytes]:
    """Whole rows. Reading a part to its end also proves that it is no larger than it claims."""
    waiting: list[bytes] = []
    with open_part() as part:
        while block := part.read(BLOCK_BYTES):
            if rows := _ROW_END.match(block):
                yield b"".join([*waiting, memoryview(block)[: rows.end()]])
                waiting, block = [], block[rows.end() :]
            waiting.append(block)
    yield b"".join(waiting)


def _skim(blocks: Iterator[bytes], found: _Found) -> bool:
    """The quick way, which takes out only the cells of interest. False unless each cell starts `<c r="A1"`."""
    styled = _with_style(found.styles)
    negative = rf"{_with_style(found.moment_styles)}\s*(?:<f[^<]*(?:</f>\s*)?)?<v>-[^<]*<"
    result = r"\s*(?:<v[^<]*)?<" if found.stale else r"\s*(?:<v(?:\s[^>]*)?(?:/>|></v>)\s*)?</c>"
    formula = rf"<c r=[^>]*>\s*<f(?:\s[^>]*)?(?:/>|>[^<]*</f>){result}(?:/[cv]>)?"
    for block in blocks:
        letters = set(_NOT_NARROW.findall(block))
        last = re.compile(rb'<c r="[A-Z]+([0-9]{1,9})').match(block, max(block.rfind(b"<c "), 0))
        if b"" in letters or (not last and re.search(rb":c[\s/>]", block)):
            return False
        wide = _column_number(pl.lit(pl.Series([each.decode() for each in letters], dtype=pl.String)))
        found.width = max(found.width, 26, (pl.select(wide.max()).item() or 0) + 1)
        found.height = max(found.height, int(last[1]) if last else 0)
        found.note_merges(block)
        if found.styles:
            found.add_styled(_placed(_matches(block, styled)))
        if found.moment_styles and _has(block, b"<v>-", rare=b"-"):
            found.add_negative_moments(_placed(_matches(block, negative)))
        if _may_lack_a_result(block, found.stale):
            found.add_formulas(_placed(_matches(block, formula)))
    return True


def _has(block: bytes, markup: bytes, rare: bytes) -> bool:
    """Most blocks lack the markup's `rare` letter, and one letter is sought thirty times as fast as several."""
    return rare in block and markup in block


def _with_style(styles: Sequence[int]) -> str:
    """Matches the start tag of such a cell. One that states no style has style 0."""
    return "<c r=[^>]*>" if 0 in styles else rf"""<c r=[^>]*\ss=["'](?:{"|".join(map(str, styles))})["'][^>]*>"""


def _may_lack_a_result(block: bytes, stale: bool) -> bool:
    if not _has(block, b"<f", rare=b"f"):
        return False
    return stale or bool(re.search(rb"</f>(?!<v>[^<])", block) or re.search(rb"<f(?: [^>]*)?/>(?!<v>[^<])", block))


def _parse(blocks: Iterator[bytes], found: _Found) -> None:
    """The thorough way. A row or a cell that does not state its place follows the one before it."""
    line = 0
    for block in blocks:
        tags = _matches(block, _ROW_OR_CELL).with_columns(is_row=pl.col("xml").str.contains(f"^<{_NS}row"))
        is_row = pl.col("is_row")
        stated = pl.when(is_row).then(_attribute("r", "[0-9]{1,9}").cast(pl.Int64))
        tags = _placed(tags).with_columns(row=_counted(stated, is_row.cum_sum().cast(pl.Int64), line))
        column = _counted(pl.when(is_row).then(-1).otherwise("column"), pl.int_range(pl.len()), 0)
        cells = tags.with_columns(line=pl.coalesce("line", "row"), column=column).filter(~is_row)
        line = tags["row"][-1] if tags.height else line
        filled = cells.filter(pl.col("xml").str.contains(f"<{_NS}(?:v|is)[\\s>]"))
        if filled.height:
            height, last = filled.select(pl.col(*POSITIONS).max()).row(0)
            found.width, found.height = max(found.width, last + 1), max(found.height, height)
        found.note_merges(block)
        found.add_styled(filled)
        found.add_negative_moments(filled)
        found.add_formulas(cells.filter(pl.col("xml").str.contains(_FORMULA)))


def _counted(stated: pl.Expr, count: pl.Expr, start: int) -> pl.Expr:
    """`count`, set right by the latest number that was stated."""
    return count + (stated - count).forward_fill().fill_null(start)


def _matches(block: bytes, pattern: str) -> pl.DataFrame:
    """Markup is ASCII, so the encoding of the text between it does not matter."""
    return pl.Series([block.decode("latin-1")]).str.extract_all(pattern).explode().drop_nulls().to_frame("xml")


def _placed(tags: pl.DataFrame) -> pl.DataFrame:
    """With the line and column that each cell states."""
    place = tags.select(place=_attribute("r", "[A-Za-z]{1,3}[0-9]{1,9}").str.to_uppercase())["place"]
    letters = place.str.strip_chars_end("0123456789")
    line = place.str.slice(letters.str.len_bytes()).cast(pl.Int64)
    return tags.with_columns(line=line, column=_column_number(pl.lit(letters)))


def _style() -> pl.Expr:
    return _attribute("s", "[0-9]{1,9}").cast(pl.Int64).fill_null(0)


def _attribute(name: str, value: str) -> pl.Expr:
    """An attribute of the first tag, if it has such a value."""
    return pl.col("xml").str.extract(rf"""^<[^>]*\s{name}\s*=\s*["']({value})["']""")


def _column_number(letters: pl.Expr) -> pl.Expr:
    """From 0. In base 36, A is 10."""
    number = letters.str.pad_start(3, "9").str.to_integer(base=36)
    return (number // 36**2 - 9) * 26**2 + (number // 36 % 36 - 9) * 26 + number % 36 - 10
