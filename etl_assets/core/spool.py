"""Buffers a stream of frames on disk, so that it can be read again without being held in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Self

import polars as pl

_IN_MEMORY = 8 * 2**20
_UNCOMPRESSED = 256 * 2**20


class Spool:
    """Frames in order. The first few stay in memory; the rest go to a private folder that ends with the spool."""

    def __init__(self, scratch: Path | None = None, in_memory: int = _IN_MEMORY, *, quick: bool = False) -> None:
        """`quick` is for a spool that will not be kept: it writes its first files uncompressed, which is faster."""
        self._scratch, self._in_memory, self._quick = scratch, in_memory, quick
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._parts: list[pl.DataFrame | Path] = []
        self.size = 0.0
        self.height = 0

    def append(self, frame: pl.DataFrame) -> None:
        self.height += frame.height
        self.size += frame.estimated_size()
        if self.size <= self._in_memory:
            self._parts.append(frame)
            return
        self._folder = self._folder or tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True)
        path = Path(self._folder.name, f"{len(self._parts)}.arrow")
        _write(frame, path, compressed=not self._quick or self.size > _UNCOMPRESSED)
        self._parts.append(path)

    def fill(self, frames: Iterable[pl.DataFrame]) -> Self:
        for frame in frames:
            self.append(frame)
        return self

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.frame, range(len(self._parts)))

    def frame(self, at: int) -> pl.DataFrame:
        part = self._parts[at]
        return part if isinstance(part, pl.DataFrame) else pl.read_ipc(part.read_bytes())

    def keep(self, folder: Path) -> None:
        """Move the frames to a new folder that outlasts the spool, and that `Spool.kept` opens."""
        folder.mkdir(parents=True)
        small = [part for part in self._parts if isinstance(part, pl.DataFrame)]
        # A file has a fixed cost to write and to read, and a long batch has a few problems in each of its chunks.
        self._parts[: len(small)] = [pl.concat(alike) for _, alike in groupby(small, lambda frame: frame.schema)]
        for at, part in enumerate(self._parts):
            path = folder / f"{at}.arrow"
            if isinstance(part, Path):
                self._parts[at] = part.rename(path)
            else:
                _write(part, path)

    @classmethod
    def kept(cls, folder: Path, height: int) -> Self:
        """Open the frames that `keep` left in `folder`."""
        spool = cls()
        spool.height = height
        spool._parts = [folder / f"{at}.arrow" for at, _ in enumerate(folder.iterdir())]
        return spool

    def scan(self) -> pl.LazyFrame:
        """All rows as one plan, which is valid while the spool lives."""
        return pl.concat(
            part.lazy() if isinstance(part, pl.DataFrame) else pl.scan_ipc(part, glob=False) for part in self._parts
        )


def _write(frame: pl.DataFrame, path: Path, *, compressed: bool = True) -> None:
    with path.open("wb") as file:
        if compressed:
            frame.write_ipc(file, compression="lz4")
        else:  # The older layout of text is the smaller one.
            frame.write_ipc(file, compat_level=pl.CompatLevel.oldest())
