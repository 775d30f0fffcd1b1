"""Holds the deliveries that are usually mistakes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import polars as pl

from etl_assets.core.errors import EtlError, Held
from etl_assets.core.names import LINE
from etl_assets.destinations.contract import DUPLICATE, GUARDED_FROM, SHRINKING_CORRECTION
from etl_assets.engine.flow import Flow
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery


def guards(flow: Flow, ledger: Batch | None = None) -> list[Held]:
    """`ledger` is the batch as the real state folder has it, where a dry run works in another."""
    ledger = ledger or flow.batch
    return [*_duplicate(flow, ledger), *_shrinking_correction(flow, ledger)]


def repeats_are_harmless(flow: Flow) -> bool:
    return not flow.counts()["extract"].read or all(load.target.takes_repeats for load in flow.job.pipeline.load)


def _duplicate(flow: Flow, ledger: Batch) -> Iterator[Held]:
    live = ledger.manifest.live
    if repeats_are_harmless(flow) or (live and live.hash == flow.delivery.hash):
        return
    for other in map(ledger.store.read, ledger.store.claimants("hash", flow.delivery.hash)):
        if other.batch != ledger.name and any(delivery.hash == flow.delivery.hash for delivery in other.out):
            yield Held(f"The same bytes are already loaded as the batch {other.batch}.", cause=DUPLICATE)
            return


def _shrinking_correction(flow: Flow, ledger: Batch) -> Iterator[Held]:
    previous = ledger.manifest.live
    if not previous or previous.hash == flow.delivery.hash or previous.undone or SHRINKING_CORRECTION in flow.waived:
        return
    pipeline = flow.job.pipeline
    key = pipeline.plan.shapes["enrich"].sources(identity(flow))
    columns = [name for name in pipeline.validation.columns if name in key]

    def valid_rows(batch: Batch, delivery: Delivery) -> Iterator[pl.DataFrame]:
        return Flow(flow.job, batch, delivery, flow.scratch, {}).rows("validate")

    before, after = previous.outcome.counts.valid, flow.counts("validate")
    kept = sum(counts.remaining for counts in after.values())
    with suppress(EtlError):  # A changed pipeline may not read the previous delivery any more. Counts must do then.
        compared = columns or list(pipeline.validation.columns)
        before, kept = overlap(valid_rows(ledger, previous), valid_rows(flow.batch, flow.delivery), compared)
    yield from shrinking(before, kept)


def identity(flow: Flow) -> Sequence[str]:
    return next((load.target.identity for load in flow.job.pipeline.load if load.target.identity), ())


def overlap(before: Iterable[pl.DataFrame], after: Iterable[pl.DataFrame], columns: Sequence[str]) -> tuple[int, int]:
    """How many rows there were, and how many of them are still there."""
    old, new = (
        pl.concat(frame[[name for name in columns if name != LINE]].hash_rows() for frame in frames)
        for frames in (before, after)
    )
    return len(old), min(int(old.is_in(new.implode()).sum()), len(new))


def shrinking(before: int, kept: int) -> Iterator[Held]:
    if before >= GUARDED_FROM and kept * 2 < before:
        yield Held(
            f"This delivery keeps only {kept:,} of the {before:,} records that it would replace. "
            'If the sender reuses one name for new data, set "batch: _received" under extract.',
            cause=SHRINKING_CORRECTION,
        )
