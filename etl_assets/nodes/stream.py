"""Moves items through a tree of nodes.

Each item reaches every leaf before the next is extracted, so nothing waits in a queue where a failure could lose it.
A node becomes a closure that calls its child's. These run once per item and node, so each kind has its own, and the
clock reading that ends one node's time is handed on to begin the next one's.
"""

import copy
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import nullcontext
from time import perf_counter as clock
from typing import Any

from etl_assets.core.errors import PipelineError
from etl_assets.nodes.lifecycle import running
from etl_assets.nodes.progress import shown
from etl_assets.nodes.tree import Flush, NodeException, NodeStats, Push, TreeNode, names_in, walk

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


def run_tree(root: TreeNode, *, progress: bool) -> dict[str, NodeStats]:
    if not root._is_root:
        raise PipelineError(f"This flow starts at {root}, which is not an Extractor, so it has no items.")
    nodes, names = list(walk(root)), names_in(root)
    stream = _Stream({node._id: NodeStats() for node in nodes})
    by_name = {names[node._id]: stream.stats[node._id] for node in nodes}
    with shown(by_name) if progress else nullcontext(), running(nodes):
        _extract(root, stream.stats[root._id], stream.below(root))
        for flush in reversed(stream.flushes):
            flush(clock())
    return by_name


class _Stream:
    """Builds the function that pushes an item into each node, from the leaves up."""

    def __init__(self, stats: dict[int, NodeStats]) -> None:
        self.stats = stats
        self.flushes: list[Flush] = []
        """One for each Bulker, children before their parents."""

    def below(self, node: TreeNode) -> Push:
        branches = [self._into(child) for child in reversed(node._outputs)][::-1]
        if len(branches) > 1:
            return _fanning_out(node, branches)
        return branches[0] if branches else lambda item, now: now

    def _into(self, node: TreeNode) -> Push:
        return node._as_push(self.stats[node._id], self.below(node), self.flushes)


def keyed(node: TreeNode, method: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`method` as a function of a whole item, whether or not the node has an `input_key`."""
    key = node.configuration.input_key
    return method if key is None else lambda item: method(item[key])


def drops(answer: Any) -> bool:
    """Whether a filter's answer is None or False. NumPy's False, which its comparisons give, is another object."""
    return answer is None or (type(answer).__name__ in ("bool", "bool_") and not answer)


def _extract(node: Any, stats: NodeStats, onward: Push) -> None:
    items = _guarded(node, "extract", node.extract)
    try:
        _emit(items, stats, onward, clock())
    finally:
        items.close()


def _guarded(node: TreeNode, phase: str, make: Callable[[], Iterable[Any]], item: Any = None) -> Generator[Any]:
    """Yield the items of `make()`. What it raises becomes the node's NodeException."""
    try:
        yield from make()
    except Exception as error:
        raise NodeException(node, phase, error, item) from error


def _emit(items: Iterator[Any], stats: NodeStats, onward: Push, began: float) -> float:
    """Push each item onward, and count it and the time that it took to make. Returns the time at the end."""
    for item in items:
        now = clock()
        stats.seconds += now - began
        stats.emitted += 1
        began = onward(item, now)
    now = clock()
    stats.seconds += now - began
    return now


def transforming(node: TreeNode, method: Callable[[Any], Any], stats: NodeStats, onward: Push) -> Push:
    transform = keyed(node, method)

    def push(item: Any, began: float) -> float:
        stats.received += 1
        try:
            result = transform(item)
        except Exception as error:
            raise NodeException(node, "transform", error, item) from error
        now = clock()
        stats.seconds += now - began
        stats.emitted += 1
        return onward(result, now)

    return push


def filtering(node: TreeNode, method: Callable[[Any], Any], stats: NodeStats, onward: Push) -> Push:
    ask = keyed(node, method)

    def push(item: Any, began: float) -> float:
        stats.received += 1
        try:
            answer = ask(item)
        except Exception as error:
            raise NodeException(node, "filter", error, item) from error
        now = clock()
        stats.seconds += now - began
        if answer is None or answer is False or (answer is not True and drops(answer)):
            return now
        stats.emitted += 1
        return onward(item, now)

    return push


def loading(node: TreeNode, method: Callable[[Any], Any], stats: NodeStats, onward: Push) -> Push:
    load, leaf = keyed(node, method), not node._outputs

    def push(item: Any, began: float) -> float:
        stats.received += 1
        try:
            load(item)
        except Exception as error:
            raise NodeException(node, "load", error, item) from error
        now = clock()
        stats.seconds += now - began
        stats.emitted += 1
        return now if leaf else onward(item, now)

    return push


def bulking(node: TreeNode, stats: NodeStats, onward: Push, flushes: list[Flush]) -> Push:
    size = node.configuration.size
    bulk: list[Any] = []

    def push(item: Any, now: float) -> float:
        bulk.append(item)
        return now if len(bulk) < size else flush(now)

    def flush(now: float) -> float:
        nonlocal bulk
        full, bulk = bulk, []
        stats.received += len(full)
        return _emit(iter([full] if full else []), stats, onward, now)

    flushes.append(flush)
    return push


def debulking(node: TreeNode, stats: NodeStats, onward: Push) -> Push:
    elements = keyed(node, _elements)

    def push(item: Any, began: float) -> float:
        stats.received += 1
        return _emit(_guarded(node, "debulk", lambda: elements(item), item), stats, onward, began)

    return push


def _elements(bulk: Any) -> Any:
    if isinstance(bulk, str | bytes | Mapping):
        raise TypeError(f"A DeBulker takes lists. It would tear a {type(bulk).__name__} apart.")
    return bulk


def _fanning_out(node: TreeNode, branches: list[Push]) -> Push:
    """Push an item into several branches. Each gets a copy, but for the last, which gets the item itself."""
    *others, last = branches

    def push(item: Any, now: float) -> float:
        shareable = type(item) in _IMMUTABLE
        for branch in others:
            now = branch(item if shareable else _copied(node, item), now)
        return last(item, now)

    return push


def _copied(node: TreeNode, item: Any) -> Any:
    if type(item) is dict and _IMMUTABLE.issuperset(map(type, item.values())):
        return item.copy()
    try:
        return copy.deepcopy(item)
    except Exception as error:
        error.add_note("Each branch gets its own copy of an item. To share one, give it a __deepcopy__ method.")
        raise NodeException(node, "fan-out", error, item) from error
