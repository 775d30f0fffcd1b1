"""Converts a column by trying its spellings in turn, so that a clean column never pays for the rare ones."""

from collections.abc import Callable, Iterable

import polars as pl

Attempt = Callable[[pl.Series], pl.Series]
"""Text to values, with null for each text that it cannot read."""


def first_of(attempts: Iterable[Attempt], text: pl.Series) -> pl.Series:
    """Read each text by the first attempt that can. Each attempt sees only the texts that those before it left."""
    remaining = iter(attempts)
    values = next(remaining)(text)
    for attempt in remaining:
        if values.null_count() == text.null_count():
            break
        at = unread(text, values)
        values = patch(values, at, attempt(text.gather(at)))
    return values


def unread(text: pl.Series, values: pl.Series) -> pl.Series:
    """The positions of the texts that have no value yet."""
    return (values.is_null() & text.is_not_null()).arg_true()


def patch(values: pl.Series, at: pl.Series, found: pl.Series) -> pl.Series:
    """`values`, with `found` put at the positions `at`."""
    if found.null_count() == len(found):
        return values
    return found if len(found) == len(values) else values.clone().scatter(at, found)


def only_if(pattern: str, attempt: Attempt) -> Attempt:
    """Keep from `attempt` the texts that do not wholly match, since Polars' own parsers are lenient."""
    return lambda text: attempt(where(text.str.contains(f"^(?:{pattern})$"), text))


def where(condition: pl.Series, values: pl.Series) -> pl.Series:
    """`values`, with null where the condition is not true."""
    return values if condition.all() else values.zip_with(condition.fill_null(False), values.clear(1))


def reads(attempts: Iterable[Attempt], text: pl.Series) -> pl.Series:
    """Whether each text is a value to one of the attempts."""
    return text.is_not_null() if text.null_count() == len(text) else first_of(attempts, text).is_not_null()


def said(holds: pl.Series, words: str) -> pl.Expr:
    """The words for the texts of which they hold, and nothing for the others."""
    return pl.when(holds).then(pl.lit(words)).otherwise(pl.lit(""))
