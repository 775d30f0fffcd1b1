"""What the writer and the reader of the sheet agree on."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from etl_assets.core.errors import PipelineError, in_newer_format
from etl_assets.core.names import LINE, PART
from etl_assets.pipeline.declaration import Pipeline

FORMAT = 1
PROBLEMS, DROP = "_problems", "_drop"
RECORDS_TAB, HELP_TAB = "Rejects", "How to fix"
STAMP_LABEL = "Sheet code"
EMPTY = "(empty)"
"""Typed where a blank cell would be taken for one that was overlooked, or left as it was."""

_TOO_LONG = "(Too long to show. It stays as it is unless you type something else here.)"
_LONGEST_CELL = 32_767
_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) != "\n"}
_CONTROLS = {picture: code for code, picture in _PICTURES.items()}


class Stamp(NamedTuple):
    """Tells what a sheet was made for, in fingerprints. It stands in a cell, which every spreadsheet keeps."""

    pipeline: str
    batch: str
    selection: str
    delivery: str

    def __str__(self) -> str:
        return "/".join((f"v{FORMAT}", *self))

    @classmethod
    def from_code(cls, code: str) -> "Stamp | None":
        """None if it is no code. Raises PipelineError for that of a later format."""
        version, *fields = code.split("/")
        if re.fullmatch("v[0-9]{1,9}", version) and (found := int(version[1:])) > FORMAT:
            raise PipelineError(f"The sheet cannot be read: {in_newer_format(found, FORMAT)}.")
        return cls(*fields) if len(fields) == len(cls._fields) else None


def header_for(pipeline: Pipeline, columns: Iterable[str]) -> list[str]:
    return [LINE, *[PART] * pipeline.extract.has_parts, PROBLEMS, DROP, *columns]


def shown(text: str | None) -> str:
    """The text in a form that a spreadsheet saves unchanged, so that a cell which differs from it was edited."""
    visible = re.sub("[\ufffe\uffff]", "\ufffd", (text or "").replace("\r\n", "\n").translate(_PICTURES))
    return visible if len(visible.encode("utf-16-le")) // 2 <= _LONGEST_CELL else _TOO_LONG


def meant(cell: str) -> str:
    """The text of a cell, with the control characters that `shown` had made visible."""
    return cell.translate(_CONTROLS)
