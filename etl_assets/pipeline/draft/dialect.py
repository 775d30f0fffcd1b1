"""Detects what must be known before a sample's records can be read: its format, and how its lines are split."""

from contextlib import suppress
from dataclasses import replace

import polars as pl

from etl_assets.core.errors import Held
from etl_assets.formats.content import shown_sign
from etl_assets.formats.csv_start import Head
from etl_assets.formats.kinds import DELIMITERS
from etl_assets.formats.reading import FORMATS
from etl_assets.formats.text import utf8_blocks
from etl_assets.pipeline.draft.control import add_control_pattern
from etl_assets.pipeline.draft.delimiters import is_fixed_width, is_split_by_spaces, rare_delimiter
from etl_assets.pipeline.draft.patterns import literal
from etl_assets.pipeline.draft.record_types import Lines, control_patterns, lacks_header
from etl_assets.pipeline.draft.retries import scan
from etl_assets.pipeline.draft.sample import Sample

_QUOTE_QUESTION = """Are the apostrophes around some values quotes? Then write "'", or else remove this entry."""


def detect_format(sample: Sample) -> None:
    """Find the sample's format by its name, or else by its first bytes. Any other text is taken for CSV."""
    try:
        with sample.opened() as content:
            sample.format = content.format
    except Held as held:
        if "format" in sample.settings or "does not tell the format" not in str(held):
            raise
        with sample.path.open("rb") as file:
            start = file.read(512)
        shown = (name for name in FORMATS.names() if shown_sign(FORMATS[name].signs, start))
        sample.settings["format"] = next(shown, "csv")
        detect_format(sample)


def detect_dialect(sample: Sample) -> None:
    """Find a text file's delimiter and quote, or that it has fixed widths, and the rows that a record type marks."""
    with sample.opened() as content:
        head = Head(next(utf8_blocks(content), b"").decode(), content.reading)
    if delimiter := rare_delimiter(head) or (" " if is_split_by_spaces(head) else ""):
        sample.settings["delimiter"] = delimiter
    is_fixed = not delimiter and is_fixed_width(head)
    usual, width = head.steadiest(DELIMITERS)
    as_lines = {"format": "fixed", "encoding": sample.settings.get("encoding", "utf-8")}
    texts = Sample(sample.path, sample.name, settings=as_lines).lines()["text"]
    lines = Lines(texts, delimiter or ("" if is_fixed or width == 1 else usual))
    if lines.delimiter:
        _detect_quote(sample, lines)
    marked = control_patterns(lines := replace(lines, quote=sample.settings.get("quote", lines.quote)))
    kinds = {each.kind for each in marked}
    if is_fixed or (not lines.delimiter and kinds >= {"head", "tail"}):
        sample.format = sample.settings["format"] = "fixed"
    elif not lines.delimiter:
        return
    elif "head" in kinds and lacks_header(lines):
        sample.settings["header"] = False
    for kind, pattern, sure in marked:
        question = "" if sure else f"Are the rows that match {pattern} no records?"
        name = add_control_pattern(sample, kind, pattern, question)
        sample.control[name] |= {"repeats": True} if kind.startswith("type") else {}


def _detect_quote(sample: Sample, lines: Lines) -> None:
    """Take apostrophes for quotes if the sample reads so.

    The draft asks, unless the first line and most others have them.
    """

    def quoted(quote: str) -> pl.Series:
        delimiter = literal(lines.delimiter)
        return lines.texts.str.contains(
            f"(?:^|{delimiter}){quote}(?:[^{quote}]|{quote}{quote})*{quote}(?:{delimiter}|$)"
        )

    if (found := quoted("'")).sum() <= quoted('"').sum():
        return
    with suppress(Held):
        scan(sample.copy(settings=sample.settings | {"quote": "'", "control": {}}))
        sample.settings["quote"] = "'"
        if not (found[0] and found.sum() * 2 > len(found)):
            sample.doubts["quote"] = _QUOTE_QUESTION
