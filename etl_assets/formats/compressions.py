"""The layers bzip2 and xz. Both are known by their content, whatever the file's name."""

import bz2
import io
import lzma
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, ClassVar

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.formats.layers import DAMAGED, Layer, Packed

_PIECE = 2**16
_Decompressor = bz2.BZ2Decompressor | lzma.LZMADecompressor


class _Compression(Layer):
    sign: ClassVar[bytes]

    @abstractmethod
    def decompressor(self) -> _Decompressor: ...

    def wraps(self, packed: Packed) -> bool:
        return bool(re.match(self.sign, packed.start))

    @contextmanager
    def unpack(self, packed: Packed) -> Iterator[tuple[IO[bytes], str]]:
        with io.BufferedReader(_Streams(packed.stream, self.decompressor)) as stream:
            yield stream, ""


class Bzip2(_Compression):
    """Unpacks bzip2. It is known by its content, whatever the file's name."""

    suffixes = (".bz2",)
    sign = rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"

    def decompressor(self) -> _Decompressor:
        return bz2.BZ2Decompressor()


class Xz(_Compression):
    """Unpacks xz. It is known by its content, whatever the file's name."""

    suffixes = (".xz",)
    sign = rb"\xfd7zXZ\0"

    def decompressor(self) -> _Decompressor:
        return lzma.LZMADecompressor(lzma.FORMAT_XZ)


class _Streams(io.RawIOBase):
    """All the compressed streams of a file. BZ2File and LZMAFile end in silence at a later one that is damaged."""

    def __init__(self, packed: IO[bytes], decompressor: Callable[[], _Decompressor]) -> None:
        self._packed, self._new = packed, decompressor
        self._current, self._position = decompressor(), 0

    def readinto(self, buffer: Any) -> int:
        while True:
            piece = b""
            if self._current.eof:
                piece = self._current.unused_data
                while not (piece := piece.lstrip(b"\0")):  # Padding.
                    if not (piece := self._packed.read(_PIECE)):
                        return 0
                self._current = self._new()
            elif self._current.needs_input and not (piece := self._packed.read(_PIECE)):
                raise Held(DAMAGED, for_sender=notices.DAMAGED)
            try:
                data = self._current.decompress(piece, len(buffer))
            except (OSError, lzma.LZMAError):
                raise Held(DAMAGED, for_sender=notices.DAMAGED) from None
            if data:
                buffer[: len(data)] = data
                self._position += len(data)
                return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        """Back to the start, which is all that is asked of a layer."""
        self._packed.seek(0)
        self._current, self._position = self._new(), 0
        return 0

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
