"""Looks through a workbook's XML before it is loaded, for what the library would not survive or would not tell."""

import html
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits

Cell = tuple[int, int]
"""A row and a column, from 0."""

_SHARE = 10
"""A workbook is loaded whole, so it gets only a tenth of `unpacked_size`."""
_CELL_BYTES = 32
_WITHOUT_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def inspect(path: Path, limits: Limits) -> dict[str, list[Cell]]:
    """By sheet, the cells whose formula has no stored result. The library gives those as blank."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise Held('the file is a zip archive, but not an .xlsx workbook. Check its suffix and "format".')
        if sum(part.file_size for part in archive.infolist()) * _SHARE > limits.unpacked_size:
            raise _too_large(limits)
        parts = (name for name in archive.namelist() if name.endswith((".xml", ".rels")))
        found = {PurePosixPath(name).name: cells for name in parts if (cells := _scan(archive, name, limits))}
        return {sheet: found[part] for sheet, part in _sheet_parts(archive) if part in found} if found else {}


def _too_large(limits: Limits) -> Held:
    return limits.exceeded("unpacked_size", f"the workbook's size in memory, which counts {_SHARE} times,")


def _scan(archive: zipfile.ZipFile, name: str, limits: Limits) -> list[Cell]:
    """Reading a part to its end also proves that it is no larger than it claims."""
    width, height, rest = 26, 0, b""
    uncalculated: list[Cell] = []
    with archive.open(name) as part:
        while block := part.read(2**22):
            data, _, rest = (rest[-(2**16) :] + block).rpartition(b"</c>")
            data += b"</c>"
            width = max([width, *map(_column_number, set(re.findall(rb'<c r="([A-Z]{2,3})', data)))])
            height = max(height, _cell_before(data, len(data))[0] + 1)
            for formula in _WITHOUT_RESULT.finditer(data):
                if b't="str"' not in data[data.rfind(b"<c ", 0, formula.start()) : formula.start()]:
                    uncalculated.append(_cell_before(data, formula.start()))
    if width * height * _CELL_BYTES * _SHARE > limits.unpacked_size:
        raise _too_large(limits)
    return uncalculated


def _cell_before(data: bytes, end: int) -> Cell:
    found = re.compile(rb'<c r="([A-Z]+)([0-9]{1,9})').match(data, max(data.rfind(b"<c ", 0, end), 0))
    return (int(found[2]) - 1, _column_number(found[1]) - 1) if found else (-1, -1)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _sheet_parts(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    def tags(part: str, tag: str) -> Iterator[dict[str, str]]:
        for found in re.findall(rf"<{tag} [^>]*", archive.read(part).decode(errors="replace")):
            yield {key: html.unescape(value) for key, value in re.findall(r'(\w+)="([^"]*)"', found)}

    targets = {each.get("Id"): each.get("Target", "") for each in tags("xl/_rels/workbook.xml.rels", "Relationship")}
    for sheet in tags("xl/workbook.xml", "sheet"):
        yield sheet.get("name", ""), PurePosixPath(targets.get(sheet.get("id"), "")).name
