"""What the batches of one run share."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from etl_assets.core.errors import Failed
from etl_assets.destinations.contract import Destination, Receipt
from etl_assets.destinations.publisher import Publisher
from etl_assets.engine.inputs import Inputs
from etl_assets.engine.stages.extract import KeptFile
from etl_assets.engine.versions import Versions
from etl_assets.pipeline.declaration import STAGES, Pipeline
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.sources.contract import Source
from etl_assets.store.batch import Batch
from etl_assets.store.home import Store
from etl_assets.store.manifest import Delivery, DeliverySummary
from etl_assets.store.rehearsal import Rehearsal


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


class Session:
    """A pipeline with its state, source, inputs and connections. Each is opened on first use.

    A dry run differs only here: its store writes to a temporary folder, and its publisher discards.
    """

    def __init__(self, pipeline: Pipeline, store: Store, *, dry_run: bool = False) -> None:
        self.pipeline, self.dry_run = pipeline, dry_run
        self._open = ExitStack()
        if dry_run:
            store = Rehearsal(Path(self._open.enter_context(tempfile.TemporaryDirectory(prefix="etl-dry-"))), store)
        self.store = store
        self.inputs = Inputs(pipeline)
        self._open.callback(self.inputs.close)
        self.publisher = self._open.enter_context(Publisher(pipeline.root, dry_run=dry_run))
        self.destinations: list[Destination] = [load.target for load in pipeline.load]
        self.progress: Callable[[str, float], None] = lambda batch, share: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()

    @cached_property
    def source(self) -> Source:
        return self.pipeline.extract.open(self.pipeline.root)

    @cached_property
    def source_id(self) -> str:
        """Stands for what the pipeline reads. Another pipeline with the same one would load the same records."""
        extract = self.pipeline.extract
        return fingerprint((extract.address(self.pipeline.root), extract.sheet, extract.records))

    @cached_property
    def versions(self) -> Versions:
        return Versions.of(self.pipeline, self.inputs, self.store)

    @cached_property
    def receipts(self) -> list[tuple[Destination, dict[str, Receipt]]]:
        """The pipeline's receipts by batch, as they were when first asked for, in each destination that answers."""
        found = []
        for destination in self.destinations:
            with suppress(Failed):  # A batch that needs this destination will say that it is down.
                receipts = destination.receipts(self.publisher, pipeline=self.pipeline.name)
                found.append((destination, {receipt.batch: receipt for receipt in receipts}))
        return found

    def is_held(self, delivery: DeliverySummary) -> bool:
        """Under the pipeline as it is now."""
        return delivery.outcome.status == "held" and delivery.outcome.gate_version == self.versions.gate

    def is_stale(self, delivery: DeliverySummary) -> bool:
        return delivery.outcome.version != self.versions.load

    def kept_file(self, batch: Batch, delivery: Delivery, scratch: Path | None = None) -> KeptFile:
        layout = self.pipeline.plan.layout
        return KeptFile(batch.copy_of(delivery), delivery.file, self.pipeline.extract, layout, scratch)
