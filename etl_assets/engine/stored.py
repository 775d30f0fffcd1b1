"""A delivery's stored stage results: whether they can be reused, and their rows and problems."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from operator import attrgetter
from types import MappingProxyType
from typing import TypeVar

import polars as pl

from etl_assets.core.dtypes import JSON, TIMESTAMP, type_name
from etl_assets.core.errors import Failed, Held
from etl_assets.core.names import BATCH
from etl_assets.core.places import Places
from etl_assets.core.problems import no_problems
from etl_assets.core.spool import Spool
from etl_assets.engine.advice import advised, cures_for
from etl_assets.engine.meter import Preview
from etl_assets.engine.references import References
from etl_assets.engine.result import Previews
from etl_assets.engine.session import Session
from etl_assets.engine.stages.enrich import enrich
from etl_assets.engine.stages.load import as_loaded
from etl_assets.engine.stages.rejects import all_problems
from etl_assets.engine.stages.transform import transform
from etl_assets.engine.stages.validate import REFERENCES, validate
from etl_assets.pipeline.declaration import ROW_STAGES
from etl_assets.steps.base import Context
from etl_assets.store.batch import Batch
from etl_assets.store.records import Delivery, StageRecord

T = TypeVar("T")
Seen = Callable[[str, pl.DataFrame], None]
"""Is given a stage's name and some of its rows."""
Records = Mapping[str, StageRecord]
_TYPES = {
    type_name(dtype): dtype
    for dtype in (pl.Int64(), pl.Decimal(38, 2), pl.Float64(), pl.Boolean(), pl.Date(), TIMESTAMP, JSON)
}


class NotReady(Failed):
    """A stage was asked for without the stored result that it starts from."""


def reusable(session: Session, batch: Batch, delivery: Delivery, stages: Sequence[str]) -> dict[str, StageRecord]:
    """The stored results of these stages. Raises NotReady unless each is there and up to date."""

    def stands(stage: str, record: StageRecord | None) -> bool:
        if record is None or (record.pruned and (record.stored or record.problems)):
            return False
        return record.version == session.versions.stages[stage]

    for records in (delivery.partial, delivery.stages):
        if all(stands(stage, records.get(stage)) for stage in stages):
            return {stage: records[stage] for stage in stages}
    records = delivery.partial or delivery.stages
    stage = next(stage for stage in stages if not stands(stage, records.get(stage)))
    pruned = stage in records and records[stage].pruned
    state = "out of date" if stage in records and not pruned else "missing"
    how = " with force" if pruned else ""
    why = f" The batch is held: {delivery.outcome.message}" if session.is_held(delivery) else ""
    raise NotReady(f"The result of {stage} for {batch.name} is {state}. Run {stage} and the stages after it{how}.{why}")


def rows_differ(session: Session, delivery: Delivery) -> bool:
    """Whether the pipeline has changed in a stage before load."""
    return "enrich" not in delivery.stages or delivery.stages["enrich"].version != session.versions.stages["enrich"]


def inputs_changed(session: Session, batch: Batch, delivery: Delivery) -> bool:
    """Whether a remote input differs from the one that the delivery was loaded with. This fetches them."""
    fetched = (item for record in delivery.stages.values() for item in record.fetched.items())
    if any(session.inputs.hash(name) != digest for name, digest in fetched):
        return True
    return any(map(session.inputs.query, session.pipeline.plan.inputs_of("validate"))) and _refers_otherwise(
        session, batch, delivery
    )


def _refers_otherwise(session: Session, batch: Batch, delivery: Delivery) -> bool:
    """Whether `references` would now reject other records.

    Its query is seldom read whole, so it has no hash. It is asked again about the batch's values.
    """
    record, found = delivery.stages["validate"], Spool(batch.scratch)
    if record.pruned and record.problems:
        return True
    context = replace(context_for(session, batch, delivery, record.now, list), report=found.append)
    deque(validate(session.kept_file(batch, delivery).chunks(), session.pipeline, context), maxlen=0)
    now, then = Places(_unreferenced(found)), Places(_unreferenced(batch.problems(delivery, record)))
    return len(now) != len(then) or not all(then.has(frame).all() for frame in _unreferenced(found))


def _unreferenced(found: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    return (frame.filter(frame["rule"] == REFERENCES) for frame in found)


def check_copy(batch: Batch, delivery: Delivery) -> None:
    if not batch.is_intact(delivery):
        raise Failed(f"The kept copy of {delivery.file} is damaged or was altered. Run the file itself with --resend.")


def context_for(
    session: Session, batch: Batch, delivery: Delivery, now: datetime, problems: Callable[[], list[Spool]]
) -> Context:
    """The context in which to run a stage again, with its rejects discarded. `problems` gives those found so far."""
    plan = session.pipeline.plan

    def rejected_with(column: str) -> Places:
        places = Places(found for spool in problems() for found in spool)
        columns = plan.shapes["enrich"].sources([column]) | {column}
        return session.kept_file(batch, delivery).with_a_value(places, columns)

    return Context(
        batch=batch.name,
        now=now,
        spelling=session.pipeline.validation.spelling,
        input=session.inputs.table,
        memo=None if session.dry_run else batch.memo(delivery),
        dry_run=session.dry_run,
        hide_values=bool(plan.sensitive),
        report=lambda _: None,
        rejected_with=rejected_with,
        not_in_input=References(session.pipeline.validation.columns, session.inputs).missing,
    )


def replay(
    session: Session,
    batch: Batch,
    delivery: Delivery,
    stage: str,
    records: Records = MappingProxyType({}),
    seen: Seen | None = None,
) -> Iterator[pl.DataFrame]:
    """The rows that left a stage: as they were stored, or else made again from the kept copy.

    `seen` is shown the rows of each earlier stage that is read or run on the way.
    """
    record = records.get(stage)
    if record and record.stored and stage != "load":
        return iter(batch.rows(delivery, record))
    chunks = session.kept_file(batch, delivery).chunks
    if stage == "extract":
        return (chunk.rows for chunk in chunks())
    now = record.now if record else datetime.now(UTC)
    context = context_for(
        session, batch, delivery, now, lambda: [batch.problems(delivery, one) for one in records.values()]
    )
    if stage == "validate":
        if session.pipeline.plan.is_external(stage):  # Its inputs may say otherwise by now, so its rejects answer.
            rejected = Places(_unreferenced(batch.problems(delivery, record) if record else ()))
            context = replace(context, not_in_input=lambda _, rows: rejected.has(rows))
        return validate(_shown(chunks(), seen, "extract", attrgetter("rows")), session.pipeline, context)
    earlier = ROW_STAGES[ROW_STAGES.index(stage) - 1]
    frames = _shown(replay(session, batch, delivery, earlier, records, seen), seen, earlier, lambda frame: frame)
    if stage == "load":
        return as_loaded(frames, session.pipeline.load, batch.problems(delivery, records[stage]))
    return (transform if stage == "transform" else enrich)(frames, session.pipeline, context)


def _shown(items: Iterator[T], seen: Seen | None, stage: str, rows_of: Callable[[T], pl.DataFrame]) -> Iterator[T]:
    for item in items:
        if seen:
            seen(stage, rows_of(item))
        yield item


def problems(
    session: Session, batch: Batch, delivery: Delivery, records: Records, at_hand: Mapping[str, Spool] = {}
) -> Iterator[pl.DataFrame]:
    """Of these stages, each with its original record unless a column is sensitive.

    `at_hand` has those of the stages that have just run, which need not be read back.
    """
    file = session.kept_file(batch, delivery)
    spools = [at_hand.get(stage) or batch.problems(delivery, record) for stage, record in records.items()]
    cures = cures_for((frame for spool in spools for frame in spool), file.layout, file.chunks_by)
    parts = [part for record in records.values() for part in record.parts]
    frames = all_problems(spools, parts, None if session.pipeline.plan.sensitive else file)
    return (advised(frame, cures) for frame in frames)


def previews(session: Session, batch: Batch, delivery: Delivery, records: Records) -> Mapping[str, Preview]:
    """The first rows of each stage, unless an earlier pipeline made them, which may have hidden fewer columns."""
    if not records or not batch.previews(delivery).exists():
        return {}
    versions = session.versions.stages
    if any(records[stage].version != versions[stage] for stage in ("extract", "validate") if stage in records):
        return {}
    folders = {stage: one.folder for stage, one in records.items() if one.version == versions[stage]}
    return Previews(batch.previews(delivery), folders)


def stage_rows(
    session: Session, batch: Batch, delivery: Delivery, stage: str, seen: Seen | None = None
) -> Iterator[pl.DataFrame]:
    """The rows of a stage. Raises NotReady if its result is missing or out of date, and Held behind a closed gate."""
    if stage == "error_report":
        return problems(session, batch, delivery, reusable(session, batch, delivery, list(delivery.stages)))
    records = reusable(session, batch, delivery, ROW_STAGES[: ROW_STAGES.index(stage) + 1])
    if delivery.outcome.status == "held" and stage != "extract" and stage not in list(delivery.stages)[:-1]:
        raise Held(delivery.outcome.message)
    check_copy(batch, delivery)
    return replay(session, batch, delivery, stage, records, seen)


def stage_frame(session: Session, batches: Sequence[str], stage: str) -> pl.DataFrame:
    """The rows of these batches in one frame, with `_batch`. A batch that is undone has none."""
    frames = []
    for name in batches:
        batch = Batch.to_read(session.store, name)
        if delivery := batch.manifest.live if stage == "load" else batch.manifest.current:
            rows = stage_rows(session, batch, delivery, stage)
            frames += [frame.with_columns(pl.lit(name).alias(BATCH)) for frame in rows]
        elif not batch.manifest.current and batch.manifest.loaded and not batch.manifest.owes_undo:
            raise NotReady(f"The rows of {name} were loaded with another state folder, so only a destination has them.")
        elif batch.manifest.current or not batch.manifest.deliveries:
            raise NotReady(f"{name} has no result of {stage} yet. Run it, and see that it is not held.")
    if frames:
        return pl.concat(frames, how="diagonal_relaxed")
    return pl.Schema(_columns(session, batches, stage) | {BATCH: pl.String()}).to_frame()


def _columns(session: Session, batches: Sequence[str], stage: str) -> dict[str, pl.DataType]:
    """A stage's columns as declared or, where only data tells, as the ledger last saw them."""
    if stage == "error_report":
        return dict(no_problems(parts=session.pipeline.extract.has_parts).schema)
    plan = session.pipeline.plan
    columns = {**plan.shape(stage).place, **plan.schema(stage)}
    if plan.shape(stage).open_ended or pl.Null in columns.values():
        deliveries = [one for name in batches for one in session.store.read(name).deliveries if stage in one.stages]
        for name, kind in deliveries[-1].stages[stage].schema.items() if deliveries else ():
            columns[name] = _TYPES.get(kind, pl.String()) if columns.get(name, pl.Null) == pl.Null else columns[name]
    return columns
