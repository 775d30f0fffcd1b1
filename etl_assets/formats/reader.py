"""The one way into every format."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from etl_assets.core.errors import Held
from etl_assets.formats.carried import values_in_name, with_carried
from etl_assets.formats.content import EMPTY, Content, Format, Signs, shown_sign
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.control import without_control_rows
from etl_assets.formats.footers import without_footer
from etl_assets.formats.kinds import Fixed, GridFormat
from etl_assets.formats.layers import Layer, Packed, unpacked
from etl_assets.formats.reading import FORMATS, Reading

CHUNK_BYTES = 6 * 2**20
_SAVE_AS = "Have it saved as .xlsx or CSV."
_UNREADABLE: Signs = (
    (rb"%PDF-", "a PDF document. Ask the sender for the data."),
    (rb"(?i)\s*<html|mime-version: 1", f"a web page. {_SAVE_AS}"),
)


def read(
    path: Path,
    name: str,
    reading: Reading,
    layout: Layout,
    info: FileInfo,
    scratch: Path | None = None,
    chunk_bytes: int = CHUNK_BYTES,
    root: Path = Path(),
) -> Iterator[Chunk]:
    """The records of the file at `path`, which was sent as `name`. Raises `Held` if its content is at fault."""
    info.skipped.clear()
    info.skipped_counts.clear()
    in_name, own = values_in_name(name, reading.file_name), layout.in_records
    with opened(path, name, reading, scratch, chunk_bytes, root) as content:
        by_position = any(column.at for column in (*own.columns.values(), *reading.control_columns.values()))
        if by_position and not isinstance(content.reading, Fixed | GridFormat):
            raise Held(f'the format {content.format} has no positions, so no column can have "at".')

        def records(info: FileInfo) -> Iterator[Chunk]:
            return without_control_rows(content.reading.read(content, own, info), reading.control, own.spelling, info)

        chunks = without_footer(records, reading.skip_footer, own, info)
        for chunk in with_carried(chunks, layout, in_name, reading):
            info.done = max(info.done, content.done)
            yield chunk
    converted = any(layer.converts and layer.declared for layer in reading.layers)
    info.done, info.last_line_end = 1.0, content.last_line_end
    info.content = content_hash(path, name, reading, scratch, root) if converted else content.unpacked_hash


def content_hash(path: Path, name: str, reading: Reading, scratch: Path | None, root: Path) -> str:
    """The hash of what the sender packed, or "" if the file is not packed or cannot be unpacked.

    It is taken before `prepare`, which may drop the very bytes in which two deliveries differ.
    """
    layers = [layer for layer in reading.layers if not layer.converts]
    with suppress(Held), _unpacked(path, name, reading, layers, scratch, root) as (_, inner):
        if inner.depth:
            return hashlib.file_digest(cast(BufferedIOBase, inner.stream), "sha256").hexdigest()
    return ""


@contextmanager
def opened(
    path: Path, name: str, reading: Reading, scratch: Path | None, chunk_bytes: int, root: Path = Path()
) -> Iterator[Content[Any]]:
    """Look through a delivery's layers, and tell its format."""
    formats = _formats(reading)
    with _unpacked(path, name, reading, reading.layers, scratch, root) as (file, inner):
        if not (start := inner.start):
            raise Held(EMPTY)
        kind = FORMATS[reading.format] if reading.format else _format_of(inner.name, start, formats)
        format = reading.format or FORMATS.name_of(kind) or ""
        others = tuple(sign for other in formats for sign in other.signs) + _UNREADABLE
        if not shown_sign(kind.signs, start) and (what := shown_sign(others, start)):
            raise Held(f"the content's format is not {format}: it is {what}")
        yield Content(format, reading.settings(kind), chunk_bytes, inner.stream, file, path, inner.scratch)


@contextmanager
def _unpacked(
    path: Path, name: str, reading: Reading, layers: list[Layer], scratch: Path | None, root: Path
) -> Iterator[tuple[IO[bytes], Packed]]:
    """The open file, and what is inside these layers."""
    suffixes = [suffix for kind in _formats(reading) for suffix in kind.suffixes]
    delivery = hashlib.sha256(bytes(path)).hexdigest()[:16]
    with path.open("rb") as file:
        packed = Packed(file, name.lower(), reading.limits, scratch, root, delivery)
        with unpacked(packed, layers, suffixes) as inner:
            yield file, inner


def _formats(reading: Reading) -> list[type[Format]]:
    """A file that a user names on the command line need not match the source."""
    return [*FORMATS.classes(plug_ins=False), *(kind for kind in reading.kinds if issubclass(kind, Format))]


def _format_of(name: str, start: bytes, formats: list[type[Format]]) -> type[Format]:
    suffix = PurePosixPath(name).suffix
    if named := [kind for kind in formats if suffix in kind.suffixes]:
        return next((kind for kind in named if shown_sign(kind.signs, start)), named[0])
    if suffix == ".xlsb":
        raise Held(f"a {suffix} workbook is not a format that can be read. {_SAVE_AS}")
    *most, last = FORMATS.names()
    raise Held(f'the name does not tell the format. Set "format" under extract: {", ".join(most)} or {last}.')
