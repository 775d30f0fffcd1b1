"""Edits a sample's `control` section, which names the rows that are not records."""

from collections import deque
from contextlib import suppress

from etl_assets.core.errors import Held
from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.formats.control import kind_of
from etl_assets.formats.headers import free_name
from etl_assets.formats.labels import has_label
from etl_assets.pipeline.draft.patterns import literal, start_pattern
from etl_assets.pipeline.draft.sample import Line, Sample

_MOST_CONTROL_ROWS = 30
REQUIRED = ("total", "head", "tail")
"""The kinds of control row whose absence shows that a file is cut off."""


def has_room_for_control(sample: Sample) -> bool:
    """Whether another control row may be added. There is a limit, since each costs two passes over the sample."""
    return len(sample.control) < _MOST_CONTROL_ROWS


def add_control_pattern(sample: Sample, kind: str, pattern: str, question: str = "") -> str:
    """Add a control row for the lines that match `pattern`, and return its name."""
    name = free_name(kind, sample.control)
    sample.control[name] = {"matches": pattern} | ({} if kind in REQUIRED else {"required": False})
    sample.questions |= {name: question} if question else {}
    return name


def add_control_row(sample: Sample, kind: str, row: Line, *, sure: bool, like_a_record: bool = False) -> str:
    """Add a control row for this line, and return its name.

    It matches the line's start if no record has the same, or else all of it. Unless it is `sure`, the draft asks.
    """
    control, name = sample.control, add_control_pattern(sample, kind, start_pattern(row.text))
    info = FileInfo()
    with suppress(Held):
        deque(sample.chunks(Layout({}), info), maxlen=0)
    rows = info.skipped_counts[kind_of(name)]
    if rows > 1 and kind == "total" and has_label(row.text, row.cells.values()):
        sample.questions[name] = f"Are all {rows:,} rows that match {control[name]['matches']} totals?"
        control[name]["repeats"] = True
        return name
    if rows != 1:
        control[name]["matches"] = f"^{literal(row.text)}$"
    if not sure:
        sample.questions[name] = f"Is line {row.line}, which matches {control[name]['matches']}, no record?"
    if like_a_record:
        sample.footers.add(name)
        sample.footer_count += 1
    return name


def remove_control_rows(sample: Sample, names: list[str]) -> None:
    """Take these rows out of `control`."""
    for name in names:
        del sample.control[name]
        sample.questions.pop(name, None)
        sample.footer_count -= name in sample.footers
        sample.footers.discard(name)
