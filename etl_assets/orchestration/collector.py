"""Spares a process of Dagster's the search for garbage among its imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def kept_for_good() -> Iterator[None]:
    """Python's collector passes over all that exists when the block ends, and does not run within it.

    Modules last as long as the process. Yet it would search them several times while they load, now and then in a
    run, and again at exit.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        if was_on:
            gc.enable()
