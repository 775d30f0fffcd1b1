"""Starts nodes, and closes each started one exactly once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from etl_assets.nodes.tree import NodeException, TreeNode


@contextmanager
def running(nodes: Sequence[TreeNode]) -> Iterator[None]:
    """Start the nodes in order, and close them in order afterwards. The first failure is the one that is raised."""
    started: list[TreeNode] = []
    failure: BaseException | None = None
    try:
        for node in nodes:
            vars(node)["aborted"] = False
            started.append(node)
            _call(node, "start")
        yield
    except BaseException as error:
        failure = error
    for node in started:
        try:
            _close(node, failure)
        except BaseException as error:
            if failure is None:
                failure = error
            elif error is not failure:
                failure.add_note(f"While closing: {error if isinstance(error, NodeException) else repr(error)}")
    if failure is not None:
        raise failure


def _close(node: TreeNode, failure: BaseException | None) -> None:
    vars(node)["aborted"] = failure is not None
    if isinstance(failure, NodeException) and failure.node is node:
        _call(node, "handle_exception", failure)
    else:
        _call(node, "finalize")


def _call(node: TreeNode, phase: str, *arguments: NodeException) -> None:
    try:
        getattr(node, phase)(*arguments)
    except Exception as error:
        if error in arguments:
            raise
        raise NodeException(node, phase, error) from error
