"""Runs some or all stages on one delivery."""

from etl_assets.core.errors import Failed, Held
from etl_assets.destinations.contract import Written
from etl_assets.engine import load, outcome, recording
from etl_assets.engine.flow import Flow, drain
from etl_assets.engine.guards import guards
from etl_assets.engine.job import ROW_STAGES, Job, Request
from etl_assets.engine.result import BatchResult
from etl_assets.engine.stored import standing
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery


def attempt(job: Job, batch: Batch, delivery: Delivery, request: Request) -> BatchResult:
    wanted = _last_group(request)
    job.try_inputs()
    batch.scratch.mkdir(parents=True, exist_ok=True)
    kept = standing(job, batch, delivery, ROW_STAGES[: ROW_STAGES.index(wanted[0])])
    flow = Flow(job, batch, delivery, batch.scratch, kept, guards=guards)
    written, error = None, None
    try:
        written = _run_through(flow, wanted[-1])
    except Exception as raised:
        error = flow.earliest(raised)
    finally:
        job.publisher.abort()
    try:
        return recording.record(flow, written, error, request)
    except OSError as raised:
        already = f" Already written: {', '.join(one.destination for one in written)}." if written else ""
        raise Failed(outcome.in_words(raised, job.pipeline)[1] + already) from None


def _last_group(request: Request) -> list[str]:
    """The last consecutive stages that were asked for. A gap needs a stored result, so all before it stand too."""
    group: list[str] = []
    for before, stage in zip((None, *ROW_STAGES), ROW_STAGES, strict=False):
        if stage in request.stages:
            group = [*group, stage] if before in group else [stage]
    return group


def _run_through(flow: Flow, stage: str) -> list[Written] | None:
    check_name(flow.job, flow.delivery)
    if not flow.batch.has_copy(flow.delivery):
        raise Failed(f"The kept copy of {flow.delivery.file} is damaged. Run the file itself with --resend.")
    if "validate" in flow.kept:
        flow.pass_gate(list(flow.kept)[-1])
    if stage == "load":
        return _publish(flow)
    drain(flow.rows(stage))
    if stage != "extract":
        flow.pass_gate(stage)
    return None


def check_name(job: Job, delivery: Delivery) -> None:
    if job.pipeline.extract.batch_of(delivery.file) is None:
        cure = "Rename the file, or widen the pattern."
        raise Held(f'The name {delivery.file} does not match "batch" under extract. {cure}')


def _publish(flow: Flow) -> list[Written]:
    batch, delivery = flow.batch, flow.delivery
    with load.exclusive(flow.job, batch, delivery) as claims:
        written = load.stage_destinations(flow)
        for kind, key in claims:
            batch.store.claim(kind, key, batch.name)
        batch.manifest.publishing = delivery.number
        batch.save()
        flow.job.publisher.commit()
    return written
