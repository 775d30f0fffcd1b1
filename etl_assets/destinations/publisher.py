"""Makes what a batch staged visible: tables first, then files."""

from collections.abc import Callable
from typing import Protocol, Self, TypeVar, cast

from etl_assets.core.errors import Failed
from etl_assets.destinations.failures import failing
from etl_assets.destinations.files.swap import Swap


class Transactional(Protocol):
    """A connection that lasts for many batches, with at most one open transaction."""

    label: str
    staged: dict[str, str]
    """The label of each table that the open transaction changes."""

    def server(self) -> str: ...

    def begin(self) -> None: ...

    def commit(self) -> None: ...

    def rollback(self) -> None: ...

    def close(self) -> None: ...


T = TypeVar("T", bound=Transactional)


class Publisher:
    """Lives for a whole run. For each batch: stage or withdraw, `commit`, and in any case `abort`."""

    def __init__(self) -> None:
        self._databases: dict[str, Transactional] = {}
        self._swaps: list[Swap] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abort()
        while self._databases:
            self._databases.popitem()[1].close()

    def database(self, address: str, make: Callable[[], T]) -> T:
        """The run's one connection to that address."""
        if address not in self._databases:
            self._databases[address] = make()
        return cast(T, self._databases[address])

    def begin(self) -> None:
        """Take a turn in every database met so far. All runs do so in one order, so none waits for its waiter."""
        servers: dict[str, Transactional] = {}
        for database in self._databases.values():
            with failing(database.label, Failed):
                server = database.server() if len(self._databases) > 1 else ""
                if servers.setdefault(server, database) is not database:
                    raise Failed("two different URLs lead to it. Give its tables the same URL")
        for _, database in sorted(servers.items()):
            with failing(database.label, Failed):
                database.begin()

    def add(self, swap: Swap) -> None:
        self._swaps.append(swap)

    def commit(self) -> None:
        written: list[str] = []
        try:
            for swap in self._swaps:
                swap.prepare()
            for database in self._databases.values():
                labels = list(database.staged.values())
                with failing(database.label, Failed):
                    database.commit()
                written += labels
            while self._swaps:
                self._swaps[0].commit()
                written.append(self._swaps.pop(0).label)
        except Failed as error:
            raise Failed(f"{error} Already written: {', '.join(written)}." if written else str(error)) from None

    def abort(self) -> None:
        """Discard whatever is staged and not committed."""
        while self._swaps:
            self._swaps.pop().discard()
        for database in self._databases.values():
            database.rollback()
