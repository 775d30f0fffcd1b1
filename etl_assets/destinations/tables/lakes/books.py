"""What is kept beside a lake table: its entries and segments, in the folder `_etl` among its files.

A lake has no transaction over two tables. So these files are written first, under a mark that no other change has, and
the table's own commit then names that mark. Compaction, vacuuming and the expiry of snapshots leave both alone.
"""

import json
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from uuid import UUID

import pyarrow.fs

from etl_assets.destinations.tables.entry import FORMAT, Entry, check_format
from etl_assets.destinations.tables.segment import Segment

_RANDOM_BITS = 36


def mark_after(mark: int) -> int:
    """A mark counts the table's changes, and ends in random bits. Of all changes with one count, one can commit."""
    return (_count(mark) + 1) << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS)


def _count(mark: int) -> int:
    return mark >> _RANDOM_BITS


def token_of(mark: int) -> str:
    """It is in the name of each data file that the change writes."""
    return str(UUID(int=mark))


@dataclass
class Books:
    entries: dict[tuple[str, str], Entry] = field(default_factory=dict)
    segments: dict[Segment, str] = field(default_factory=dict)
    """With the name of each one's file."""

    def copy(self) -> "Books":
        return Books(dict(self.entries), dict(self.segments))

    def stored(self) -> bytes:
        entries = [entry.stored() for entry in self.entries.values()]
        segments = {name: vars(segment) for segment, name in self.segments.items()}
        return json.dumps({"format": FORMAT, "entries": entries, "segments": segments}).encode()

    @classmethod
    def from_stored(cls, content: bytes) -> Self:
        stored = json.loads(content)
        check_format(stored["format"])
        entries = map(Entry.from_stored, stored["entries"])
        return cls(
            {(entry.receipt.pipeline, entry.receipt.batch): entry for entry in entries},
            {Segment(**fields): name for name, fields in stored["segments"].items()},
        )


class Shelf:
    """The folder `_etl`. The name of each file in it starts with the mark of the change that wrote it."""

    def __init__(self, files: pyarrow.fs.FileSystem, table: str) -> None:
        self._files, self._table, self._folder = files, table, f"{table}/_etl"

    def read(self, name: str) -> bytes:
        with self._files.open_input_stream(f"{self._folder}/{name}", compression=None) as file:
            return bytes(file.read())

    def _write(self, name: str, content: bytes) -> None:
        with self._files.open_output_stream(f"{self._folder}/{name}", compression=None) as file:
            file.write(content)

    def books(self, mark: int) -> Books:
        return Books.from_stored(self.read(f"{mark}.json"))

    def begin(self, mark: int, after: int) -> None:
        """Note that data files are about to be written, so that they can be found if the run is killed."""
        if isinstance(self._files, pyarrow.fs.LocalFileSystem):
            self._files.create_dir(self._folder)
        self._remove(f"{self._folder}/{after}.begun")
        self._write(f"{mark}.begun", b"")

    def write(self, mark: int, books: Books, new_segments: dict[str, Path]) -> None:
        for name, staged in new_segments.items():
            self._write(name, staged.read_bytes())
        self._write(f"{mark}.json", books.stored())

    def tidy(self, mark: int, books: Books, live: Collection[str]) -> None:
        """After the commit of `mark`, remove what earlier and rival changes left. None of those can commit now."""
        kept = {f"{mark}.json", *books.segments.values()}
        self._remove(f"{self._folder}/{mark}.begun")
        for name, other in self._listed():
            if _count(other) <= _count(mark) and name not in kept:
                if name.endswith(".begun") and not any(token_of(other) in path for path in live):
                    self._remove_data(other)
                self._remove(f"{self._folder}/{name}")

    def abandon(self, mark: int) -> None:
        """Remove all that a change wrote which will never be committed."""
        self._remove_data(mark)
        for name, other in self._listed():
            if other == mark:
                self._remove(f"{self._folder}/{name}")

    def _listed(self) -> list[tuple[str, int]]:
        found = self._files.get_file_info(pyarrow.fs.FileSelector(self._folder, allow_not_found=True))
        starts = {info.base_name: info.base_name.partition(".")[0] for info in found}
        return [(name, int(start)) for name, start in starts.items() if start.isdecimal()]

    def _remove_data(self, mark: int) -> None:
        for info in self._files.get_file_info(pyarrow.fs.FileSelector(self._table, True, recursive=True)):
            if token_of(mark) in info.base_name:
                self._remove(info.path)

    def _remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._files.delete_file(path)
