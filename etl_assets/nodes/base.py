"""What all item nodes share, and how `>>` wires them into a tree."""

import itertools
from abc import ABC
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from etl_assets.core.errors import PipelineError

if TYPE_CHECKING:
    from etl_assets.nodes.lifecycle import NodeException
    from etl_assets.nodes.stream import NodeStats

_STATE = ("_id", "_name", "_input", "_outputs", "_configuration")
_RESERVED = (*_STATE, "__str__", "__repr__", "__rshift__")
_ids = itertools.count(1)


@dataclass(slots=True)
class Configuration:
    """The options of a kind of node. Setting one that the kind lacks is an AttributeError."""


class _Guard:
    """Refuses assignment. With no `__get__`, reads go straight to the instance, and other attributes cost nothing."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, node: object, value: object) -> NoReturn:
        raise _overridden(type(node), self._name)


def _overridden(cls: type, name: str) -> TypeError:
    return TypeError(f'{cls.__name__} overrides "{name}", which every node needs for itself. Use another name.')


class Node(ABC):
    """One stop on an item's way. Subclass one of its kinds."""

    aborted: bool = False
    """While the node is being closed: whether the run failed or was interrupted."""

    _options: ClassVar[Callable[[], Any]] = Configuration
    _is_root: ClassVar[bool] = False
    _id: int
    _name: str | None
    _input: "Node | None"
    _outputs: list["Node"]
    _configuration: Any

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in cls.__mro__[: cls.__mro__.index(Node)]:
            for name in _RESERVED:
                # The __repr__ that @dataclass writes is no choice of the author's.
                if name in vars(base) and not (name == "__repr__" and "__dataclass_fields__" in vars(base)):
                    raise _overridden(cls, name)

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

    def __rshift__(self, onward: "Onward") -> "Flow":
        return Flow(self, self) >> onward

    def __rrshift__(self, other: object) -> NoReturn:
        raise _cannot_precede(other)

    def __repr__(self) -> str:
        return self.name


for _attribute in _STATE:
    setattr(Node, _attribute, _Guard(_attribute))


@dataclass(frozen=True, eq=False)
class Flow:
    """Wired nodes. `>>` leads into `head`, and goes on from `tail`, of which a fan-out has none."""

    head: Node
    tail: Node | None

    def __rshift__(self, onward: "Onward") -> "Flow":
        if self.tail is None:
            raise _cannot_precede([])
        fans_out = isinstance(onward, list | tuple)
        branches = [_as_flow(branch) for branch in (onward if isinstance(onward, list | tuple) else [onward])]
        _connect(self.tail, [branch.head for branch in branches])
        return Flow(self.head, None if fans_out else branches[0].tail)

    def __rrshift__(self, other: object) -> NoReturn:
        raise _cannot_precede(other)

    def run(self, *, progress: bool = True) -> dict[str, "NodeStats"]:
        """Stream every item through the whole tree, and return each node's counts and time under its name."""
        from etl_assets.nodes.stream import run_tree

        return run_tree(root_of(self.head), progress=progress)


Onward = Node | Flow | Sequence[Node | Flow]


def _as_flow(branch: object) -> Flow:
    if isinstance(branch, Node):
        return Flow(branch, branch)
    if isinstance(branch, Flow):
        return branch
    if isinstance(branch, type):
        raise TypeError(f">> takes nodes, not classes. Write {branch.__name__}().")
    raise TypeError(f">> takes a node, a flow or a list of them, not a {type(branch).__name__}.")


def _cannot_precede(other: object) -> Exception:
    if isinstance(other, list | tuple):
        return PipelineError("A flow cannot go on after a fan-out. Go on inside its list: a >> [b >> c, d].")
    return TypeError(">> takes a node or a flow on its left. A class needs its brackets, as in Read().")


def _connect(parent: Node, children: list[Node]) -> None:
    """Wire all of `children` or, if one is refused, none."""
    if not children:
        raise PipelineError(f"The fan-out after {parent} is empty. List at least one node.")
    for at, child in enumerate(children):
        if child._is_root:
            raise PipelineError(f"{child} is an extractor, so nothing can lead into it.")
        if any(child is above for above in _upwards(parent)):
            raise PipelineError(f"{parent} >> {child} would close a cycle.")
        if child._input is not None or any(child is other for other in children[:at]):
            raise PipelineError(f"{child} already has a parent, and a node has only one. Make another instance.")
    for child in children:
        vars(child)["_input"] = parent
    parent._outputs.extend(children)


def _upwards(node: Node | None) -> Iterator[Node]:
    while node is not None:
        yield node
        node = node._input


def root_of(node: Node) -> Node:
    return list(_upwards(node))[-1]


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, each before its children."""
    yield node
    for child in node._outputs:
        yield from walk(child)


def names_in(root: Node) -> dict[int, str]:
    """A distinct name for each `_id`. Names that were set have first pick."""
    names: dict[int, str] = {}
    for node in sorted(walk(root), key=lambda node: _chosen_name(node) is None):
        wanted = _chosen_name(node) or type(node).__name__
        numbered = (f"{wanted}_{number}" for number in itertools.count(2))
        names[node._id] = next(name for name in itertools.chain([wanted], numbered) if name not in names.values())
    return names


def _chosen_name(node: Node) -> str | None:
    """A subclass may also hide the property behind a plain `name` attribute."""
    return node._name if getattr(type(node), "name", None) is vars(Node)["name"] else str(node.name)
