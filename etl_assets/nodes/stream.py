"""Moves items through a tree of nodes.

Each item reaches every leaf before the next is extracted, so nothing waits in a queue where a failure could lose it.
A node becomes a closure that calls its child's. These run once per item and node, so each kind has its own, and the
clock reading that ends one node's time is handed on to begin the next one's.
"""

import copy
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from time import perf_counter as clock
from typing import Any

from etl_assets.core.errors import PipelineError
from etl_assets.nodes.base import Node, names_in, walk
from etl_assets.nodes.kinds import Bulker, DeBulker, Extractor, Filter, Loader, Transformer, drops, keyed
from etl_assets.nodes.lifecycle import NodeException, running
from etl_assets.nodes.progress import shown

Push = Callable[[Any, float], float]
"""Takes an item and the time, and returns the time at which the item has reached every leaf."""

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


@dataclass(slots=True)
class NodeStats:
    received: int = 0
    emitted: int = 0
    seconds: float = 0.0


def run_tree(root: Node, *, progress: bool) -> dict[str, NodeStats]:
    if not isinstance(root, Extractor):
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
    def __init__(self, stats: dict[int, NodeStats]) -> None:
        self.stats = stats
        self.flushes: list[Callable[[float], float]] = []
        """One for each Bulker, children before their parents."""

    def below(self, node: Node) -> Push:
        branches = [self._into(child) for child in reversed(node._outputs)][::-1]
        if len(branches) > 1:
            return _fanning_out(node, branches)
        return branches[0] if branches else lambda item, now: now

    def _into(self, node: Node) -> Push:
        stats, onward = self.stats[node._id], self.below(node)
        match node:
            case Transformer():
                return _transforming(node, stats, onward)
            case Filter():
                return _filtering(node, stats, onward)
            case Loader():
                return _loading(node, stats, onward)
            case DeBulker():
                return _debulking(node, stats, onward)
            case Bulker():
                push, flush = _bulking(node, stats, onward)
                self.flushes.append(flush)
                return push
        raise TypeError(f"{node} is a bare Node. Subclass Transformer, Filter or Loader.")


def _extract(node: Extractor, stats: NodeStats, onward: Push) -> None:
    items = _guarded(node, "extract", node.extract)
    try:
        _emit(items, stats, onward, clock())
    finally:
        items.close()


def _guarded(node: Node, phase: str, make: Callable[[], Iterable[Any]], item: Any = None) -> Generator[Any]:
    try:
        yield from make()
    except Exception as error:
        raise NodeException(node, phase, error, item) from error


def _emit(items: Iterator[Any], stats: NodeStats, onward: Push, began: float) -> float:
    for item in items:
        now = clock()
        stats.seconds += now - began
        stats.emitted += 1
        began = onward(item, now)
    now = clock()
    stats.seconds += now - began
    return now


def _transforming(node: Transformer, stats: NodeStats, onward: Push) -> Push:
    transform = keyed(node, node.transform)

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


def _filtering(node: Filter, stats: NodeStats, onward: Push) -> Push:
    ask = keyed(node, node.filter)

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


def _loading(node: Loader, stats: NodeStats, onward: Push) -> Push:
    load, leaf = keyed(node, node.load), not node._outputs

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


def _bulking(node: Bulker, stats: NodeStats, onward: Push) -> tuple[Push, Callable[[float], float]]:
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

    return push, flush


def _debulking(node: DeBulker, stats: NodeStats, onward: Push) -> Push:
    elements = keyed(node, _elements)

    def push(item: Any, began: float) -> float:
        stats.received += 1
        return _emit(_guarded(node, "debulk", lambda: elements(item), item), stats, onward, began)

    return push


def _elements(bulk: Any) -> Any:
    if isinstance(bulk, str | bytes | Mapping):
        raise TypeError(f"A DeBulker takes lists. It would tear a {type(bulk).__name__} apart.")
    return bulk


def _fanning_out(node: Node, branches: list[Push]) -> Push:
    """Only the last branch gets the item itself, once no other needs a copy of it."""
    *others, last = branches

    def push(item: Any, now: float) -> float:
        shareable = type(item) in _IMMUTABLE
        for branch in others:
            now = branch(item if shareable else _copied(node, item), now)
        return last(item, now)

    return push


def _copied(node: Node, item: Any) -> Any:
    if type(item) is dict and _IMMUTABLE.issuperset(map(type, item.values())):
        return item.copy()
    try:
        return copy.deepcopy(item)
    except Exception as error:
        error.add_note("Each branch gets its own copy of an item. To share one, give it a __deepcopy__ method.")
        raise NodeException(node, "fan-out", error, item) from error
