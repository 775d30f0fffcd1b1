"""The load stage: every destination is staged, the counts are reconciled, and only then is anything published."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace

import polars as pl

from etl_assets.core.counts import Counts
from etl_assets.core.errors import Failed, Held, PipelineError
from etl_assets.core.names import LINE
from etl_assets.core.spool import Spool
from etl_assets.destinations.contract import DUPLICATE, SHRINKING_CORRECTION, Cargo, Parcel, Written
from etl_assets.engine import guards
from etl_assets.engine.flow import Flow
from etl_assets.engine.gate import Closed
from etl_assets.engine.job import Job
from etl_assets.pipeline.sections import Load
from etl_assets.steps.base import Context, Frames, Step, Tally
from etl_assets.steps.loop import apply_steps
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery


def parcel_of(job: Job, batch: Batch, delivery: Delivery) -> Parcel:
    known = frozenset(other.hash for other in batch.manifest.deliveries)
    return Parcel(
        job.pipeline.name, batch.name, delivery.hash, delivery.arrived, job.pipeline.root, batch.scratch, known
    )


def screened(flow: Flow) -> tuple[Iterator[pl.DataFrame], Context]:
    """The rows that are handed to load: those of enrich, less any with a null where a table needs a key."""
    frames = flow.rows("enrich")
    run, context = flow.begin("load")
    plan = flow.job.pipeline.plan
    needed = dict.fromkeys(name for load in plan.load for name in load.target.never_null)
    if any(step.drops for step in (*plan.transform, *plan.enrich)):
        run.stored = Spool(flow.scratch)  # Only the lines, by which a trace tells loaded from filtered.

    def screen(frame: pl.DataFrame) -> pl.DataFrame:
        for name in [name for name in needed if name in frame.schema]:
            frame = context.reject(frame, frame[name].is_null(), "key", "the table needs a value here.", name)
        if run.stored:
            run.stored.append(frame[[LINE]])
        return frame

    return run.leaving(map(screen, run.entering(frames))), context


def stage_destinations(flow: Flow) -> list[Written]:
    """The caller commits or aborts the publisher."""
    loads = flow.job.pipeline.load
    rows: Frames
    rows, context = screened(flow)
    parcel = replace(parcel_of(flow.job, flow.batch, flow.delivery), waived=flow.waived)
    if len(loads) > 1 or not loads[0].direct:
        rows = Spool(flow.scratch).fill(rows)
        flow.pass_gate("load")
        _guard_foreign_rows(flow, parcel, rows)
        parcel = replace(parcel, waived=parcel.waived | {DUPLICATE}) if guards.repeats_are_harmless(flow) else parcel
    started, waited = time.perf_counter(), sum(run.seconds for run in flow.runs.values())
    written = [_stage(flow, load, parcel, rows, context) for load in loads]
    waited = sum(run.seconds for run in flow.runs.values()) - waited
    flow.runs["load"].seconds += time.perf_counter() - started - waited
    flow.pass_gate("load")
    return written


def _stage(flow: Flow, load: Load, parcel: Parcel, rows: Frames, context: Context) -> Written:
    handed = 0

    def preprocessed(steps: tuple[Step, ...], frames: Frames) -> Iterator[pl.DataFrame]:
        try:
            yield from apply_steps(steps, frames, replace(context, report=None, tally=Tally(notes=context.tally.notes)))
        except PipelineError as error:
            raise (Failed(f"In a preprocess, {error}") if steps else error) from None

    def counted(frames: Frames) -> Iterator[pl.DataFrame]:
        nonlocal handed
        for frame in frames:
            handed += frame.height
            yield frame

    own: Frames = preprocessed(load.preprocess, rows)
    cargo = Cargo(counted(own))
    if load.sections is not None:
        own = Spool(flow.scratch).fill(own)
        sources = {name: [context.input(part.input)] if part.input else own for name, part in load.sections.items()}
        sections = {name: counted(preprocessed(load.sections[name].preprocess, sources[name])) for name in sources}
        cargo = Cargo(own, sections, _summary(flow))
    written = load.target.stage(parcel, cargo, flow.job.publisher)
    return written.reconciled(handed)


def _summary(flow: Flow) -> dict[str, object]:
    total = sum(flow.counts().values(), Counts())
    counts = asdict(replace(total, loaded=total.remaining))
    return {"ok": not flow.incomplete, "batch": flow.batch.name, "counts": counts, "inputs": flow.job.inputs.statistics}


def _guard_foreign_rows(flow: Flow, parcel: Parcel, rows: Spool) -> None:
    """A table may hold a delivery that this state folder never saw. Its rows stand in for that delivery's records."""
    plan = flow.job.pipeline.plan
    if SHRINKING_CORRECTION in parcel.waived or not any(load.target.remote for load in plan.load):
        return
    schema = flow.runs["load"].head.schema
    from_file = [name for name in schema if plan.shapes["enrich"].sources([name]) & plan.validation.columns.keys()]
    wanted = pl.Schema({name: schema[name] for name in guards.identity(flow) or from_file if name in schema})
    for load in plan.load:
        found = None if load.preprocess else load.target.foreign_rows(parcel, wanted, flow.job.publisher)
        before = list(found or ())
        if (
            before
            and before[0].width
            and (reasons := list(guards.shrinking(*guards.overlap(before, rows, before[0].columns))))
        ):
            raise Closed("load", reasons)


@contextmanager
def exclusive(job: Job, batch: Batch, delivery: Delivery) -> Iterator[list[tuple[str, str]]]:
    """While this lasts, no other batch runs with the same bytes or output file. Gives the claims to make."""
    store = job.store
    paths = (load.target.file(job.pipeline.root, batch.name) for load in job.pipeline.load)
    claims = [("hash", delivery.hash), *sorted(("file", str(path)) for path in paths if path)]
    with ExitStack() as locks:
        for kind, key in claims:
            locks.enter_context(store.lock(kind, key))
        for kind, path in claims[1:]:
            for other in map(store.read, store.claimants(kind, path)):
                if other.batch != batch.name and other.out:
                    cure = "Use {batch} in the destination's path, or rename this file."
                    raise Held(f"{path} is the output of the batch {other.batch}. {cure}")
        yield claims
