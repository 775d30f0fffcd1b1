"""Fixed width: which of two columns the blanks between them belong to."""

import re
from typing import NamedTuple

import polars as pl

DAY = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_NUMBER = r"^(?:[^\pL]*[\d)-](?: ?[CD]R)?|\s*)$"
_WIDEST_SEPARATOR = 2


class Gap(NamedTuple):
    cut: int
    """Where the right column starts."""
    sure: bool
    """No longer value in a later file will cross the cut."""


def gap_between(left: range, right: range, texts: pl.Series, names: str, rule: str) -> Gap:
    """Where to cut between two columns.

    The blanks go to the column that grows into them. If both do, the right one gets them: that is most often a number,
    and a text that runs into it then makes a reject.
    """
    grows_left = _grows_left(right, texts, names)
    cut = min(left.stop + 1, right.start) if grows_left else right.start
    is_ruled = len(rule[left.stop - 1 : right.start + 1].split()) == 2
    if is_ruled and right.start - left.stop <= _WIDEST_SEPARATOR:
        return Gap(cut, sure=True)
    # Words that are one space apart may be one heading.
    is_one_heading = re.fullmatch(r"\S \S", names[left.stop - 1 : right.start + 1])
    starts, ends = _alignment(left, texts, names)
    return Gap(cut, not is_one_heading and (not grows_left or (ends and not starts)))


def _grows_left(span: range, texts: pl.Series, names: str) -> bool:
    """Whether a column is aligned on the right. Where the sample does not show it, numbers are taken to be."""
    values = texts.str.slice(span.start, len(span))
    starts, ends = _alignment(span, texts, names)
    if starts != ends:
        return ends
    has_full_width = values.str.contains(f"^0[0-9]{{3}}|{DAY}$").all()
    return not has_full_width and values.str.strip_chars_end().str.contains(_NUMBER).all()


def _alignment(span: range, texts: pl.Series, names: str) -> tuple[bool, bool]:
    """Whether the heading and all values start where the span starts, and whether they end where it ends."""
    values = pl.concat([texts, pl.Series([names])]).str.slice(span.start, len(span)).str.pad_end(len(span))
    filled = values.filter(values.str.contains(r"\S"))
    return not filled.str.starts_with(" ").any(), not filled.str.ends_with(" ").any()
