"""The built-in layers."""

import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, cast

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.model import listed
from etl_assets.core.names import ARCHIVES, natural_key
from etl_assets.formats.layers import DAMAGED, Layer, Members, Packed, Unsupported
from etl_assets.formats.parts import Selector, matching, selected

_MOST_MEMBERS = 10_000


class Gzip(Layer):
    """Unpacks gzip. It is known by its content, whatever the file's name."""

    suffixes = (".gz",)
    damage = (EOFError, zlib.error, gzip.BadGzipFile)

    def wraps(self, packed: Packed) -> bool:
        return packed.start.startswith(b"\x1f\x8b")

    @contextmanager
    def unpack(self, packed: Packed) -> Iterator[tuple[IO[bytes], str]]:
        with gzip.GzipFile(fileobj=packed.stream, mode="rb") as stream:
            yield cast(IO[bytes], stream), ""


class Zip(Layer):
    """Unpacks a zip archive.

    A workbook is a zip too, so the file must also be named as an archive. Hidden files and the folder `__MACOSX` are
    ignored.
    """

    suffixes = (".zip",)
    names_content = True
    damage = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

    members: Selector | None = None
    """The file to read from the zip. With a glob or a list, all files that match are [parts of one batch](parts.md).
    Without it, the zip must hold just one file."""

    @property
    def declared(self) -> bool:
        return self.members is not None

    def wraps(self, packed: Packed) -> bool:
        return packed.name.endswith(self.suffixes + Gzip.suffixes) and packed.start.startswith(b"PK")

    @contextmanager
    def unpack(self, packed: Packed) -> Iterator[tuple[IO[bytes], str] | Members]:
        with packed.on_disk() as file, ExitStack() as stack:
            with _refusing():
                archive = stack.enter_context(zipfile.ZipFile(file))
            files = _files(archive)
            names = sorted(files, key=natural_key)
            selector = None if packed.member or self._only_wraps(names) else self.members
            chosen = [_only(names, packed)] if selector is None else selected(selector, names, "members", "file")
            if sum(files[name].file_size for name in chosen) > packed.limits.unpacked_size:
                raise packed.limits.exceeded("unpacked_size", "the archive's content")

            def opened(name: str) -> IO[bytes]:
                with _refusing():
                    return archive.open(files[name])

            first = stack.enter_context(opened(chosen[0]))  # A password shows here, while `prepare` can still try.
            left_out = set(names).difference(chosen)
            checksums = {name: files[name].CRC for name in names if name in left_out}
            yield (first, chosen[0]) if selector is None else Members(chosen, checksums, opened)

    def _only_wraps(self, names: list[str]) -> bool:
        """Whether all that it holds is another archive, in which `members` are to be found."""
        is_packed = len(names) == 1 and names[0].lower().endswith(ARCHIVES)
        return is_packed and not any(matching(pattern, names) for pattern in listed(self.members or ()))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, NotImplementedError):
        cure = 'Have it sent as a plain zip, or open it with "prepare".'
        raise Unsupported(
            f"the archive has a password or a rare compression. {cure}", for_sender=notices.PASSWORD
        ) from None
    except (ValueError, OSError):
        raise Held(DAMAGED, for_sender=notices.DAMAGED) from None


def _files(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """By name, without folders and hidden files."""
    files: dict[str, zipfile.ZipInfo] = {}
    for each in archive.infolist():
        is_hidden = re.search(r"(?:^|/)(?:__MACOSX/|\.[^/]*$)|/$", each.filename)
        if not is_hidden and files.setdefault(each.filename, each) is not each:
            raise Held(
                f'the archive holds two files named "{each.filename}". Have it sent with one.',
                for_sender=notices.Notice(
                    f"The archive has two files named {notices.quoted(each.filename)}.", "Send it with one."
                ),
            )
    if not files:
        raise Held("the archive is empty. Have it sent again.", for_sender=notices.EMPTY)
    if len(files) > _MOST_MEMBERS:
        raise Held(
            f"the archive holds more than {_MOST_MEMBERS:,} files. Have them sent in several archives.",
            for_sender=notices.Notice(f"The archive has more than {_MOST_MEMBERS:,} files.", "Send several archives."),
        )
    return files


def _only(names: list[str], packed: Packed) -> str:
    """Picking among several files would leave records unaccounted for."""
    if len(names) == 1:
        return names[0]
    cure = "Have them put in the outer archive." if packed.member else 'Name those to read in "members" under extract.'
    raise Held(
        f"the archive holds {len(names)} files ({', '.join(names[:5])}), not one. {cure}",
        for_sender=notices.several_parts("file", names),
    )
