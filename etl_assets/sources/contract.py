"""What the engine asks of the place that deliveries come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

LEADS_OUT = "This is a link that leads out of the source folder. Put the file itself there."
CHANGED = "The file changed after the run began. Run it again once it is complete."


@dataclass(frozen=True)
class Offer:
    """Bytes that a source has ready."""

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
    """Foreign errors leave a source as `Failed`, and a passed limit as `Held`."""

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
