"""The one way into every format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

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
    (
        rb"\xd0\xcf\x11\xe0|\x09[\x00\x02\x04\x08][\x04\x06\x08\x10]\x00",
        f"an old .xls workbook, or one with a password. {_SAVE_AS}",
    ),
    (rb"%PDF-", "a PDF document. Ask the sender for the data."),
    (rb"(?i)\s*<(?:!doctype|html|head|meta|style|\?xml|table)|mime-version: 1", f"a web page or XML. {_SAVE_AS}"),
)


def read(
    path: Path,
    name: str,
    reading: Reading,
    layout: Layout,
    info: FileInfo,
    scratch: Path | None = None,
    chunk_bytes: int = CHUNK_BYTES,
) -> Iterator[Chunk]:
    """The records of the file at `path`, which was sent as `name`. Raises `Held` if its content is at fault."""
    info.skipped.clear()
    info.skipped_counts.clear()
    in_name, own = values_in_name(name, reading.file_name), layout.in_records
    with opened(path, name, reading, scratch, chunk_bytes) as content:
        by_position = any(column.at for column in (*own.columns.values(), *reading.control_columns.values()))
        if by_position and not isinstance(content.reading, Fixed | GridFormat):
            raise Held(f'the format {content.format} has no positions, so no column can have "at".')

        def records(info: FileInfo) -> Iterator[Chunk]:
            return without_control_rows(content.reading.read(content, own, info), reading.control, own.spelling, info)

        chunks = without_footer(records, reading.skip_footer, own, info)
        for chunk in with_carried(chunks, layout, in_name, reading):
            info.done = max(info.done, content.done)
            yield chunk
    info.done, info.content = 1.0, content.unpacked_hash


@contextmanager
def opened(path: Path, name: str, reading: Reading, scratch: Path | None, chunk_bytes: int) -> Iterator[Content[Any]]:
    """Look through a delivery's layers, and tell its format."""
    layers = [reading.settings(kind) for kind in reading.kinds if issubclass(kind, Layer)]
    # A file that a user names on the command line need not match the source.
    formats = [*FORMATS.classes(plug_ins=False), *(kind for kind in reading.kinds if issubclass(kind, Format))]
    suffixes = [suffix for kind in formats for suffix in kind.suffixes]
    with (
        path.open("rb") as file,
        unpacked(Packed(file, name.lower(), reading.limits, scratch), layers, suffixes) as inner,
    ):
        if not (start := inner.start):
            raise Held(EMPTY)
        kind = FORMATS[reading.format] if reading.format else _format_of(inner.name, start, formats)
        format = reading.format or FORMATS.name_of(kind) or ""
        others = tuple(sign for other in formats for sign in other.signs) + _UNREADABLE
        if not shown_sign(kind.signs, start) and (what := shown_sign(others, start)):
            raise Held(f"the content's format is not {format}: it is {what}")
        yield Content(format, reading.settings(kind), chunk_bytes, inner.stream, file, path, scratch)


def _format_of(name: str, start: bytes, formats: list[type[Format]]) -> type[Format]:
    suffix = PurePosixPath(name).suffix
    if named := [kind for kind in formats if suffix in kind.suffixes]:
        return next((kind for kind in named if shown_sign(kind.signs, start)), named[0])
    if suffix in (".xlsb", ".ods"):
        raise Held(f"a {suffix} workbook is not a format that can be read. {_SAVE_AS}")
    *most, last = FORMATS.names()
    raise Held(f'the name does not tell the format. Set "format" under extract: {", ".join(most)} or {last}.')
