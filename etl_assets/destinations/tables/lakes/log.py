"""The few calls in which lake formats differ. Each keeps a log of which files make up a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.fs


@dataclass(frozen=True)
class DataFile:
    path: str
    bounds: Callable[[str], tuple[Any, Any]]
    """For a column of integers, dates or text, its least and greatest value. Each is None unless the log has it."""
    own: Any
    """What the format's library knows of it."""

    def may_have(self, column: str, least: Any, greatest: Any) -> bool:
        low, high = (bound if type(bound) is type(least) else None for bound in self.bounds(column))
        if isinstance(high, str):  # A log may cut a long text.
            least = least[: len(high)]
        return (low is None or low <= greatest) and (high is None or least <= high)


@dataclass(frozen=True)
class Version:
    schema: pa.Schema
    mark: int
    """Names the bookkeeping that belongs to these rows. It is 0 in a table that was never loaded."""


class Log(ABC):
    """Nothing that is written shows before `commit`."""

    label: str

    @abstractmethod
    def look(self) -> Version | None:
        """Drop what was staged, and load the latest version. None if there is no such table."""

    @abstractmethod
    def files(self) -> list[DataFile]: ...

    @abstractmethod
    def scan(self, file: DataFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Those columns of the file's rows, always in the same order."""

    @abstractmethod
    def folder(self) -> tuple[pyarrow.fs.FileSystem, str]:
        """Where the table's files are. For a new table, that is known after `lay_out`."""

    def check_writable(self) -> None:
        """Raise Failed if the table cannot be written as it is. Nothing is made."""
        return

    @abstractmethod
    def lay_out(self, schema: pa.Schema, descriptions: dict[str, str]) -> None:
        """Stage a new table, or more columns at the end of this one."""

    @abstractmethod
    def write(self, rows: pa.Table, token: str) -> None:
        """Stage rows, in files that have `token` in their names. Two threads may do so at once."""

    @abstractmethod
    def commit(self, removed: Sequence[DataFile], mark: int, token: str) -> None:
        """Raise Conflict, with nothing changed, if the version that was looked at is no longer the latest."""

    def close(self) -> None:
        return
