"""Opens a delivery: tells its format, and looks through the archive around it."""

import codecs
import gzip
import hashlib
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from etl_assets.core.errors import Held
from etl_assets.core.names import ARCHIVES
from etl_assets.formats.contract import Format, Reading

_SUFFIXES: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xls": "csv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".parquet": "parquet",
}
_SAVE_AS = "Have it saved as .xlsx or CSV."
_SIGNS: dict[bytes, tuple[tuple[Format, ...], str]] = {
    rb"PK\x03\x04": (("xlsx",), 'a workbook or a zip archive. Name it .xlsx or .zip, or set "format: xlsx".'),
    rb"PAR1[\x00-\x08\x15-\x1f]": (("parquet",), 'Parquet. Name it .parquet, or set "format: parquet".'),
    rb"\xd0\xcf\x11\xe0|\x09[\x00\x02\x04\x08][\x04\x06\x08\x10]\x00": (
        (),
        f"an old .xls workbook, or one with a password. {_SAVE_AS}",
    ),
    rb"%PDF-": ((), "a PDF document. Ask the sender for the data."),
    rb"(?i)\s*<(?:!doctype|html|head|meta|style|\?xml|table)|mime-version: 1": ((), f"a web page or XML. {_SAVE_AS}"),
    rb'\s*\[\s*\{\s*"': (("json",), 'a JSON list. Name it .json, or set "format: json".'),
    rb'\s*\{\s*"[^"\n]*"\s*:': (("json", "jsonl"), 'JSON. Name it .json or .jsonl, or set "format".'),
}
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile)
DAMAGED = "the archive is cut off or damaged. Have it sent again."
EMPTY = "the file is empty. Have it sent again."


@dataclass
class Content:
    """A delivery's unpacked bytes, and how to read them."""

    format: Format
    reading: Reading
    chunk_bytes: int
    _stream: IO[bytes]
    _file: IO[bytes]
    _path: Path
    scratch: Path | None
    unpacked_hash: str = ""
    """Of a packed delivery, once its bytes have been read to their end."""

    @property
    def done(self) -> float:
        return self._file.tell() / self._path.stat().st_size if self.format not in ("xlsx", "parquet") else 0.0

    def blocks(self) -> Iterator[bytes]:
        """The bytes from their start."""
        self._stream.seek(0)
        packed, digest = self._stream is not self._file, hashlib.sha256()
        # A block that ends with its line need not be cut and joined again.
        while block := self._stream.read(self.chunk_bytes) + self._stream.readline(self.chunk_bytes // 64):
            if packed and self._stream.tell() > self.reading.limits.unpacked_size:
                raise self.reading.limits.exceeded("unpacked_size", "the archive's content")
            digest.update(block if packed else b"")
            yield block
        self.unpacked_hash = digest.hexdigest() if packed else ""

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The bytes as a file, for a format that is not read from start to end."""
        if self._stream is self._file:
            yield self._path
            return
        with tempfile.NamedTemporaryFile(dir=self.scratch) as unpacked:
            unpacked.writelines(self.blocks())
            unpacked.flush()
            yield Path(unpacked.name)


@contextmanager
def opened(path: Path, name: str, reading: Reading, scratch: Path | None, chunk_bytes: int) -> Iterator[Content]:
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        if not _start(file):
            raise Held(EMPTY)
        try:
            stream, inner = _unpacked(file, name.lower(), reading, stack)
            format = reading.format or _format_of(inner, _start(stream))
            _check_signs(_start(stream), format)
            yield Content(format, reading, chunk_bytes, stream, file, path, scratch)
        except _DAMAGE:
            raise Held(DAMAGED) from None


def _start(stream: IO[bytes]) -> bytes:
    start = stream.read(512)
    stream.seek(0)
    return start


def _unpacked(file: IO[bytes], name: str, reading: Reading, stack: ExitStack) -> tuple[IO[bytes], str]:
    inner = name.rpartition(".")[0] if name.endswith(ARCHIVES) else name
    start = _start(file)
    if start.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file))), inner
    if not name.endswith(ARCHIVES):
        return file, name
    if not start.startswith(b"PK"):
        raise Held("the file is named as an archive, but is cut off or is none. Check its suffix.")
    try:
        archive = stack.enter_context(zipfile.ZipFile(file))
        member = _member(archive, reading)
        stream = stack.enter_context(archive.open(member))
    except (RuntimeError, NotImplementedError):
        raise Held("the archive has a password or a rare compression. Have it sent as a plain zip.") from None
    except (ValueError, OSError):
        raise Held(DAMAGED) from None
    return stream, member.filename.lower() if _suffix(member.filename) in _SUFFIXES else inner


def _member(archive: zipfile.ZipFile, reading: Reading) -> zipfile.ZipInfo:
    """The archive's one file. Picking among several would leave records unaccounted for."""
    members = [each for each in archive.infolist() if not re.search(r"(?:^|/)(?:__MACOSX/|\.[^/]*$)|/$", each.filename)]
    if not members:
        raise Held("the archive is empty. Have it sent again.")
    if len(members) > 1:
        names = ", ".join(member.filename for member in members[:5])
        raise Held(f"the archive holds {len(members)} files ({names}), not one. Unpack it into the source folder.")
    if members[0].file_size > reading.limits.unpacked_size:
        raise reading.limits.exceeded("unpacked_size", "the archive's content")
    return members[0]


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _format_of(name: str, start: bytes) -> Format:
    """Many programs put .xls on whatever Excel will open, which is most often delimited text."""
    if _suffix(name) == ".xls" and start.startswith(b"PK\x03\x04"):
        return "xlsx"
    if _suffix(name) in (".xlsb", ".ods"):
        raise Held(f"a {_suffix(name)} workbook is not a format that can be read. {_SAVE_AS}")
    if _suffix(name) not in _SUFFIXES:
        raise Held('the name does not tell the format. Set "format" under extract: csv, json, jsonl, xlsx or parquet.')
    return _SUFFIXES[_suffix(name)]


def _check_signs(start: bytes, format: Format) -> None:
    if not start:
        raise Held(EMPTY)
    for sign, (formats, what) in _SIGNS.items():
        if format not in formats and re.match(sign, start.removeprefix(codecs.BOM_UTF8)):
            raise Held(f"the content's format is not {format}: it is {what}")
