"""Fills in the templates. Whatever goes into one is escaped, and has its secrets masked."""

import os
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from babel.dates import format_timedelta
from markupsafe import Markup, escape
from starlette.responses import Response

from etl_assets.core.counts import counted
from etl_assets.core.secrets import redact
from etl_assets.desk.forms import LARGEST_UPLOAD, LONGEST_TEXT
from etl_assets.desk.site import Site
from etl_assets.engine.links import desk_path
from etl_assets.pipeline.declaration import Pipeline

TEMPLATES = Path(__file__).with_name("templates")


class Renderer:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._folder = f"{site.pipelines if site.pipelines.is_dir() else site.pipelines.parent}{os.sep}"
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(TEMPLATES),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=_shown,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters.update(number="{:,}".format, counted=counted, ago=_ago, nearby=self._nearby)
        self._templates.globals.update(link=self.link, in_dagster=self._in_dagster, prefix=site.prefix)
        self._templates.globals.update(largest_upload=LARGEST_UPLOAD // 2**20, longest_text=LONGEST_TEXT)

    def page(self, template: str, status: int = 200, /, **facts: object) -> Response:
        text = self._templates.get_template(f"{template}.html").render(facts)
        return Response(text.encode(errors="backslashreplace"), status, media_type="text/html")

    def link(self, pipeline: str, batch: str | None = None, part: str = "", **query: object) -> Markup:
        asked = urlencode({name: value for name, value in query.items() if value})
        return escape(self._site.prefix + desk_path(pipeline, batch) + (part and f"/{part}") + (asked and f"?{asked}"))

    def _in_dagster(self, pipeline: Pipeline, batch: str | None = None) -> Markup | None:
        if not self._site.dagster_url:
            return None
        from etl_assets.orchestration.links import partitions_path  # A desk by itself needs no Dagster.

        return escape(self._site.dagster_url.rstrip("/") + partitions_path(pipeline, batch))

    def _nearby(self, text: str) -> str:
        """Without the project's own folder before each path."""
        return text.replace(self._folder, "") if self._folder != os.sep * 2 else text


def _shown(value: object) -> object:
    return redact(value) if type(value) is str else "" if value is None else value


def _ago(moment: datetime) -> str:
    gap = moment - datetime.now(UTC)
    return "just now" if -60 < gap.total_seconds() <= 0 else format_timedelta(gap, add_direction=True, locale="en")
