"""What a format is, and the bytes that it is given."""

import codecs
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, ClassVar, Generic, Self, TypeVar

from etl_assets.formats.common_keys import CommonKeys
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.layers import Allowance, spooled

EMPTY = "the file is empty. Have it sent again."

Signs = tuple[tuple[bytes, str], ...]
"""Regular expressions for a file's first bytes, each with the words that follow "it is" in a refusal."""
Table = Callable[[FileInfo], Iterator[Chunk]]
"""Reads a file's records, or a sheet's, from their start."""


class Format(CommonKeys, ABC):
    """A way to turn bytes into records. Its fields are its keys under `extract` and in an input."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """In lower case, with the dot. Of formats that share one, a file has that whose sign it shows, or the first."""
    signs: ClassVar[Signs] = ()
    """A file that shows the sign of another format, and none of these, is held."""
    numbering: ClassVar[str] = "line"
    """What the sender calls the place of a record: `line`, `row` or `record`."""
    quick: ClassVar[bool] = False
    """It is read at least as fast as a database takes rows, so a run may keep a database waiting for it."""

    @abstractmethod
    def read(self, content: "Content[Self]", layout: Layout, info: FileInfo) -> Iterator[Chunk]:
        """Yield at least one chunk, or raise `Held` if the content is at fault."""

    def tables(self, content: "Content[Self]", layout: Layout, info: FileInfo) -> Iterator[tuple[str, Table]]:
        """For a format with several tables in a file: each that is to be read, with its name if it is a part."""
        yield "", partial(self.read, content, layout)


def shown_sign(signs: Signs, start: bytes) -> str | None:
    """The words of the first sign that a file with this start shows."""
    return next((what for sign, what in signs if re.match(sign, start.removeprefix(codecs.BOM_UTF8))), None)


F = TypeVar("F", bound=Format, covariant=True)


@dataclass
class Content(Generic[F]):
    """A delivery's unpacked bytes, and how to read them."""

    format: str
    reading: F
    chunk_bytes: int
    _stream: IO[bytes]
    _file: IO[bytes]
    _path: Path
    scratch: Path | None
    allowance: Allowance
    unpacked_hash: str = ""
    """Of a packed delivery, once its bytes have been read to their end."""
    last_line_end: bool | None = None
    """Whether the text so far ends with a line end."""
    _streamed: bool = True

    @property
    def done(self) -> float:
        return self._file.tell() / self._path.stat().st_size if self._streamed else 0.0

    def blocks(self) -> Iterator[bytes]:
        """The bytes from their start. A block ends with a line, unless that line is very long."""
        self._stream.seek(0)
        packed, digest = self._stream is not self._file, hashlib.sha256()
        # A block that ends with its line need not be cut and joined again.
        while block := self._stream.read(self.chunk_bytes) + self._stream.readline(self.chunk_bytes // 64):
            digest.update(block if packed else b"")
            yield block
        self.unpacked_hash = digest.hexdigest() if packed else ""

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The bytes as a file, for a format that is not read from start to end."""
        self._streamed = False
        if self._stream is self._file:
            yield self._path
            return
        with spooled(self.blocks(), self.scratch) as unpacked:
            yield Path(unpacked.name)
