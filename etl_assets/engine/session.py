"""What the batches of one run share."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Self

from etl_assets.core.errors import Failed
from etl_assets.core.scratch import private_folder, remove_abandoned
from etl_assets.destinations.contract import Destination, Receipt
from etl_assets.destinations.publisher import Publisher
from etl_assets.engine.inputs import Inputs
from etl_assets.engine.stages.extract import KeptFile
from etl_assets.engine.unusual.history import History
from etl_assets.engine.versions import Versions
from etl_assets.pipeline.declaration import STAGES, Pipeline
from etl_assets.pipeline.fingerprint import fingerprint, without_secrets
from etl_assets.sources.contract import Source
from etl_assets.store import overlay
from etl_assets.store.batch import Batch
from etl_assets.store.dry_run import DryRunStore
from etl_assets.store.home import Store
from etl_assets.store.records import Delivery, DeliverySummary

_WHICH_PART = ("sheet", "members", "records")


@dataclass(frozen=True)
class Request:
    """What a caller asks of each batch."""

    stages: frozenset[str] = frozenset(STAGES)
    stale: bool = False
    """Run a loaded batch again if the pipeline has changed since."""
    force: bool = False
    """Run a loaded batch again in any case."""
    resend: bool = False
    """Take the files as new arrivals, though they were seen before or undone."""
    unattended: bool = False
    """Nobody asked for this batch, so a hold is only repeated."""
    dry_run: bool = False
    run_id: str = ""

    @property
    def only_if_needed(self) -> bool:
        """Whether it asks for a load, and leaves a batch alone that is loaded already."""
        return "load" in self.stages and not (self.force or self.resend or self.stale)


class Session:
    """A pipeline with its state, source, inputs and connections. Each is opened on first use.

    A dry run differs only here: its store writes to a temporary folder, and its publisher discards.
    """

    def __init__(self, pipeline: Pipeline, store: Store, *, dry_run: bool = False) -> None:
        self.pipeline, self.dry_run = pipeline, dry_run
        self._open = ExitStack()
        if dry_run:
            store = DryRunStore(self._open.enter_context(private_folder()), store)
        self.store = store
        self.history = History(store)
        self.publisher = self._open.enter_context(Publisher(pipeline.root, dry_run=dry_run))
        self.inputs = Inputs(pipeline, self.publisher)
        self._open.callback(self.inputs.close)
        self.destinations: list[Destination] = [load.target for load in pipeline.load]
        self.unanswered: Failed | None = None
        """Why a destination is missing from `receipts`."""
        self.progress: Callable[[str, float], None] = lambda batch, share: None
        self.tidy_up = cache(remove_abandoned)
        """Removes the temporary folders of killed runs, the first time that it is called."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()

    @cached_property
    def source(self) -> Source:
        return self.pipeline.extract.open(self.pipeline.root)

    @cached_property
    def source_id(self) -> str:
        """A fingerprint of the folder or service that is read, and of the part that is taken of each file."""
        extract = self.pipeline.extract
        headers = without_secrets("headers", dict(extract).get("headers") or {})
        return fingerprint((extract.location.address(self.pipeline.root), self._part, headers or None))

    @property
    def _part(self) -> dict[str, object]:
        return {key: value for key, value in self.pipeline.extract if key in _WHICH_PART and value}

    @property
    def selection(self) -> str:
        """A fingerprint of the keys that choose a file's records. Under other keys, a line is another record."""
        return fingerprint(self._part)

    @cached_property
    def versions(self) -> Versions:
        return Versions.of(self.pipeline, self.inputs, self.store)

    @cached_property
    def receipts(self) -> list[tuple[Destination, dict[str, Receipt]]]:
        """The pipeline's receipts by batch, as they were when first asked for, in each destination that answers."""
        found = []
        for destination in self.destinations:
            try:
                receipts = destination.receipts(self.publisher, pipeline=self.pipeline.name)
                found.append((destination, {receipt.batch: receipt for receipt in receipts}))
            except Failed as error:
                self.unanswered = error
        return found

    def has_receipts_in(self, destination: Destination) -> bool:
        return any(found for asked, found in self.receipts if asked is destination)

    @cached_property
    def former_batches(self) -> dict[str, str]:
        """By the name that it would have now, each loaded batch that was named under another `batch` key."""
        extract, noted = self.pipeline.extract, self.store.note("batch keys")
        keys = json.loads(noted or "[]")
        if extract.batch not in keys:
            self.store.set_note("batch keys", json.dumps(keys := [*keys, extract.batch]))
        if len(keys) == 1 or extract.by_arrival:
            return {}
        now = ((extract.batch_of(one.live.file), one.batch) for one in self.store.summaries() if one.live)
        return {name: former for name, former in now if name and name != former}

    def is_held(self, delivery: DeliverySummary) -> bool:
        """Whether the pipeline, as it is now, has held the delivery."""
        return delivery.outcome.status == "held" and delivery.outcome.gate_version == self.versions.gate

    def has_outdated_hold(self, delivery: DeliverySummary) -> bool:
        """Whether an earlier version of the pipeline held the delivery, so that this one may let it pass."""
        return delivery.outcome.status == "held" and not self.is_held(delivery)

    def is_stale(self, delivery: DeliverySummary) -> bool:
        """Whether the pipeline has changed since the delivery was last run."""
        return delivery.outcome.version != self.versions.load

    def kept_file(self, batch: Batch, delivery: Delivery) -> KeptFile:
        """The delivery's kept copy, ready to be read with any amendments laid over its records."""
        pipeline, path, scratch = self.pipeline, batch.copy_of(delivery), batch.scratch if batch.is_locked else None
        edits = partial(overlay.read, batch, delivery, self.selection) if delivery.amendments else None
        return KeptFile(path, delivery.file, pipeline.extract, pipeline.plan.layout, pipeline.root, scratch, edits)
