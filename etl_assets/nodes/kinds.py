"""The six kinds of item node."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from etl_assets.nodes.base import Node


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


class Filter(Node):
    _options = InputOptions

    @abstractmethod
    def filter(self, item: Any) -> Any:
        """Return None or False to drop the item. After any other answer, 0 included, the item itself goes on."""


class Loader(Node):
    _options = InputOptions

    @abstractmethod
    def load(self, item: Any) -> Any:
        """Put the item somewhere. Any children get the item itself."""


class Bulker(Node):
    """Passes on lists of `size` items, and at the end the short rest."""

    _options = BulkOptions

    def __init__(self, size: int = 1000) -> None:
        self.configuration.size = size


class DeBulker(Node):
    """Passes on each element of an item."""

    _options = InputOptions


def keyed(node: Node, method: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`method` as a function of a whole item, whether or not the node has an `input_key`."""
    key = node.configuration.input_key
    return method if key is None else lambda item: method(item[key])


def drops(answer: Any) -> bool:
    """Whether a filter's answer is None or False. NumPy's False, which its comparisons give, is another object."""
    return answer is None or (type(answer).__name__ in ("bool", "bool_") and not answer)
