"""A user's own function as a layer."""

import shutil
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from etl_assets.core import notices
from etl_assets.core.errors import EtlError, Failed, Held
from etl_assets.core.references import Reference
from etl_assets.formats.layers import Layer, Packed


class Prepare(Layer):
    """Unwraps any other kind of file with [a function of your own](packed-and-encrypted.md#prepare).

    The function gets what is left when the other layers are off. What it writes may be packed again.
    """

    converts = True

    prepare: Reference | None = None
    """The function that turns a file into a known format. It is called with the path to read and the path to write. Set
    `format` too, unless the file's name tells what the function writes."""

    @property
    def declared(self) -> bool:
        return self.prepare is not None

    def wraps(self, packed: Packed) -> bool:
        return self.declared and self not in packed.layers and bool(packed.start)

    @contextmanager
    def unpack(self, packed: Packed) -> Iterator[tuple[IO[bytes], str]]:
        with packed.written_by(partial(self._write, packed)) as stream:
            yield stream, ""

    def _write(self, packed: Packed, target: Path) -> None:
        """The function gets a copy, since it may change or remove its source."""
        assert self.prepare
        with tempfile.TemporaryDirectory(dir=packed.scratch) as folder:
            source = Path(folder, "source").with_suffix(Path(packed.name).suffix)
            with source.open("wb") as copy:
                shutil.copyfileobj(packed.stream, copy)
            try:
                self.prepare(source, target)
            except EtlError:
                raise
            except Exception as error:
                raise _in_words(error) from None
        if not target.is_file():
            raise Held('"prepare" wrote no file. It must write to the second path that it is given.')


def _in_words(error: Exception) -> EtlError:
    """An error's own text may quote the file, so the place stands for it."""
    called = traceback.extract_tb(error.__traceback__)[:2][-1]
    what = f'"prepare" raised {type(error).__name__} at {Path(called.filename).name}, line {called.lineno}'
    if isinstance(error, ImportError | MemoryError) or (isinstance(error, OSError) and error.errno):
        return Failed(f"{what}. Mend that, and run the batch again.")
    return Held(f"{what}. Mend the function, or have the file sent again.", for_sender=notices.NOT_CONVERTED)
