"""The one way into every format."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import Any, cast

from etl_assets.core import notices
from etl_assets.core.errors import EtlError, Held
from etl_assets.core.names import PART
from etl_assets.formats.carried import FILE, values_in_name, with_carried
from etl_assets.formats.content import Content, Table
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.control import in_position, without_control_rows
from etl_assets.formats.delivered import Delivered, open_delivery
from etl_assets.formats.footers import without_footer
from etl_assets.formats.kinds import Fixed, GridFormat
from etl_assets.formats.parts import can_match_several, in_part, part_name
from etl_assets.formats.reading import Reading
from etl_assets.formats.unnamed_totals import noting_totals

CHUNK_BYTES = 6 * 2**20
_START_BYTES = 2**16

Constants = Mapping[str, str | None]
"""What `from` can take that is the same for each record."""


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
    info.unnamed_totals.clear()
    constants, hashes = values_in_name(name, reading.file_name), {}
    with open_delivery(path, name, reading, reading.layers, scratch, root) as delivered:
        for member in delivered.chosen:
            with in_part(member), delivered.unpacked(member) as inner:
                content = delivered.content(inner, chunk_bytes)
                for chunk in _of_content(content, member, reading, layout, constants, info):
                    info.done = max(info.done, content.done)
                    yield chunk
                hashes[member], info.last_line_end = content.unpacked_hash, content.last_line_end
        if info.left_out is not None:
            info.left_out += [member for member in delivered.left_out if _fits(delivered, member, layout.in_records)]
    converted = any(layer.converts and layer.declared for layer in reading.layers)
    info.done = 1.0
    info.content = content_hash(path, name, reading, scratch, root) if converted else delivered.hash_of(hashes)


def _of_content(
    content: Content[Any], member: str, reading: Reading, layout: Layout, constants: Constants, info: FileInfo
) -> Iterator[Chunk]:
    """The records of a whole file, or of one member of an archive."""
    own, of_sheets = layout.in_records, FileInfo(left_out=None if info.left_out is None else [])
    info.numbering, info.quick = content.reading.numbering, content.reading.quick
    by_position = any(column.at for column in (*own.columns.values(), *reading.control_columns.values()))
    if by_position and not isinstance(content.reading, Fixed | GridFormat):
        raise Held(f'the format {content.format} has no positions, so no column can have "at".')
    for sheet, table in content.reading.tables(content, own, of_sheets):
        if not reading.has_parts:
            yield from _of_table(table, reading, layout, constants, info)
            continue
        # A part is named by the keys that can match several. A file that has no use for those is its own part.
        name = part_name(member if can_match_several(dict(reading).get("members")) else "", sheet)
        name = name or member or PurePosixPath(constants[FILE] or "").name
        part, records = FileInfo(numbering=content.reading.numbering), 0
        with in_part(sheet):
            for chunk in _of_table(table, reading, layout, {**constants, PART: name}, part):
                records += chunk.rows.height
                yield chunk.in_part(name)
            if records and _lacks_the_columns(part, own):
                raise Held(
                    'no record has the declared columns. Narrow "members", so that it leaves this file out.',
                    for_sender=notices.Notice(
                        f"No record has {notices.joined(list(map(notices.header_of, part.absent)))}.",
                        "Leave that file out, or send it with the names that we look for.",
                    ),
                )
        info.add_part(name, part if records else replace(part, absent=[]))
    if info.left_out is not None:
        info.left_out += [part_name(member, sheet) for sheet in of_sheets.left_out or ()]


def _of_table(table: Table, reading: Reading, layout: Layout, constants: Constants, info: FileInfo) -> Iterator[Chunk]:
    def records(info: FileInfo) -> Iterator[Chunk]:
        return without_control_rows(table, reading.control, layout.in_records, info)

    chunks = without_footer(records, reading.skip_footer, layout.in_records, info)
    chunks = noting_totals(chunks, records, layout.in_records, info)
    return with_carried(in_position(chunks, reading.control), layout, constants, reading)


def _lacks_the_columns(info: FileInfo, layout: Layout) -> bool:
    """Whether no JSON or XML record has a required column. A key that only some files have is just drift."""
    return 0 < len(info.absent) == sum(not column.optional for column in layout.columns.values())


def _fits(delivered: Delivered, member: str, layout: Layout) -> bool:
    """Whether a member that is not read has the columns. Whatever is wrong with it holds nothing."""
    with suppress(EtlError), delivered.unpacked(member) as inner:
        content, info = delivered.content(inner, _START_BYTES), FileInfo()
        next(content.reading.read(content, layout, info))
        return not _lacks_the_columns(info, layout)
    return False


def content_hash(path: Path, name: str, reading: Reading, scratch: Path | None, root: Path) -> str:
    """The hash of what the sender packed, or "" if the file is not packed or cannot be unpacked.

    It is taken before `prepare`, which may drop the very bytes in which two deliveries differ.
    """
    layers, hashes = [layer for layer in reading.layers if not layer.converts], {}
    with suppress(Held), open_delivery(path, name, reading, layers, scratch, root) as delivered:
        for member in delivered.chosen:
            with delivered.unpacked(member) as inner:
                stream = cast(BufferedIOBase, inner.stream)
                hashes[member] = hashlib.file_digest(stream, "sha256").hexdigest() if inner.depth else ""
        return delivered.hash_of(hashes)
    return ""


@contextmanager
def opened(
    path: Path, name: str, reading: Reading, scratch: Path | None, chunk_bytes: int, root: Path = Path()
) -> Iterator[Content[Any]]:
    """Look through a delivery's layers, and tell its format. Of several members, this is the first."""
    with (
        open_delivery(path, name, reading, reading.layers, scratch, root) as delivered,
        delivered.unpacked(delivered.chosen[0]) as inner,
    ):
        yield delivered.content(inner, chunk_bytes)
