"""From a value, or a batch and line, back to the record as it arrived and on to what became of it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from etl_assets.columns.convert import column_for, convert
from etl_assets.core.dtypes import as_text
from etl_assets.core.errors import EtlError, PipelineError, SetupFault
from etl_assets.core.names import BATCH, LINE, natural_key, unknown
from etl_assets.engine.session import Session
from etl_assets.engine.stages import error_report
from etl_assets.engine.stored import replay, stage_rows
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery

_NO_LINES = pl.Series(LINE, dtype=pl.Int64)


@dataclass(frozen=True)
class Trace:
    batch: str
    line: int
    file: str
    hash: str
    arrived: datetime
    copy: str
    """The path of the delivery as it arrived."""
    record: str | None
    """None if the pipeline has a sensitive column."""
    fate: str
    problems: list[str]


def trace(session: Session, where: Mapping[str, str]) -> Iterator[Trace]:
    """The records that match every entry, as they were read, validated or loaded, in loaded and current deliveries."""
    shapes = session.pipeline.plan.shapes
    known = [*shapes["enrich"].origins, BATCH, LINE]
    for name in where:
        if name not in known and not shapes["enrich"].open_ended:
            raise PipelineError(unknown("column", name, known))
    values = {name: value for name, value in where.items() if name != BATCH}
    if not values or not values.get(LINE, "0").isdecimal():
        raise PipelineError(f"Give a column and its value, as in id=7, or {BATCH}=jan.csv {LINE}=14.")
    manifests = [session.store.read(where[BATCH])] if BATCH in where else session.store.summaries()
    for name in sorted((manifest.batch for manifest in manifests if manifest.deliveries), key=natural_key):
        batch = Batch.to_read(session.store, name)
        for delivery in batch.manifest.deliveries:
            if delivery is batch.manifest.live or delivery is batch.manifest.current:
                try:
                    yield from _traces(session, batch, delivery, values)
                except EtlError as error:  # An unreadable delivery has no records.
                    if isinstance(error, SetupFault):
                        raise


def _traces(session: Session, batch: Batch, delivery: Delivery, values: Mapping[str, str]) -> Iterator[Trace]:
    lines = pl.Series([int(values[LINE])]) if values.keys() == {LINE} else _search(session, batch, delivery, values)
    records = pl.concat(session.kept_file(batch, delivery).records(lines)).sort("line")
    if records.is_empty():
        return
    lines = records["line"]
    problems = _problems(batch, delivery, lines)
    loaded, outranked = _loaded(session, batch, delivery, lines), _not_shown(session, batch, delivery, lines)
    for line, record in records.iter_rows():
        fate = _fate(batch, delivery, line in problems, None if loaded is None else line in loaded)
        fate += "".join(f", {found[line]} in {label}" for label, found in outranked.items() if found.get(line))
        shown = None if session.pipeline.plan.sensitive else record
        copy = str(batch.copy_of(delivery))
        yield Trace(
            batch.name, line, delivery.file, delivery.hash, delivery.arrived, copy, shown, fate, problems.get(line, [])
        )


def _search(session: Session, batch: Batch, delivery: Delivery, values: Mapping[str, str]) -> pl.Series:
    found = [_matching(session, replay(session, batch, delivery, stage), values) for stage in ("extract", "validate")]
    with suppress(EtlError):  # A held or stale batch has no result that stands.
        found.append(_matching(session, stage_rows(session, batch, delivery, "enrich"), values))
    return pl.concat(found)


def _matching(session: Session, frames: Iterable[pl.DataFrame], values: Mapping[str, str]) -> pl.Series:
    found = [_NO_LINES]
    for frame in frames:
        if not values.keys() <= frame.schema.keys():
            break
        found.append(frame.filter(_equals(session, frame[name], value) for name, value in values.items())[LINE])
    return pl.concat(found)


def _equals(session: Session, values: pl.Series, wanted: str) -> pl.Expr:
    same = as_text(pl.lit(values), values.dtype).str.strip_chars().fill_null("") == wanted.strip()
    with suppress(PipelineError):
        typed = convert(pl.Series([wanted]), column_for(values.dtype), session.pipeline.validation.spelling).values
        return same | pl.lit(values == typed).fill_null(False)
    return same


def _problems(batch: Batch, delivery: Delivery, lines: pl.Series) -> dict[int, list[str]]:
    """From the rejects CSV, which outlasts pruning."""
    found: dict[int, list[str]] = {}
    if (path := batch.folder_of(delivery) / error_report.REJECTS).exists():
        rejects = pl.scan_csv(path, infer_schema=False, glob=False).select(
            pl.col("line").cast(pl.Int64), "column", "message"
        )
        for line, column, message in rejects.filter(pl.col("line").is_in(lines.implode())).collect().iter_rows():
            found.setdefault(line, []).append(f"{column}: {message}" if column else message)
    return found


def _loaded(session: Session, batch: Batch, delivery: Delivery, lines: pl.Series) -> set[int] | None:
    """Those of `lines` that were handed to load, if the pipeline could filter and they are still stored."""
    record = delivery.stages.get("load")
    if record is None or not record.stored or record.pruned:
        return None
    return {
        line
        for frame in batch.rows(delivery, record)
        for line in frame[LINE].filter(frame[LINE].is_in(lines.implode()))
    }


def _not_shown(session: Session, batch: Batch, delivery: Delivery, lines: pl.Series) -> dict[str, dict[int, str]]:
    if delivery is not batch.manifest.live:
        return {}
    pipeline, places = session.pipeline, lines.to_frame(LINE)
    return {
        target.label(pipeline.root, batch.name): dict(
            zip(lines, target.not_shown(pipeline.name, batch.name, places, session.publisher), strict=True)
        )
        for target in session.destinations
    }


def _fate(batch: Batch, delivery: Delivery, has_problems: bool, handed: bool | None) -> str:
    published = delivery is batch.manifest.live and delivery.outcome.status in ("loaded", "incomplete")
    if has_problems:
        return "partly loaded" if handed and published else "rejected"
    if handed is False:
        return "filtered"
    if delivery is not batch.manifest.live:
        return "held"
    return "loaded or filtered" if handed is None and (delivery.outcome.counts.filtered or not published) else "loaded"
