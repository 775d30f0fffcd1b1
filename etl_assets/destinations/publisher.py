"""Holds the changes that a batch staged, and makes them visible together."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self, TypeVar, cast

from etl_assets.core.errors import Failed
from etl_assets.destinations.failures import failing

if TYPE_CHECKING:
    from etl_assets.destinations.contract import Destination, Moved, Written


class Change(Protocol):
    """Something that is staged, and shows in one step: a transaction, an upload, or the renaming of a file."""

    @property
    def label(self) -> str: ...

    @property
    def changed(self) -> list[str]:
        """The labels of the destinations that the commit changes."""

    def prepare(self, *, dry_run: bool) -> None:
        """Meet every failure that can be met before the commit. A dry run leaves no trace in doing so."""

    def commit(self) -> None: ...

    def discard(self) -> None:
        """Undo whatever was staged or prepared. It never fails."""


class Connection(Protocol):
    """A link to a database that lasts for a whole run."""

    label: str

    def server(self) -> str:
        """The same text for every URL that leads to this database."""

    def begin(self, tables: int) -> Change:
        """Keep other runs out until the returned change, to that many tables, is committed or discarded."""

    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)
T = TypeVar("T")


class Publisher:
    """Lives for a whole run. For each batch: `begin`, stage or withdraw, `commit`, and in any case `discard`."""

    def __init__(self, root: Path, *, dry_run: bool = False, waits: bool = True) -> None:
        self.root = root
        self.dry_run = dry_run
        self.waits = waits
        """Whether a question waits for a database that only one process at a time can open."""
        self.resources = ExitStack()
        """What is to be closed with the run."""
        self._scratch: Path | None = None
        self._connections: dict[str, Connection] = {}
        self._made: dict[Hashable, object] = {}
        self._changes: list[Change] = []
        self._moving: dict[str, Moved] = {}
        self.moved: dict[str, Moved] = {}
        """By label, what the last commit changed in each table or, in a dry run, would have."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.discard()
        while self._connections:
            self._connections.popitem()[1].close()
        self.resources.close()

    @property
    def has_begun(self) -> bool:
        return self._scratch is not None

    @property
    def scratch(self) -> Path:
        """The batch's private folder."""
        if self._scratch is None:
            raise RuntimeError("Nothing can be staged before Publisher.begin.")
        return self._scratch

    def connection(self, address: str, make: Callable[[], C]) -> C:
        """The run's one connection to that address."""
        if address not in self._connections:
            self._connections[address] = make()
        return cast(C, self._connections[address])

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What a destination keeps for the whole run, and need not close."""
        if key not in self._made:
            self._made[key] = make()
        return cast(T, self._made[key])

    def begin(self, destinations: Iterable["Destination"], scratch: Path) -> None:
        """Take the turn in each of their databases. All runs do so in one order, so none waits for its waiter."""
        self.discard()
        self._scratch = scratch
        connections = Counter(filter(None, (destination.connection(self) for destination in destinations)))
        servers: dict[str, Connection] = {}
        for connection in connections:
            with failing(connection.label, Failed):
                server = connection.server() if len(connections) > 1 else ""
                if servers.setdefault(server, connection) is not connection:
                    raise Failed("two different URLs lead to it. Give its tables the same URL")
        for _, connection in sorted(servers.items()):
            with failing(connection.label, Failed):
                self.add(connection.begin(connections[connection]))

    def add(self, change: Change) -> None:
        self._changes.append(change)

    def counting(self, written: "Written") -> "Written":
        """Note what a table has staged, for `moved`."""
        self._moving[written.destination] = written.moved
        return written

    def commit(self) -> None:
        """Prepare every change, and then commit them in order: databases first. A dry run discards them instead."""
        for change in self._changes:
            with failing(change.label, Failed):
                change.prepare(dry_run=self.dry_run)
        written: list[str] = []
        while self._changes and not self.dry_run:
            change, labels = self._changes[0], self._changes[0].changed
            try:
                with failing(change.label, Failed):
                    change.commit()
            except Failed as error:
                raise type(error)(f"{error} Already written: {', '.join(written)}.") if written else error from None
            self._changes.remove(change)
            written += labels
        self.moved |= self._moving
        self.discard()

    def discard(self) -> None:
        """Drop whatever is staged and not committed, and give up the turns."""
        while self._changes:
            self._changes.pop().discard()
        self._scratch, self._moving = None, {}
