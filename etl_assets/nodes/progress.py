"""Shows a flow's counts on a terminal while it runs."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from etl_assets.nodes.tree import NodeStats


def shown(stats: Mapping[str, NodeStats]) -> AbstractContextManager[Any]:
    """Show a live table of the counts, if stderr is a terminal.

    Rich's own thread reads them, so no item waits for it.
    """
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console
    from rich.live import Live
    from rich.table import Column, Table
    from rich.text import Text

    def table() -> Table:
        counts = Table("node", *(Column(name, justify="right") for name in ("in", "out", "seconds")), box=None)
        for name, node in stats.items():
            counts.add_row(Text(name), f"{node.received:,}", f"{node.emitted:,}", f"{node.seconds:.1f}")
        return counts

    # Redirecting a piped stdout would send what loaders print to the terminal.
    return Live(get_renderable=table, console=Console(stderr=True), redirect_stdout=sys.stdout.isatty())
