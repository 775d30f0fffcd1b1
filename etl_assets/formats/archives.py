"""The built-in layers."""

import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, cast

from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.formats.layers import DAMAGED, Layer, Packed, Unsupported


class Gzip(Layer):
    """Known by its content, whatever the file's name."""

    suffixes = (".gz",)
    damage = (EOFError, zlib.error, gzip.BadGzipFile)

    def wraps(self, packed: Packed) -> bool:
        return packed.start.startswith(b"\x1f\x8b")

    @contextmanager
    def unpack(self, packed: Packed) -> Iterator[tuple[IO[bytes], str]]:
        with gzip.GzipFile(fileobj=packed.stream, mode="rb") as stream:
            yield cast(IO[bytes], stream), ""


class Zip(Layer):
    """A workbook is a zip too, so the file must also be named as an archive."""

    suffixes = (".zip",)
    names_content = True
    damage = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

    def wraps(self, packed: Packed) -> bool:
        return packed.name.endswith(self.suffixes + Gzip.suffixes) and packed.start.startswith(b"PK")

    @contextmanager
    def unpack(self, packed: Packed) -> Iterator[tuple[IO[bytes], str]]:
        with packed.on_disk() as file, ExitStack() as stack:
            try:
                archive = stack.enter_context(zipfile.ZipFile(file))
                member = _member(archive, packed.limits)
                stream = stack.enter_context(archive.open(member))
            except (RuntimeError, NotImplementedError):
                cure = 'Have it sent as a plain zip, or open it with "prepare".'
                raise Unsupported(f"the archive has a password or a rare compression. {cure}") from None
            except (ValueError, OSError):
                raise Held(DAMAGED) from None
            yield stream, member.filename


def _member(archive: zipfile.ZipFile, limits: Limits) -> zipfile.ZipInfo:
    """The archive's one file. Picking among several would leave records unaccounted for."""
    members = [each for each in archive.infolist() if not re.search(r"(?:^|/)(?:__MACOSX/|\.[^/]*$)|/$", each.filename)]
    if not members:
        raise Held("the archive is empty. Have it sent again.")
    if len(members) > 1:
        names = ", ".join(member.filename for member in members[:5])
        raise Held(f"the archive holds {len(members)} files ({names}), not one. Unpack it into the source folder.")
    if members[0].file_size > limits.unpacked_size:
        raise limits.exceeded("unpacked_size", "the archive's content")
    return members[0]
