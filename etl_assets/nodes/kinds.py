"""The six kinds of item node."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from etl_assets.nodes import stream
from etl_assets.nodes.base import Node
from etl_assets.nodes.tree import Flush, NodeStats, Push


@dataclass(slots=True)
class InputOptions:
    input_key: Hashable | None = None
    """The node's method gets `item[input_key]` in place of the item."""


@dataclass(slots=True)
class BulkOptions:
    size: int = 1000

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "size" and (type(value) is not int or value < 1):
            raise ValueError("A Bulker's size is a whole number, at least 1.")
        object.__setattr__(self, name, value)


class Extractor(Node):
    """The root of a flow."""

    _is_root = True

    @abstractmethod
    def extract(self) -> Iterable[Any]:
        """Yield the items."""


class Transformer(Node):
    _options = InputOptions

    @abstractmethod
    def transform(self, item: Any) -> Any:
        """Return what goes on in the item's place, which may be None."""

    def _as_push(self, stats: NodeStats, onward: Push, flushes: list[Flush]) -> Push:
        return stream.transforming(self, self.transform, stats, onward)


class Filter(Node):
    _options = InputOptions

    @abstractmethod
    def filter(self, item: Any) -> Any:
        """Return None or False to drop the item. After any other answer, 0 included, the item itself goes on."""

    def _as_push(self, stats: NodeStats, onward: Push, flushes: list[Flush]) -> Push:
        return stream.filtering(self, self.filter, stats, onward)


class Loader(Node):
    _options = InputOptions

    @abstractmethod
    def load(self, item: Any) -> Any:
        """Put the item somewhere. Any children get the item itself."""

    def _as_push(self, stats: NodeStats, onward: Push, flushes: list[Flush]) -> Push:
        return stream.loading(self, self.load, stats, onward)


class Bulker(Node):
    """Passes on lists of `size` items, and at the end the short rest."""

    _options = BulkOptions

    def __init__(self, size: int = 1000) -> None:
        self.configuration.size = size

    def _as_push(self, stats: NodeStats, onward: Push, flushes: list[Flush]) -> Push:
        return stream.bulking(self, stats, onward, flushes)


class DeBulker(Node):
    """Passes on each element of an item."""

    _options = InputOptions

    def _as_push(self, stats: NodeStats, onward: Push, flushes: list[Flush]) -> Push:
        return stream.debulking(self, stats, onward)
