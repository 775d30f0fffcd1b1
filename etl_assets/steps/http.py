"""Columns from a web service, asked once for each distinct URL."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, Literal, Self
from urllib.parse import quote

import polars as pl
from pydantic import field_validator, model_validator

from etl_assets.columns.checks import Checks
from etl_assets.columns.column import Column, Spelling
from etl_assets.core.dtypes import as_text
from etl_assets.core.model import OneOrMore, listed
from etl_assets.core.secrets import is_secret_header, mask_urls
from etl_assets.core.spool import Spool
from etl_assets.steps.base import Context, Frames, Step
from etl_assets.steps.http_memo import Answer, Memo
from etl_assets.steps.http_options import CallOptions

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_FIXED_HOST = re.compile(r"https?://[^/?#{}\s]+([/?][^#]*)?", re.IGNORECASE)
_CLIMBS = re.compile(r"(^|[/\\])\.\.?([/\\;]|$)")
"""Escaping does not stop these: a server may unescape a slash before it resolves the dots."""


class Http(Step, CallOptions):
    """Adds columns from [a web service](remote.md#the-http-step).

    Each distinct URL is asked once, with GET, and must answer with a JSON object. Besides its `fields`, the step adds
    the columns `enriched` and `error`.

    Example:
        - http:
            url: https://crm.example.com/customers/{id}
            token: ${CRM_TOKEN}
            fields: {tier: text, credit: decimal}
    """

    prefix: str = ""
    """Goes before the names `enriched` and `error`, so that a pipeline can have a second `http` step."""
    on_failure: Literal["keep", "reject"] = "keep"
    """What to do with a row whose call fails. `keep` passes it on with null fields, `enriched` false and the reason in
    `error`, and the batch is `incomplete` until a later run gets the answer. `reject` sets the row aside, and counts it
    against the gate."""

    @field_validator("url")
    @classmethod
    def _fixed_host(cls, url: str) -> str:
        if not _FIXED_HOST.fullmatch(url) or set(_PLACEHOLDER.sub("", url)) & set("{}"):
            raise ValueError("write http(s)://host/path/{column}. A {column} may stand in the path or the query only.")
        return url

    @field_validator("fields", mode="before", json_schema_input_type=OneOrMore[str] | dict[str, Column])
    @classmethod
    def _text_by_default(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return fields
        if not all(isinstance(name, str) for name in listed(fields)):
            raise ValueError("give a list of names, or names with their types as under validate.columns.")
        return {name: {} for name in listed(fields)}

    @model_validator(mode="after")
    def _usable_fields(self) -> Self:
        for name, column in self.fields.items():
            if name in self._status:
                raise ValueError(f'the step adds "{name}" itself. Name the field otherwise and give it a "header".')
            if column.unique:
                raise ValueError('"unique" has no use in "fields", since rows share answers.')
        self.checks(Spelling())
        return self

    @property
    def _status(self) -> tuple[str, str]:
        return f"{self.prefix}enriched", f"{self.prefix}error"

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(_PLACEHOLDER.findall(self.url)))

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        return dict.fromkeys(self.fields, self.reads) | dict.fromkeys(self._status, ())

    @property
    def sensitive(self) -> Iterable[str]:
        return [name for name, column in self.fields.items() if column.sensitive]

    @property
    def external(self) -> bool:
        return True

    def checks(self, spelling: Spelling) -> Checks:
        """The checks of an answer's fields.

        An answer has to give each field that has no default. JSON's decimal mark is a point, whatever the file's.
        """
        columns = {
            name: column if column.optional else column.model_copy(update={"required": True})
            for name, column in self.fields.items()
        }
        return Checks(columns, Spelling(timezone=spelling.timezone))

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        """Collect the URLs of all rows, ask them, and then add the answers.

        All URLs are known before the first is asked, so the end of a chunk never idles the connections.
        """
        from etl_assets.steps.http_calls import ask_all  # Checking a pipeline needs no HTTP library.

        kept = context.memo / f"http-{self._identity()}.sqlite" if context.memo and not context.dry_run else None
        spool, checks = Spool(context.scratch), self.checks(context.spelling)
        with closing(Memo(kept)) as memo:
            for frame in frames:
                spool.append(frame)
                memo.want(url for url in self._urls(frame)[0] if isinstance(url, str))
            unasked = Answer(problem="not asked in a dry run", excused=True)
            if not context.dry_run:
                unasked = ask_all(self, checks, memo, context)
            for frame in spool:
                urls, rows = self._urls(frame)
                answers = [memo.get(url) or unasked if isinstance(url, str) else url for url in urls]
                yield self._enriched(frame, self._table(answers, checks)[rows], context)

    def _identity(self) -> str:
        """A hash of what decides an answer besides its URL. A new token or cookie is no reason to ask again."""
        headers = {name: value for name, value in self.sent_headers.items() if not is_secret_header(name)}
        declared = (mask_urls(self.url), self.fields, headers, self.allow_missing)
        return hashlib.sha256(repr(declared).encode()).hexdigest()[:16]

    def _urls(self, frame: pl.DataFrame) -> tuple[list[str | Answer], pl.Series]:
        """For each distinct key its URL, or why it has none; and for each row the position of its key."""
        if not self.reads:
            return [self._url({})] if frame.height else [], pl.zeros(frame.height, pl.UInt32, eager=True)
        keys = frame.select(
            as_text(pl.nth(frame.get_column_index(name)), frame.schema[name]).alias(str(at))
            for at, name in enumerate(self.reads)
        )
        distinct = keys.unique(maintain_order=True)
        rows = keys.join(distinct.with_row_index(), keys.columns, "left", nulls_equal=True, maintain_order="left")
        names = self.reads
        return [self._url(dict(zip(names, key, strict=True))) for key in distinct.iter_rows()], rows["index"]

    def _url(self, values: dict[str, str]) -> str | Answer:
        for name, value in values.items():
            if not (value or "").strip():
                return Answer(problem=f'"{name}" is blank', excused=self.allow_missing)
            if _CLIMBS.search(value):
                return Answer(problem=f'"{name}" has dots that would change the path of the URL')
        return _PLACEHOLDER.sub(lambda found: quote(values[found[1]], safe=""), self.url)

    def _table(self, answers: list[Answer], checks: Checks) -> pl.DataFrame:
        """A row for each answer: its typed fields, the two status columns, and whether it counts as a failure."""
        blank = [None] * len(self.fields)
        text = [answer.fields or blank for answer in answers]
        typed, _ = checks.apply(pl.DataFrame(text, dict.fromkeys(self.fields, pl.String), orient="row"))
        problem = pl.Series(self._status[1], [answer.problem for answer in answers], pl.String)
        failed = pl.Series("", [answer.failed for answer in answers], pl.Boolean)
        # A default fills a gap in an answer, and must not pass for an answer that never came.
        fields = typed.select(pl.when(problem.is_null()).then(pl.all()).name.keep())
        return fields.hstack([problem.is_null().alias(self._status[0]), problem, failed])

    def _enriched(self, frame: pl.DataFrame, table: pl.DataFrame, context: Context) -> pl.DataFrame:
        failed, (enriched, error) = table[""], self._status
        frame = frame.hstack(table.drop(""))
        if excused := int((~failed & ~frame[enriched]).sum()):
            what = "skipped" if context.dry_run else "misses"
            context.tally.notes[f"http {what}: {', '.join(self.fields)}"] += excused
        if self.on_failure == "reject":
            return context.reject(frame, failed, self.name, frame[error].filter(failed), next(iter(self.reads), None))
        context.tally.incomplete += int(failed.sum())
        return frame
