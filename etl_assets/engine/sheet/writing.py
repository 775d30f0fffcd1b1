"""Writes the sheet. Every cell is text, so leading zeros stay and no formula runs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import LINE, PART
from etl_assets.core.scratch import private_folder
from etl_assets.destinations.files.workbook import write_text
from etl_assets.engine.sheet.form import DROP, EMPTY, HELP_TAB, PROBLEMS, RECORDS_TAB, STAMP_LABEL, Stamp, shown

MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384

_WIDTHS = {LINE: 9, PROBLEMS: 60, DROP: 10}
_NARROWEST, _WIDEST, _LINE_HEIGHT, _MOST_LINES = 14, 40, 15, 12
_TEXT: dict[str, object] = {"num_format": "@", "valign": "top"}
_RULED = _TEXT | {"border": 1, "border_color": "#D9DEE5"}
_STYLES: dict[str, dict[str, object]] = {
    "plain": _TEXT,
    "cell": _RULED,
    "head": _RULED | {"bold": True, "font_color": "#FFFFFF", "bg_color": "#1F3A5F"},
    "given": _RULED | {"text_wrap": True, "font_color": "#444444", "bg_color": "#F3F4F6"},
    "faulty": _RULED | {"font_color": "#9C0006", "bg_color": "#FFC7CE"},
    "hidden": _RULED | {"bg_color": "#E4ECF7"},
    "title": _TEXT | {"bold": True, "font_size": 15, "font_color": "#1F3A5F"},
    "label": _TEXT | {"bold": True},
    "prose": _TEXT | {"text_wrap": True},
}
_STEPS = {
    "1. Read": f'Each row of the tab "{RECORDS_TAB}" is a record that could not be loaded. {PROBLEMS} says why.',
    "2. Correct": "Type the right value over each red cell, written as the sender writes such values. "
    "You can change the record's other cells too.",
    "3. Or drop": f"To leave a record out for good, type yes under {DROP}.",
    "4. Save": "Save the workbook and hand it back. Your changes are checked as the file was, and can be undone.",
    "Empty rows": "A record that could not be split into columns has lost its values, so fill in each red cell. "
    f"Type {EMPTY} where it has no value.",
    "Second thoughts": "Once you have handed a change back, typing the old value here again does not take it back. "
    "Ask for a new sheet, or for the change to be undone.",
    "Good to know": "You can sort the rows, and delete or skip those that you cannot fix. "
    "Leave the grey cells, the headings and this tab as they are.",
}
_HIDDEN = (
    "These columns are confidential, so their cells are empty. "
    "Unless its record could not be split, each keeps its value until you type a new one: "
)


class Row(NamedTuple):
    cells: Mapping[str, str | None]
    faulty: Collection[str]


def check_size(rows: int, header: Sequence[str]) -> None:
    if rows >= MOST_ROWS or len(header) > MOST_COLUMNS:
        raise PipelineError(
            f"The sheet would have {rows:,} records in {len(header):,} columns, and Excel takes {MOST_ROWS - 1:,} in "
            f"{MOST_COLUMNS:,}. Have the sender correct the file."
        )


def write_sheet(
    file: BinaryIO,
    header: Sequence[str],
    rows: Iterable[Row],
    hidden: Sequence[str],
    about: Mapping[str, str],
    stamp: Stamp,
) -> None:
    from xlsxwriter import Workbook

    with private_folder() as folder, Workbook(file, {"constant_memory": True, "tmpdir": folder}) as book:
        styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        _write_records(book.add_worksheet(RECORDS_TAB), styles, header, rows, hidden)
        steps = _STEPS | ({"Blue cells": _HIDDEN + ", ".join(hidden) + "."} if hidden else {})
        _write_help(book.add_worksheet(HELP_TAB), styles, [steps, {**about, STAMP_LABEL: str(stamp)}])


def _write_records(
    tab: Any, styles: Mapping[str, Any], header: Sequence[str], rows: Iterable[Row], hidden: Collection[str]
) -> None:
    usual = dict.fromkeys(hidden, "hidden") | dict.fromkeys((LINE, PART, PROBLEMS), "given")
    widths, number = {name: max(len(name) + 4, _NARROWEST) for name in header}, 0
    for at, name in enumerate(header):
        _put(tab, 0, at, name, styles["head"])
    for number, row in enumerate(rows, 1):
        tab.set_row(number, _height(row.cells[PROBLEMS] or "", _WIDTHS[PROBLEMS]))
        for at, name in enumerate(header):
            text = shown(row.cells.get(name))
            widths[name] = max(widths[name], min(len(text) + 2, _WIDEST))
            _put(tab, number, at, text, styles["faulty" if name in row.faulty else usual.get(name, "cell")])
    for at, width in enumerate((widths | _WIDTHS).values()):
        tab.set_column(at, at, width, styles["plain"])
    tab.freeze_panes(1, 1)
    tab.autofilter(0, 0, number, len(header) - 1)
    tab.ignore_errors({"number_stored_as_text": f"A1:XFD{MOST_ROWS}"})  # Excel would offer to drop the zeros.
    hint = f'Correct the red cells, or type yes under {DROP} to leave a record out. See the tab "{HELP_TAB}".'
    tab.data_validation(0, 0, 0, len(header) - 1, {"validate": "any", "input_message": hint})
    drop = header.index(DROP)
    tab.data_validation(1, drop, number, drop, {"validate": "list", "source": ["yes", "no"]})


def _write_help(tab: Any, styles: Mapping[str, Any], sections: Iterable[Mapping[str, str]]) -> None:
    width, number = 100, 0
    tab.hide_gridlines(2)
    tab.set_column(0, 0, 16)
    tab.set_column(1, 1, width)
    _put(tab, 0, 0, "How to fix the rejected records", styles["title"])
    for section in sections:
        number += 1
        for label, text in section.items():
            number += 1
            tab.set_row(number, _height(text, width))
            _put(tab, number, 0, label, styles["label"])
            _put(tab, number, 1, shown(text), styles["prose"])


def _height(text: str, width: int) -> int:
    return _LINE_HEIGHT * min(sum(len(line) // width + 1 for line in text.split("\n")), _MOST_LINES) + 3


def _put(tab: Any, row: int, column: int, text: str, style: Any) -> None:
    if text:
        write_text(tab, row, column, text, style)
    else:
        tab.write_blank(row, column, None, style)
