"""Counts what became of a batch's records, so that each one is accounted for."""

import operator
from dataclasses import dataclass


@dataclass(frozen=True)
class Counts:
    """How many records were read, and where they went. `added` counts the rows that a step such as `explode` made."""

    read: int = 0
    added: int = 0
    loaded: int = 0
    rejected: int = 0
    filtered: int = 0
    held: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(operator.add, vars(self).values(), vars(other).values()))

    def __str__(self) -> str:
        always = ("read", "loaded", "rejected")
        return ", ".join(f"{count:,} {name}" for name, count in vars(self).items() if count or name in always)

    @property
    def valid(self) -> int:
        """Rows that nothing rejected, filtered ones included."""
        return self.read + self.added - self.rejected

    @property
    def remaining(self) -> int:
        """Rows on their way to load."""
        return self.valid - self.filtered

    @property
    def balanced(self) -> bool:
        """Whether every row that reached the load stage was either loaded or held."""
        return self.remaining == self.loaded + self.held


def counted(count: int, one: str, several: str = "") -> str:
    """A count with the words that agree with it, such as "1 row is" or "1,200 rows are"."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"
