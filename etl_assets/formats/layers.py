"""Takes off what is around a delivery's content, one layer after another."""

import hashlib
import io
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, ClassVar, cast

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.core.model import Model
from etl_assets.core.scratch import private_folder

DAMAGED = "the archive is cut off or damaged. Have it sent again."
_MOST_LAYERS = 5
_BLOCK = 2**20


class Unsupported(Held):
    """A layer knows the bytes for its own and cannot open them, so `prepare` may have a try."""


@dataclass
class Allowance:
    """How much of `unpacked_size` a delivery has used. The layers of one file count once, and files add up."""

    limits: Limits
    before: int = 0
    """What the members before this one have used."""
    used: int = 0

    def reach(self, size: int) -> None:
        """Note that one of this file's layers has given that many bytes."""
        self.add(max(self.before + size - self.used, 0))

    def add(self, size: int) -> None:
        self.used += size
        if self.used > self.limits.unpacked_size:
            raise self.limits.exceeded("unpacked_size", "the archive's content")

    def for_next_member(self) -> "Allowance":
        return Allowance(self.limits, self.used, self.used)


@dataclass(frozen=True)
class Members:
    """The files of an archive, where the pipeline chooses among them."""

    chosen: Sequence[str]
    left_out: Mapping[str, int]
    """Each with its checksum."""
    open: Callable[[str], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Packed:
    """A delivery's bytes after some layers were taken off."""

    stream: IO[bytes]
    name: str
    """In lower case, and without the suffixes of those layers."""
    allowance: Allowance
    scratch: Path | None
    root: Path = Path()
    """The folder that the pipeline's relative paths start from."""
    delivery: str = ""
    """Tells the delivery from any other that is read with the same scratch folder."""
    layers: tuple["Layer", ...] = ()
    members: Members | None = None
    """If the last layer was an archive of several files. `stream` is then of no use."""
    member: str = ""
    """The one of those that these bytes are from."""

    @property
    def limits(self) -> Limits:
        return self.allowance.limits

    @property
    def depth(self) -> int:
        return len(self.layers)

    @property
    def start(self) -> bytes:
        start = self.stream.read(512)
        self.stream.seek(0)
        return start

    @contextmanager
    def on_disk(self) -> Iterator[IO[bytes]]:
        """The bytes as an open file, for a layer that needs a path or does not read from start to end."""
        if not self.depth:
            yield self.stream
            return
        with spooled(iter(lambda: self.stream.read(_BLOCK), b""), self.scratch) as file:
            yield file

    @contextmanager
    def written_by(self, write: Callable[[Path], None]) -> Iterator[IO[bytes]]:
        """What a layer writes to a file. It stays in the scratch folder, where a later pass finds it."""
        assert self.scratch
        member = hashlib.sha256(self.member.encode()).hexdigest()[:16]
        path = self.scratch / f"unpacked-{self.delivery}-{member}-{self.depth}"
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                write(unfinished := Path(folder, "target"))
                unfinished.replace(path)
        with path.open("rb") as file:
            yield file

    def within_limit(self, stream: IO[bytes]) -> Iterator[bytes]:
        """The blocks of a stream, up to `unpacked_size`."""
        return iter(partial(_Bounded(stream, self.allowance).read, _BLOCK), b"")


class Layer(Model, ABC):
    """A compression, an archive or an encryption. Its fields are its keys under `extract` and in an input."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """In lower case, with the dot."""
    names_content: ClassVar[bool] = False
    """`unpack` gives a file name, so the suffixes before the layer's own do not tell what is inside."""
    converts: ClassVar[bool] = False
    """It makes new content, and does not just uncover the sender's. It is tried after all other layers."""
    damage: ClassVar[tuple[type[Exception], ...]] = ()
    """What its library raises for bytes that are cut off or damaged. These hold the batch."""

    @property
    def declared(self) -> bool:
        """Whether the pipeline asks for it by a key. An HTTP answer is then kept as it came."""
        return False

    def check(self, inner: Packed) -> None:
        """Raise `Held` if what is left when no layer wraps it any more should have had this one."""
        if inner.name.endswith(self.suffixes) and inner.start:
            raise Held(
                "the file is named as an archive, but is cut off or is none. Check its suffix.",
                for_sender=notices.DAMAGED,
            )

    def wraps(self, packed: Packed) -> bool:
        """Whether this is the outermost layer of those bytes."""
        return packed.name.endswith(self.suffixes)

    @abstractmethod
    def unpack(self, packed: Packed) -> AbstractContextManager[tuple[IO[bytes], str] | Members]:
        """Open a stream of what is inside, which can go back to its start. Give its file name too, or else ""."""


@contextmanager
def unpacked(
    packed: Packed, layers: Sequence[Layer], format_suffixes: Collection[str], member: str = ""
) -> Iterator[Packed]:
    """What is inside all the layers. A file name that a layer gives counts if it has a known suffix.

    It stops at an archive with `members` to choose among. Call it again with that result and each `member`.
    """
    suffixes = tuple(suffix for layer in layers for suffix in layer.suffixes)
    layers = sorted(layers, key=lambda layer: layer.converts)
    damage: tuple[type[Exception], ...] = ()

    def inside(packed: Packed, stream: IO[bytes], name: str) -> Packed:
        if not name.lower().endswith((*suffixes, *format_suffixes)):
            name = packed.name.rpartition(".")[0] if packed.name.endswith(suffixes) else packed.name
        return replace(packed, stream=cast(IO[bytes], _Bounded(stream, packed.allowance)), name=name.lower())

    try:
        with ExitStack() as stack:
            if packed.members:
                damage, stream = packed.layers[-1].damage, stack.enter_context(packed.members.open(member))
                packed = inside(replace(packed, members=None, member=member), stream, member)
            while not packed.members and (layer := next((each for each in layers if each.wraps(packed)), None)):
                if packed.depth == _MOST_LAYERS:
                    raise Held(
                        f"the file is packed more than {_MOST_LAYERS} times over. Have it sent packed once.",
                        for_sender=notices.OTHER_KIND,
                    )
                damage += layer.damage
                packed = replace(packed, scratch=packed.scratch or stack.enter_context(private_folder()))
                try:
                    found = stack.enter_context(layer.unpack(packed))
                except Unsupported:
                    packed.stream.seek(0)
                    if not (layer := next((each for each in layers if each.converts and each.wraps(packed)), None)):
                        raise
                    found = stack.enter_context(layer.unpack(packed))
                packed = replace(packed, layers=(*packed.layers, layer))
                packed = replace(packed, members=found) if isinstance(found, Members) else inside(packed, *found)
            for each in () if packed.members else layers:
                each.check(packed)
            yield packed
    except damage:
        raise Held(DAMAGED, for_sender=notices.DAMAGED) from None


@contextmanager
def spooled(blocks: Iterable[bytes], scratch: Path | None) -> Iterator[IO[bytes]]:
    with tempfile.NamedTemporaryFile(dir=scratch) as file:
        file.writelines(blocks)
        file.seek(0)
        yield file


class _Bounded(io.BufferedIOBase):
    """A layer's content, which is refused once more than `unpacked_size` of it has been read."""

    def __init__(self, stream: IO[bytes], allowance: Allowance) -> None:
        self._stream, self._allowance, self._position = stream, allowance, 0

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(_BLOCK), b""))
        return self._counted(self._stream.read(size))

    def readline(self, size: int | None = -1) -> bytes:
        return self._counted(
            self._stream.readline(self._allowance.limits.unpacked_size + 1 if size is None or size < 0 else size)
        )

    def seek(self, offset: int, whence: int = 0) -> int:
        """Going forward would unpack bytes that are not counted."""
        if offset or whence:
            raise io.UnsupportedOperation("Unpacked bytes can only go back to their start. Use Packed.on_disk.")
        self._stream.seek(0)
        self._position = 0
        return 0

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def _counted(self, data: bytes) -> bytes:
        self._position += len(data)
        self._allowance.reach(self._position)
        return data
