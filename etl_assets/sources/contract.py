"""What the engine asks of a source: of its declaration, and of the source once it is open."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from etl_assets.core.model import Model
from etl_assets.core.secrets import mask_urls
from etl_assets.formats.reading import Reading
from etl_assets.sources.pattern import Pattern

LEADS_OUT = "This is a link that leads out of the source folder. Put the file itself there."
CHANGED = "The file changed after the run began. Run it again once it is complete."


@dataclass(frozen=True)
class Offer:
    """A file, or a fetch, that a source has ready to be received. Nothing is read until `save` is called."""

    name: str
    """The path below the source folder, with forward slashes."""
    signature: str | None
    """Changes whenever the bytes do, and costs no read. None if the source cannot tell."""
    save: Callable[[Path], str]
    """Write the bytes to this path, and return a file name whose suffix tells their format."""
    outside: str | None = None
    """The full path of a file that the user named and that is not in the source folder."""

    @property
    def origin(self) -> str:
        return self.outside or self.name


class Source(ABC):
    """An open source, which lists its files and saves them.

    It raises `Failed` for any error of its library, and `Held` for input that is past a limit.
    """

    @abstractmethod
    def offers(self) -> list[Offer]:
        """Everything that matches the source, temporary names aside. Reads no content."""

    @abstractmethod
    def offer(self, name: str) -> Offer | None:
        """The offer of that name, if it exists and matches the source."""

    def written(self, name: str) -> float | None:
        """When a file in the source folder, matching or not, was last written. None if there is no such file.

        A source may answer from the listing of its last `offers`, so call that first.
        """
        return None

    def offer_at(self, word: str) -> Offer | None:
        """The file that a user means by a name or a path, if the source is a folder on this machine and holds it."""
        return None

    def name_at(self, path: Path) -> str | None:
        """The name that a file at this path of this machine has or had in the source."""
        return None


class Location(Model, ABC):
    """A kind of source as it is declared. Its fields are its keys under `extract` and in an input."""

    source: str = Field(repr=False)

    remote: ClassVar[bool] = True
    """Looking at it reaches beyond this machine, so `etl status` does not, and an input of it makes no batch stale."""
    listable: ClassVar[bool] = True
    """It has files that can be watched. If not, each run fetches its one offer, and that is a batch."""

    @abstractmethod
    def open(self, root: Path, reading: Reading) -> Source:
        """Make the `Source`, without connecting to anything yet. Relative paths start from `root`."""

    @property
    def file_names(self) -> str:
        """A glob whose suffixes all deliveries have."""
        return self.source.partition("://")[2].partition("/")[2]

    def address(self, root: Path) -> str:
        """The same text for every way of naming this source's folder or service, and without a password."""
        return mask_urls(self.source.removesuffix(Pattern(self.file_names).glob) if self.listable else self.source)

    def reads(self, name: str) -> bool:
        """Whether it would offer a file of this name."""
        return not self.listable or Pattern(self.file_names).matches(name)

    def pattern(self, root: Path) -> Pattern | None:
        """The names that it takes, if it is a folder on this machine."""
        return None

    def takes(self, file: str, root: Path) -> bool:
        """Whether a file at this full path or URL would be a delivery."""
        return False

    def reading_of(self, name: str, reading: Reading) -> Reading:
        """How to read what an offer saved as `name`."""
        return reading
