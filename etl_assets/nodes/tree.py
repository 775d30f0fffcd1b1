"""What every item node has: its place in a tree, its name, and the hooks of its lifecycle."""

import itertools
from abc import ABC
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self

from etl_assets.core.errors import EtlError

STATE = ("_id", "_name", "_input", "_outputs", "_configuration")
_ids = itertools.count(1)

Push = Callable[[Any, float], float]
"""Takes an item and the time, and returns the time at which the item has reached every leaf."""

Flush = Callable[[float], float]
"""The same for the items that a node still holds at the end."""


@dataclass(slots=True)
class NodeStats:
    received: int = 0
    emitted: int = 0
    seconds: float = 0.0


@dataclass(slots=True)
class Configuration:
    """The options of a kind of node that has none, so that setting one is an AttributeError."""


class _Guard:
    """Refuses assignment. With no `__get__`, reads go straight to the instance, and other attributes cost nothing."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, node: object, value: object) -> NoReturn:
        raise overridden(type(node), self._name)


def overridden(cls: type, name: str) -> TypeError:
    return TypeError(f'{cls.__name__} overrides "{name}", which every node needs for itself. Use another name.')


class TreeNode(ABC):
    """The part of a node that running a flow needs: its links, its name and its lifecycle. `Node` adds `>>`."""

    aborted: bool = False
    """While the node is being closed: whether the run failed or was interrupted."""

    _options: ClassVar[Callable[[], Any]] = Configuration
    _is_root: ClassVar[bool] = False
    _id: int
    _name: str | None
    _input: "TreeNode | None"
    _outputs: list["TreeNode"]
    _configuration: Any

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        """Set up here, so that a subclass need not call `super().__init__()`."""
        if (arguments or options) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments.")
        node = super().__new__(cls)
        vars(node).update(_id=next(_ids), _name=None, _input=None, _outputs=[], _configuration=cls._options())
        return node

    @property
    def name(self) -> str:
        """As set, or else the class's name, numbered from its second use in the tree."""
        return self._name or names_in(root_of(self))[self._id]

    @name.setter
    def name(self, name: str) -> None:
        vars(self)["_name"] = name

    @property
    def configuration(self) -> Any:
        return self._configuration

    def start(self) -> None:  # noqa: B027
        """Called before any item moves."""

    def finalize(self) -> None:  # noqa: B027
        """Called after the last item, or with `aborted` set when the run ends early."""

    def handle_exception(self, exception: "NodeException") -> None:
        """Called in place of `finalize` on the node that raised. The run fails all the same."""
        self.finalize()

    def _as_push(self, stats: NodeStats, onward: Push, flushes: list[Flush]) -> Push:
        """What this kind of node does with an item."""
        raise TypeError(f"{self} is a bare Node. Subclass Transformer, Filter or Loader.")

    def __repr__(self) -> str:
        return self.name


for _attribute in STATE:
    setattr(TreeNode, _attribute, _Guard(_attribute))


class NodeException(EtlError):
    """A node raised `cause` in `phase`: `start`, `finalize`, or what its kind does with an item.

    The message leaves out the item, and the cause's own words, which often quote it.
    """

    def __init__(self, node: TreeNode, phase: str, cause: Exception, item: Any = None) -> None:
        super().__init__(f"{node.name} raised {type(cause).__name__} in {phase}.")
        self.node, self.phase, self.cause, self.item = node, phase, cause, item
        self.__cause__ = cause


def upwards(node: TreeNode | None) -> Iterator[TreeNode]:
    while node is not None:
        yield node
        node = node._input


def root_of(node: TreeNode) -> TreeNode:
    return list(upwards(node))[-1]


def walk(node: TreeNode) -> Iterator[TreeNode]:
    """The node and all below it, each before its children."""
    yield node
    for child in node._outputs:
        yield from walk(child)


def names_in(root: TreeNode) -> dict[int, str]:
    """A distinct name for each `_id`. Names that were set have first pick."""
    names: dict[int, str] = {}
    for node in sorted(walk(root), key=lambda node: _chosen_name(node) is None):
        wanted = _chosen_name(node) or type(node).__name__
        numbered = (f"{wanted}_{number}" for number in itertools.count(2))
        names[node._id] = next(name for name in itertools.chain([wanted], numbered) if name not in names.values())
    return names


def _chosen_name(node: TreeNode) -> str | None:
    """The name that the user set, if any. A subclass may have set it as a plain `name` attribute."""
    return node._name if getattr(type(node), "name", None) is vars(TreeNode)["name"] else str(node.name)
