"""From SQL text to Polars expressions.

`syntax` parses the text into calls, `functions` is the table of what can be called, and `compiler` joins the two into a
`Program`. The other modules hold the functions' bodies, by subject.
"""

import polars as pl

NOW, TODAY = "_now", "_today"
"""The names under which the run's instant and its day reach an expression."""


def named(name: str) -> pl.Expr:
    """The column of exactly this name. `pl.col` would take one such as ^a$ or * for a pattern."""
    return pl.col(f"^{pl.escape_regex(name)}$" if name[:1] in "^*" else name)
