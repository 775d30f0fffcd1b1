"""How `>>` wires item nodes into a tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from etl_assets.core.errors import PipelineError
from etl_assets.nodes.stream import run_tree
from etl_assets.nodes.tree import STATE, NodeStats, TreeNode, overridden, root_of, upwards

_RESERVED = (*STATE, "__str__", "__repr__", "__rshift__")


class Node(TreeNode):
    """The base of all item nodes, which `>>` wires together. Subclass one of its kinds, such as `Transformer`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in cls.__mro__[: cls.__mro__.index(Node)]:
            for name in _RESERVED:
                # The __repr__ that @dataclass writes is no choice of the author's.
                if name in vars(base) and not (name == "__repr__" and "__dataclass_fields__" in vars(base)):
                    raise overridden(cls, name)

    def __rshift__(self, onward: "Onward") -> "Flow":
        return Flow(self, self) >> onward

    def __rrshift__(self, other: object) -> NoReturn:
        raise _cannot_precede(other)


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

    def run(self, *, progress: bool = True) -> dict[str, NodeStats]:
        """Stream every item through the whole tree, and return each node's counts and time under its name."""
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
        if any(child is above for above in upwards(parent)):
            raise PipelineError(f"{parent} >> {child} would close a cycle.")
        if child._input is not None or any(child is other for other in children[:at]):
            raise PipelineError(f"{child} already has a parent, and a node has only one. Make another instance.")
    for child in children:
        vars(child)["_input"] = parent
    parent._outputs.extend(children)
