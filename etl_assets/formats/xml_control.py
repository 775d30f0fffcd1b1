"""The control rows of XML: elements outside the records, such as a group header or the statement around its entries."""

from collections import defaultdict

import polars as pl

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import FileInfo
from etl_assets.formats.control import Control, as_written, note
from etl_assets.formats.xml_records import Element, path_of
from etl_assets.formats.xml_values import paths_to, values_at


class ControlElements:
    """Gathers the texts of their columns. Each is read when it ends, and so has all of its values."""

    def __init__(self, control: Control, records: str) -> None:
        self._rows = {name: row for name, row in control.items() if row.element}
        self._found: dict[str, list[list[int | str | None]]] = defaultdict(list)
        self.paths = {row.element for row in self._rows.values()}
        self.kept = {
            inner
            for row in self._rows.values()
            for key, column in row.columns.items()
            for header in column.headers(key)
            for path in paths_to(header)
            if not f"{records}.".startswith((inner := f"{row.element}.{path}") + ".")
        }
        """The paths of the elements in which their values lie."""

    def take(self, element: Element, line: int) -> None:
        path = path_of(element)
        for name, row in self._rows.items():
            if row.element == path:
                texts = (_one(element, column.headers(key), name, key, line) for key, column in row.columns.items())
                self._found[name].append([line, path, *texts])

    def hand_over(self, info: FileInfo) -> None:
        """Note those that were taken since the last call."""
        for name, rows in self._found.items():
            texts = dict.fromkeys(["text", *map(as_written, self._rows[name].columns)], pl.String)
            note(name, pl.DataFrame(rows, {LINE: pl.Int64, **texts}, orient="row"), info)
        self._found.clear()


def _one(element: Element, headers: tuple[str, ...], row: str, key: str, line: int) -> str | None:
    texts = {text.strip() for header in headers for text in values_at(element, header)}
    if len(texts) > 1:
        raise Held(
            f"line {line}, {row}.{key}: the element has several values there. "
            'Choose one in "header", as in Bal[Cd=OPBD].Amt.',
            for_sender=notices.Notice(
                f"We expect {notices.of_control_row(row, key)} once, and found several that differ.", notices.AS_AGREED
            ),
        )
    return min(texts, default=None)
