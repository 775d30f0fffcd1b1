"""Workbooks: opens one, and chooses the sheets to read."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from xml.parsers.expat import ExpatError

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.formats import headers
from etl_assets.formats.archives import Zip
from etl_assets.formats.books import CELL_BYTES, DAMAGED, Book
from etl_assets.formats.cells import changes_values
from etl_assets.formats.content import Content, Table
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Unsettled
from etl_assets.formats.grid import Grid
from etl_assets.formats.header_rows import possible_headers
from etl_assets.formats.headers import Row
from etl_assets.formats.kinds import Workbook
from etl_assets.formats.number_formats import NumberFormat
from etl_assets.formats.open_books import opened
from etl_assets.formats.parts import can_match_several, selected
from etl_assets.formats.sheet import Sheet, refuse_uncalculated, sheet_chunks

_DAMAGE = (*Zip.damage, ExpatError, KeyError, ValueError, RuntimeError, OSError)


def sheets(content: Content[Workbook], layout: Layout, info: FileInfo) -> Iterator[tuple[str, Table]]:
    """The sheets that are to be read, each with its name if it is a part. Parts are loaded one at a time."""
    reading, by_header = content.reading, layout.by_header
    with damage_held(), open_book(content, layout) as book:
        names = list(book.visible)
        if reading.sheet is None:
            # A hidden sheet is taken only if no visible one has the columns.
            groups = [[name for name in names if book.visible[name] == shown] for shown in (True, False)]
        else:
            groups = [selected(reading.sheet, names, "sheet", "sheet")]
        if can_match_several(reading.sheet):
            tried = groups[0]
            for name in tried:
                yield name, partial(_read_part, book, name, content, layout)
        else:
            name, sheet, header = _choose(book, groups, reading, by_header)
            tried = [each for group in groups[: 1 + (name not in groups[0])] for each in group]
            yield "", partial(_read, sheet, header, content, layout)
        if info.left_out is not None:
            info.left_out += [name for name in names if name not in tried and _fits(book, name, reading, by_header)]


def sheet_names(content: Content[Workbook]) -> dict[str, bool]:
    """By name, whether each sheet is shown."""
    with damage_held(), open_book(content, Layout({})) as book:
        return dict(book.visible)


@contextmanager
def damage_held() -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise Held(DAMAGED, for_sender=notices.DAMAGED) from None


def _fits(book: Book, name: str, reading: Workbook, layout: Layout) -> bool:
    """Whether a sheet that is not read has the columns. Whatever is wrong with it holds nothing."""
    with suppress(Held), damage_held():
        return not _is_too_narrow(_choose(book, [[name]], reading, layout)[2], reading, layout)
    return False


def _is_too_narrow(header: Row, reading: Workbook, layout: Layout) -> bool:
    return not reading.header and len(header.cells) < sum(not column.optional for column in layout.columns.values())


def _read_part(book: Book, name: str, content: Content[Workbook], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    with damage_held():
        try:
            _, sheet, header = _choose(book, [[name]], content.reading, layout.by_header)
        except Held as error:
            cure = ' If this sheet is not to be read, narrow "sheet".'
            raise Held(f"{error}{cure}", brief=error.brief + cure, for_sender=error.for_sender) from None
    return _read(sheet, header, content, layout, info)


def _read(sheet: Sheet, header: Row, content: Content[Workbook], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    reading = content.reading
    content.allowance.add(sheet.cells.width * sheet.cells.height * CELL_BYTES)
    if len(header.cells) > reading.limits.columns:
        raise reading.limits.exceeded("columns", "the number of columns")
    if _is_too_narrow(header, reading, layout):
        raise Held(
            f'the sheet has {len(header.cells)} columns, fewer than are declared, and "header" is false.',
            for_sender=notices.too_few_columns(len(layout.columns), len(header.cells)),
        )
    places = (
        headers.match(header.cells, layout, sheet.cells.left)
        if reading.header
        else headers.in_declared_order(len(header.cells), layout, sheet.cells.left)
    )
    top = list(takewhile(lambda row: row.line <= header.line, sheet.top()))
    grid = Grid(header.cells, places, layout, info, reading, top, sheet.cells.left)
    step = max(content.chunk_bytes // (CELL_BYTES * len(header.cells)), 1)
    refuse_uncalculated(sheet, header.line, grid, step)
    return sheet_chunks(sheet, header.line, grid, step)


@contextmanager
def open_book(content: Content[Workbook], layout: Layout) -> Iterator[Book]:
    columns = [*layout.columns.values(), *[layout.others_as] * layout.keep_others]
    numbered_headers = layout.keep_others or any(map(str.isdigit, "".join(_names(layout))))

    def wanted(number_format: NumberFormat) -> bool:
        if number_format.pads and numbered_headers:
            return True
        return any(changes_values(number_format, column) for column in columns)

    with (
        content.on_disk() as path,
        opened(content.reading.opener, path, content.reading.limits, content.scratch) as file,
    ):
        yield file(wanted)


def _names(layout: Layout) -> frozenset[str]:
    return frozenset(headers.wanted_headers(layout))


def _choose(book: Book, groups: list[list[str]], reading: Workbook, layout: Layout) -> tuple[str, Sheet, Row]:
    """The one sheet that has the columns, of the first group in which any has."""
    tops: list[Row] = []
    for group in groups:
        found = {}
        for name in group:
            sheet = Sheet(*book.load(name), _names(layout))
            if header := sheet.header(reading, layout):
                found[name] = name, sheet, header
            else:
                tops += possible_headers(sheet.top(), reading.header_rows)
        if len(found) > 1:
            shown = ", ".join(f'"{name}"' for name in found)
            widest_first = sorted(found, key=lambda name: -found[name][2].filled)
            raise Unsettled(
                f'the sheets {shown} all fit. Set "sheet" under extract to one of them, or a list.',
                "sheet",
                widest_first,
                notices.several_parts("sheet", list(found)),
            )
        if found:
            return found.popitem()[1]
    raise (
        headers.no_header(tops, headers.likely_header(tops), layout)
        if tops
        else Held("the sheet is empty.", for_sender=_empty(reading, groups[0]))
    )


def _empty(reading: Workbook, names: list[str]) -> notices.Notice:
    if reading.sheet is None:
        return notices.EMPTY
    if can_match_several(reading.sheet):
        return notices.EMPTY_SHEET
    return notices.Notice(f"The sheet {notices.quoted(*names)} is empty.", "Fill it in, and send the workbook again.")
