"""The error_report stage: the report for the sender, as Markdown and as one HTML page, and the complete rejects."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from threading import Lock, Thread
from typing import TYPE_CHECKING

import polars as pl

from etl_assets.core.problems import NO_PROBLEMS
from etl_assets.engine.report.contents import Report
from etl_assets.engine.stages import rejects
from etl_assets.engine.stages.rejects import Group, Groups
from etl_assets.store.home import replace_file, replacing

if TYPE_CHECKING:
    import jinja2

HTML, MARKDOWN, REJECTS = "report.html", "report.md", "rejects.csv"
_COMPILING = Lock()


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


def write_pages(folder: Path, report: Report) -> None:
    for name, template in _templates().items():
        replace_file(folder / name, template.render(report=report).encode(errors="backslashreplace"))


@cache
def preload_templates() -> None:
    """Compile the pages' templates in a thread, for a caller that is about to wait and leave a core idle."""

    def load() -> None:
        with suppress(Exception):  # `write_pages` meets it again, and its caller tells of it.
            _templates()

    Thread(target=load).start()


def _templates() -> dict[str, "jinja2.Template"]:
    with _COMPILING:
        return _compiled()


@cache
def _compiled() -> dict[str, "jinja2.Template"]:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(number="{:,}".format, short=_short, literal=_literal)
    return {name: environment.get_template(name) for name in (HTML, MARKDOWN)}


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
