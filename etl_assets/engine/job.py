"""What the batches of one run share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from etl_assets.destinations.publisher import Publisher
from etl_assets.engine.extract import KeptFile
from etl_assets.engine.inputs import Inputs
from etl_assets.pipeline.declaration import STAGES, Pipeline
from etl_assets.pipeline.version import fingerprint
from etl_assets.sources.contract import Source
from etl_assets.store.batch import Batch
from etl_assets.store.home import Store, home_for
from etl_assets.store.manifest import Delivery

ROW_STAGES = STAGES[:-1]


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
    """Nobody asked for this batch, so a hold or a stale result is only repeated."""
    dry_run: bool = False
    run_id: str = ""


class Job:
    """A pipeline with its state, source, inputs and connections. Each is opened on first use."""

    def __init__(
        self, pipeline: Pipeline, home: Path | None = None, progress: Callable[[str, float], None] | None = None
    ) -> None:
        self.pipeline = pipeline
        self.store = Store(home or home_for(pipeline.root), pipeline.name)
        self.inputs = Inputs(pipeline)
        self._publisher = Publisher()
        self.progress = progress or (lambda batch, share: None)
        self._tried = not pipeline.inputs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._publisher.__exit__(*error)
        self.inputs.close()

    @cached_property
    def publisher(self) -> Publisher:
        for load in self.pipeline.load:
            load.target.enlist(self.pipeline.root, self._publisher)
        return self._publisher

    @cached_property
    def source(self) -> Source:
        return self.pipeline.extract.open(self.pipeline.root)

    @cached_property
    def versions(self) -> dict[str, str]:
        """For each stage, a fingerprint of all that its result depends on, the delivery and remote answers aside."""
        pipeline, versions, version = self.pipeline, {}, ""
        for stage in ROW_STAGES:
            inputs = [
                (
                    pipeline.fingerprints[f"input {name}"],
                    pipeline.inputs[name].place == "local" and self.inputs.hash(name),
                )
                for name in pipeline.plan.inputs_of(stage)
            ]
            versions[stage] = version = fingerprint((version, pipeline.fingerprints[stage], inputs))
        return versions

    @property
    def version(self) -> str:
        return self.versions["load"]

    @cached_property
    def terms(self) -> str:
        """The version, with the settings that change no row but can change whether a batch is held."""
        return fingerprint((self.version, self.pipeline.guards.off, dict(self.pipeline.extract.limits)))

    def is_held(self, delivery: Delivery) -> bool:
        """Under the pipeline as it is now."""
        return delivery.outcome.status == "held" and delivery.outcome.terms == self.terms

    def try_inputs(self) -> None:
        """Refuse a local input that does not fit its steps, before a batch is read."""
        if not self._tried:
            self.pipeline.plan.follow(self.inputs.table)
            self._tried = True

    def kept(self, batch: Batch, delivery: Delivery, scratch: Path | None = None) -> KeptFile:
        layout = self.pipeline.validation.layout
        return KeptFile(batch.copy_of(delivery), delivery.file, self.pipeline.extract, layout, scratch)
