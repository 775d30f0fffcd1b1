"""Refuses an amendment by which a slip in the sheet would push a valid record out, under `unique` or `dedupe`."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import polars as pl

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import LINE
from etl_assets.core.places import Places, places_in
from etl_assets.core.spool import Spool
from etl_assets.engine import stored
from etl_assets.engine.rejected_records import Place, in_words, place_list
from etl_assets.engine.session import Session
from etl_assets.engine.stages.validate import validate
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.steps.base import Step
from etl_assets.steps.loop import StepError, apply_steps
from etl_assets.steps.whole_batch import Dedupe
from etl_assets.store.batch import Batch
from etl_assets.store.overlay import Edit
from etl_assets.store.records import Delivery

Edits = Mapping[Place, Edit]


@dataclass(frozen=True)
class DisplacementCheck:
    """Tries the `new` edits on top of the `earlier` ones, and compares the outcomes."""

    session: Session
    batch: Batch
    delivery: Delivery
    earlier: Edits
    new: Edits

    def refuse(self) -> None:
        if place := self._by_unique():
            raise _refusal('"unique" value', place, "rejected")
        for steps, made_of in _up_to_each_dedupe(self.session.pipeline):
            place = None
            with suppress(StepError):  # It needs a column of a step that was left out.
                place = self._by_dedupe(steps, made_of)
            if place:
                raise _refusal('"dedupe" key', place, "filtered")

    def _by_unique(self) -> Place | None:
        """The first valid record that the new edits would make a reject under `unique`."""
        validation = self.session.pipeline.validation
        if not (validation.unique or any(column.unique for column in validation.columns.values())):
            return None

        def repeats(edits: Edits) -> set[Place]:
            problems = Spool(self.batch.scratch)
            deque(self._rows(edits, (), problems), maxlen=0)
            return {place for frame in problems for place in place_list(frame.filter(rule="unique"))}

        others = repeats({**self.earlier, **self.new}) - self.new.keys()
        return min(others - repeats(self.earlier), default=None) if others else None

    def _by_dedupe(self, steps: Sequence[Step], made_of: frozenset[str]) -> Place | None:
        """The first record that `dedupe` would drop for an edited key.

        A record whose key is as it was sent wins or loses as it would have in a clean file.
        """
        typed = {at: edit for at, edit in self.new.items() if not edit.drop and self._changed(edit) & made_of}
        if not typed:
            return None

        def winners(edits: Edits) -> Iterator[pl.DataFrame]:
            return (frame for frame in self._rows(edits, steps, Spool(self.batch.scratch)) if LINE in frame.schema)

        staying = Places(winners({**self.earlier, **typed}))
        gone = (
            at for frame in winners(self.earlier) for at in place_list(places_in(frame.filter(~staying.has(frame))))
        )
        return min(set(gone) - self.new.keys(), default=None)

    def _changed(self, edit: Edit) -> set[str]:
        before = self.earlier[edit.place].cells if edit.place in self.earlier else {}
        return {name for name, value in edit.cells.items() if value != before.get(name)}

    def _rows(self, edits: Edits, steps: Sequence[Step], problems: Spool) -> Iterator[pl.DataFrame]:
        """The valid rows under these edits. Steps that run a user's code or call a service are left out."""
        session = self.session
        file = replace(session.kept_file(self.batch, self.delivery), edits=lambda: list(edits.values()))
        context = stored.context_for(session, self.batch, self.delivery, datetime.now(UTC), lambda: [problems])
        context = replace(context, report=problems.append, scratch=self.batch.scratch, in_preprocess=True)
        own = [step for step in steps if not step.external]
        return apply_steps(own, validate(file.chunks(), session.pipeline, context), context)


def _up_to_each_dedupe(pipeline: Pipeline) -> Iterator[tuple[list[Step], frozenset[str]]]:
    """The steps through each `dedupe` that has a key, with the columns whose values may be in that."""
    plan, shared = pipeline.plan, [*pipeline.plan.transform, *pipeline.plan.enrich]
    lists = [(list[Step](), shared, "enrich")]
    lists += [(shared, list(load.preprocess), f"load[{number}]") for number, load in enumerate(pipeline.load, 1)]
    for before, steps, shape in lists:
        for at, step in enumerate(steps, 1):
            if isinstance(step, Dedupe) and step.key:
                yield [*before, *steps[:at]], plan.shapes[shape].sources(step.key).union(step.key)


def _refusal(what: str, place: Place, fate: str) -> PipelineError:
    return PipelineError(
        f"A record in the sheet has the same {what} as {in_words(place)}, which is valid and would be {fate} in its "
        "place. Type another value, or drop the record. If the value is right, have the sender correct the file."
    )
