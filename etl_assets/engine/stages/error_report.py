"""The error_report stage: a report for people, as Markdown and as one HTML page, and the complete rejects."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from etl_assets.core.problems import NO_PROBLEMS
from etl_assets.engine.result import BatchResult
from etl_assets.engine.stages import rejects
from etl_assets.engine.stages.rejects import Group, Groups
from etl_assets.store.home import replace_file, replacing

if TYPE_CHECKING:
    import jinja2

HTML, MARKDOWN, REJECTS = "report.html", "report.md", "rejects.csv"

_TOTAL = re.compile(r"\W*(grand |sub)?(total|sum)\b", re.IGNORECASE)
_VERDICTS = {
    "loaded": "Loaded",
    "incomplete": "Loaded, with some remote enrichment missing",
    "held": "Held: nothing was loaded",
    "failed": "Failed: a system was at fault, not the file",
    "pending": "Checked, and not loaded yet",
    "undone": "Undone: no rows are loaded",
}
_CURES = {
    "required": "Fill in this column in every record.",
    "type": "Correct these values, or write them as the other values of the column are written.",
    "min": "Check these values: they are lower than agreed.",
    "max": "Check these values: they are higher than agreed.",
    "one_of": "Use one of the agreed values, in the same spelling.",
    "matches": "Write these values in the agreed form.",
    "unique": "Send each of these values once. The first valid record was kept.",
    "lookup": "Use a known code, or have these added to the lookup table.",
    "references": "Use a known value, or have these added to the table that they refer to.",
    "key": "Fill in this column, by which records are told apart.",
}
_CURE_BY_STAGE = {
    "extract": "Export these records again. A value that holds the separator or a line break needs quotes around it.",
    "validate": "Correct these records so that the rule holds.",
}


def write_rejects(folder: Path, frames: Iterable[pl.DataFrame]) -> list[Group]:
    groups, frames = Groups(), iter(frames)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / REJECTS) as file:
        rejects.write_header((first := next(frames, NO_PROBLEMS)).columns, file)
        for frame in chain([first], frames):
            if frame.height:
                rejects.write_rows(frame, file)
                groups.add(frame)
    return groups.most_frequent()


def write_pages(folder: Path, result: BatchResult, groups: list[Group]) -> None:
    notes = {note: count for record in result.stages.values() for note, count in record.notes.items()}
    skipped = [line for record in result.stages.values() for line in record.skipped]
    facts = {
        "result": result,
        "verdict": _VERDICTS[result.status],
        "groups": groups,
        "warned": [one for record in result.stages.values() for one in record.warned.values()],
        "notes": notes,
        "skipped": skipped,
        "parts": [part for record in result.stages.values() for part in record.parts],
        "unlisted": sum(record.skipped_in_all for record in result.stages.values()) - len(skipped),
    }
    for name in (HTML, MARKDOWN):
        replace_file(folder / name, _templates().get_template(name).render(facts).encode(errors="backslashreplace"))


def cure(group: Group) -> str:
    if group.count == 1 and _TOTAL.match(group.examples[0]["record"] or ""):
        return 'This looks like a total. Leave it out of the file, or set "skip_footer" under extract.'
    return _CURES.get(group.rule) or _CURE_BY_STAGE.get(group.stage, "Check the values that this step works on.")


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(cure=cure, number="{:,}".format, short=_short, literal=_literal)
    return environment


def _short(text: str | None) -> str:
    visible = re.sub(
        r"[\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069]", lambda found: repr(found[0])[1:-1], (text or "")[:201]
    )
    return visible if len(visible) <= 200 else visible[:200] + "…"


def _literal(text: str | None) -> str:
    """Text that Markdown shows as it is: no link, image, HTML or table cell comes of it."""
    escaped = re.sub(
        r"[\\`*\[\]|~#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join((text or "").split())
    )
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
