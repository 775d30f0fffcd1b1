"""Finds the rows that open a section among the records, such as "Account,002"."""

import re
from collections import deque

import polars as pl

from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.formats.labels import has_label
from etl_assets.pipeline.draft.control import add_control_pattern, has_room_for_control, remove_control_rows
from etl_assets.pipeline.draft.guess import guess
from etl_assets.pipeline.draft.patterns import literal
from etl_assets.pipeline.draft.retries import scan
from etl_assets.pipeline.draft.sample import Sample

_LABEL = r"""["']?[^\W\d][^\d,;|\t:]*[,;|\t:]?"""
"""The words that a row starts with, and the sign that ends them."""


def find_section_heads(sample: Sample) -> None:
    """Add such rows to the sample's `control`.

    They start as a title does, or are short and have a word where the records have a number or a date.
    """
    info = FileInfo()
    deque(sample.chunks(Layout({}), info), maxlen=0)
    titles = [line for line in info.skipped if line.kind.removeprefix("control ").startswith("title")]
    short = [text for text in sample.misfits if _filled(text) < len(sample.headers) and text != sample.last.text]
    models = [line.text for line in titles] + (short if short and _starts_with_a_value(sample) else [])
    labels = {
        found[0]: _filled(text) for text in models if (found := re.match(_LABEL, text)) and not has_label(text, ())
    }
    texts = sample.lines()["text"] if labels else pl.Series(dtype=pl.String)
    for label, cells in labels.items():
        alike = texts.filter(texts.str.starts_with(label))
        if 0 < len(alike) < len(texts) and set(map(_filled, alike)) == {cells} and has_room_for_control(sample):
            named = {line.kind.removeprefix("control ") for line in titles if line.text.startswith(label)}
            remove_control_rows(sample, [name for name in sample.control if name in named])
            pattern = f"^{literal(label)}"
            add_control_pattern(sample, "section", pattern, f"Are the rows that match {pattern} no records?")
            scan(sample)


def _starts_with_a_value(sample: Sample) -> bool:
    cells = {row.cells[sample.headers[0]] for row in sample.first if not has_label(row.text, ())}
    return not guess(pl.Series(sorted(cells - {""}), dtype=pl.String), ".").is_text


def _filled(text: str) -> int:
    return sum(bool(cell.strip("\"' ")) for cell in re.split(r"[,;|\t]", text))
