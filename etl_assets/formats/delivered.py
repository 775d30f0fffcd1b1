"""Opens a delivery: takes off its layers, and tells the format of the file, or of each chosen member, inside."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.formats.content import EMPTY, Content, Format, Signs, shown_sign
from etl_assets.formats.layers import Allowance, Layer, Packed, unpacked
from etl_assets.formats.reading import FORMATS, Reading

_SAVE_AS = "Have it saved as .xlsx or CSV."
_UNREADABLE: Signs = (
    (rb"%PDF-", "a PDF document. Ask the sender for the data."),
    (rb"(?i)\s*<html|mime-version: 1", f"a web page. {_SAVE_AS}"),
)


@dataclass
class Delivered:
    """An opened delivery: the members of an archive, or else one file, whose name here is empty."""

    _path: Path
    _file: IO[bytes]
    _reading: Reading
    _layers: Sequence[Layer]
    _outer: Packed

    def __post_init__(self) -> None:
        members = self._outer.members
        self.chosen, self.left_out = (members.chosen, members.left_out) if members else ([""], {})
        self._allowance = Allowance(self._reading.limits)

    def unpacked(self, member: str) -> AbstractContextManager[Packed]:
        if not self._outer.members:
            return nullcontext(self._outer)
        self._allowance = self._allowance.for_next_member()
        outer = replace(self._outer, allowance=self._allowance)
        return unpacked(outer, self._layers, _suffixes(self._reading), member)

    def content(self, inner: Packed, chunk_bytes: int) -> Content[Any]:
        reading, formats = self._reading, _formats(self._reading)
        if not (start := inner.start):
            raise Held(EMPTY, for_sender=notices.EMPTY)
        kind = FORMATS[reading.format] if reading.format else _format_of(inner.name, start, formats)
        format = reading.format or FORMATS.name_of(kind) or ""
        others = tuple(sign for other in formats for sign in other.signs) + _UNREADABLE
        if not shown_sign(kind.signs, start) and (what := shown_sign(others, start)):
            expected = format if reading.format else "what the name says"
            raise Held(f"the content's format is not {expected}: it is {what}", for_sender=notices.other_kind(format))
        return Content(
            format,
            reading.settings(kind),
            chunk_bytes,
            inner.stream,
            self._file,
            self._path,
            inner.scratch,
            inner.allowance,
        )

    def hash_of(self, hashes: Mapping[str, str]) -> str:
        """The hash of all the content, from that of each chosen file. Names count where they can be a row's `_part`."""
        if not self.left_out and not (self._outer.members and self._reading.has_parts):
            return hashes[self.chosen[0]]
        return hashlib.sha256(json.dumps([hashes, self.left_out]).encode()).hexdigest()


@contextmanager
def open_delivery(
    path: Path, name: str, reading: Reading, layers: Sequence[Layer], scratch: Path | None, root: Path
) -> Iterator[Delivered]:
    delivery = hashlib.sha256(bytes(path)).hexdigest()[:16]
    with path.open("rb") as file:
        packed = Packed(file, name.lower(), Allowance(reading.limits), scratch, root, delivery)
        with unpacked(packed, layers, _suffixes(reading)) as outer:
            yield Delivered(path, file, reading, layers, outer)


def _suffixes(reading: Reading) -> list[str]:
    return [suffix for kind in _formats(reading) for suffix in kind.suffixes]


def _formats(reading: Reading) -> list[type[Format]]:
    """The formats that a file may have. One that a user names on the command line need not match the source."""
    return [*FORMATS.classes(plug_ins=False), *(kind for kind in reading.kinds if issubclass(kind, Format))]


def _format_of(name: str, start: bytes, formats: list[type[Format]]) -> type[Format]:
    suffix = PurePosixPath(name).suffix
    if named := [kind for kind in formats if suffix in kind.suffixes]:
        return next((kind for kind in named if shown_sign(kind.signs, start)), named[0])
    if suffix == ".xlsb":
        raise Held(f"a {suffix} workbook is not a format that can be read. {_SAVE_AS}", for_sender=notices.OTHER_KIND)
    *most, last = FORMATS.names()
    raise Held(
        f'the name does not tell the format. Set "format" under extract: {", ".join(most)} or {last}.',
        for_sender=notices.OTHER_KIND,
    )
