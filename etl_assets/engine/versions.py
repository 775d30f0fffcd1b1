"""The versions that tell whether a stored result is still what the pipeline would make."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from etl_assets.engine.inputs import Inputs
from etl_assets.pipeline.declaration import ROW_STAGES, Pipeline
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.store.home import Store

_PREFIX = "2."
"""Format 1's versions have none."""
_CARRIED = "format 1 versions"


@dataclass(frozen=True)
class Versions:
    stages: Mapping[str, str]
    """For each stage, a fingerprint of all that its result depends on, the delivery and remote answers aside."""
    gate: str
    """With the settings that change no row but can change whether a batch is held."""
    receipt: str
    """The version of load as any state folder would compute it."""

    @property
    def load(self) -> str:
        return self.stages["load"]

    @classmethod
    def of(cls, pipeline: Pipeline, inputs: Inputs, store: Store) -> "Versions":
        hashes = {
            name: not pipeline.inputs[name].location.remote and inputs.hash(name) for name in pipeline.plan.used_inputs
        }
        own = {name: _PREFIX + version for name, version in _chained(pipeline, pipeline.fingerprints, hashes).items()}
        former = _former_names(pipeline, own, hashes, store)
        named = {name: former.get(version, version) for name, version in own.items()}
        return cls({stage: named[stage] for stage in ROW_STAGES}, named["gate"], own["load"])


def _chained(pipeline: Pipeline, parts: Mapping[str, str], hashes: Mapping[str, object]) -> dict[str, str]:
    versions, version = {}, ""
    for stage in ROW_STAGES:
        inputs = [(parts[f"input {name}"], hashes[name]) for name in pipeline.plan.inputs_of(stage)]
        versions[stage] = version = fingerprint((version, parts[stage], inputs))
    holds = ["unusual"] if pipeline.validation.gate.unusual == "hold" else []
    return versions | {"gate": fingerprint((version, pipeline.guards.off, dict(pipeline.extract.limits), *holds))}


def _former_names(
    pipeline: Pipeline, own: Mapping[str, str], hashes: Mapping[str, object], store: Store
) -> dict[str, str]:
    """A version that format 1 stored stays in use for the pipeline as it is first seen after the upgrade.

    So no batch turns stale through the upgrade, and a later change counts also where format 1 would have missed it.
    """
    noted = store.note(_CARRIED)
    carried: dict[str, str] = json.loads(noted) if noted else dict.fromkeys(_stored_by_format_1(store), "")
    if "" in carried.values() and not set(own.values()) <= set(carried.values()):
        from etl_assets.pipeline import format_1

        old = _chained(pipeline, format_1.fingerprints(pipeline), hashes)
        carried |= {old[name]: version for name, version in own.items() if carried.get(old[name]) == ""}
    if json.dumps(carried) != noted and store.folder.exists():
        with suppress(OSError):  # Somebody who may only read the state folder can still ask for its status.
            store.set_note(_CARRIED, json.dumps(carried))
    return {version: old for old, version in carried.items()}


def _stored_by_format_1(store: Store) -> list[str]:
    found: set[str] = set()
    for summary in store.summaries():
        for delivery in store.read(summary.batch).deliveries:
            found.update((delivery.outcome.version, delivery.outcome.gate_version))
            found.update(record.version for record in delivery.records)
    return sorted(version for version in found if version and not version.startswith(_PREFIX))
