"""Runs parts of a stream's work in threads, so that reading, computing and writing overlap."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def ahead(items: Iterable[T]) -> Generator[T, None, None]:
    """Yield `items`, while a thread prepares the next one. Close it to wait for that thread."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(_take, source)
        while taken := coming.result():
            coming = pool.submit(_take, source)
            yield taken.pop()


def _take(source: Iterator[T]) -> list[T]:
    """The next item in a list, or an empty list at the end."""
    return next(([item] for item in source), [])


def in_parallel(function: Callable[[T], R], items: Iterable[T], workers: int = 2) -> Iterator[R]:
    """Like `map`, in threads. Results keep their order, and at most `workers` items are under way at once."""
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) == workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
