"""Tries all that a run needs outside the pipeline file, and leaves nothing behind."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import polars as pl
from pydantic import SecretStr

from etl_assets.core.errors import Held, PipelineError, cause_of
from etl_assets.core.names import LINE
from etl_assets.destinations.contract import Destination, Payload, Receipt
from etl_assets.destinations.failures import check_folder, failing
from etl_assets.engine.alerts import service_at
from etl_assets.engine.selection import Selection
from etl_assets.engine.session import Session
from etl_assets.steps.shape import Shape
from etl_assets.store.home import Store

_BATCH = "!check"
"""It sorts before real batches, so a snapshot table does not move its rows aside to make room for it."""


@dataclass(frozen=True)
class Trial:
    """One part of a pipeline, tried."""

    part: str
    """Its place in the pipeline file, such as extract, inputs.rates or load[2], or else `state`."""
    ok: bool
    message: str
    """What was found, or the cause of the failure."""


def check(session: Session, store: Store) -> list[Trial]:
    """Try each part of the pipeline, also after one has failed. `session` is a dry run's, and `store` the real one."""
    pipeline = session.pipeline
    with tempfile.TemporaryDirectory(prefix="etl-check-") as folder:
        scratch = Path(folder)
        trials = [_tried("state", partial(_state, store)), _tried("extract", partial(_source, session, scratch))]
        inputs = [_tried(f"inputs.{name}", partial(_input, session, name)) for name in pipeline.inputs]
        if inputs and all(trial.ok for trial in inputs):
            inputs.append(_tried("inputs", partial(_steps, session)))
        shapes = _shapes(session)
        targets = {f"load[{number}]": load.target for number, load in enumerate(pipeline.load, 1)}
        stage = partial(_destinations, session, shapes, scratch)
        loads = [_tried(part, partial(stage, {part: target})) for part, target in targets.items()]
        if len(loads) > 1 and all(trial.ok for trial in loads):  # They can clash, as one table under two URLs does.
            loads.append(_tried("load", partial(stage, targets)))
    alerts = [_tried(f"alerts[{at}]", partial(_alert, url)) for at, url in enumerate(pipeline.alerts, 1)]
    return trials + inputs + loads + alerts


def _tried(part: str, attempt: Callable[[], str]) -> Trial:
    try:
        return Trial(part, True, attempt())
    except Exception as error:
        return Trial(part, False, cause_of(error).removeprefix(f"{part}: "))


def _state(store: Store) -> str:
    with failing(str(store.home)):
        check_folder(store.folder / "ledger" / "any")
    return f"Batches in the ledger: {sum(1 for _ in store.summaries()):,}."


def _source(session: Session, scratch: Path) -> str:
    """List the source and copy its first file, since listing needs other rights. The last may be on its way."""
    offers = [offer for target in Selection(session).offered for offer in target.offers]
    if offers:
        offers[0].save(scratch / "delivery")
    return f"Files in the source: {len(offers):,}."


def _input(session: Session, name: str) -> str:
    if session.inputs.query(name):
        return f"Columns: {', '.join(session.inputs.start_of(name).drop(LINE, strict=False).columns)}."
    return f"Rows: {session.inputs.table(name).height:,}."


def _steps(session: Session) -> str:
    session.inputs.try_out()
    return "They fit the steps that use them."


def _alert(url: SecretStr) -> str:
    if service_at(url) is None:
        raise PipelineError("Apprise cannot use this URL. Compare it with the form that Apprise gives for the service.")
    return "The URL is well formed. Nothing was sent."


def _shapes(session: Session) -> Mapping[str, Shape]:
    """The columns at each stage, with the types that local inputs give unless one of those cannot be read."""
    with suppress(Exception):
        return session.pipeline.plan.follow(session.inputs.table)
    return session.pipeline.plan.shapes


def _destinations(session: Session, shapes: Mapping[str, Shape], scratch: Path, targets: dict[str, Destination]) -> str:
    """Stage a batch of no rows for real. A dry run's publisher discards it."""
    publisher, receipt = session.publisher, Receipt(session.pipeline.name, _BATCH, _BATCH, datetime.now(UTC))
    untyped = []
    try:
        publisher.begin(targets.values(), scratch)
        for part, target in targets.items():
            typed = {name: dtype for name, dtype in shapes[part].schema.items() if dtype != pl.Null}
            if len(typed) < len(shapes[part].schema) or shapes[part].open_ended:
                untyped.append(part)
            if typed.keys() >= set(target.named_columns):
                with suppress(Held):  # A mode that takes its date from the rows cannot place a batch without any.
                    target.stage(receipt, Payload([pl.Schema({**shapes[part].place, **typed}).to_frame()]), publisher)
            else:  # A guess at the key's type could be refused where the real one is not.
                target.withdraw(receipt, publisher)
        publisher.commit()
    finally:
        publisher.discard()
    return "Writable." + (" Columns whose types only a file can tell were not tried." if untyped else "")
