"""The state machine of deliveries, in which people also amend rejects."""

import itertools
import os
from dataclasses import dataclass, replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule, run_state_machine_as_test

from etl_assets_tests.histories.model import Content, Delivery, Model, has_one_time, is_tied, lists_everything
from etl_assets_tests.histories.test_state_machine import Deliveries, batches, contents, rows
from etl_assets_tests.sheets import Sheet


@dataclass(frozen=True, eq=False)
class Amended(Content):
    sent: Content
    __eq__, __hash__ = object.__eq__, object.__hash__


def sent(content):
    return getattr(content, "sent", content)


class AmendedModel(Model):
    """An amendment is one more delivery, which the guards take for the bytes that were sent."""

    def arrive(self, batch, content):
        stack, live = self.stacks[batch], self.published.get(batch)
        if not stack or sent(stack[-1].content) != content:
            super().arrive(batch, live.content if live and sent(live.content) == content else content)

    def amend(self, batch, added, spoiled):
        top = self.stacks[batch][-1]
        content = Amended(top.content.rows + added, spoiled, sent(top.content))
        self.stacks[batch].append(Delivery(content, released=set(top.released)))

    def undo(self, batch):
        if isinstance(self.stacks[batch][-1].content, Amended):
            self.stacks[batch].pop()
        else:
            super().undo(batch)

    def run(self, batch):
        """Below an undone amendment there can be a held delivery, and below that the one to go back to."""
        stack, live = self.stacks[batch], self.published.get(batch)
        good = next((one for one in reversed(stack) if one.was_published), None)
        if live not in stack and good and self._causes(batch, stack[-1]) and not self._causes(batch, good):
            self.published[batch] = good
        return super().run(batch)

    def _causes(self, batch, delivery):
        content, live = delivery.content, self.published.get(batch)
        is_loaded = (live and sent(live.content) == sent(content)) or self.orphans.get(batch) == content
        in_ledger, in_table = (
            not (is_loaded or lists_everything(self.keys)) and sent(content) in others
            for others in (
                [sent(one.content) for one in self.published.values()],
                [sent(one) for name, one in self.orphans.items() if name != batch],
            )
        )
        tied = is_tied(self.keys, content.rows)
        rounds = [{"gate": content.spoiled, "duplicate": in_ledger}, {"duplicate": in_table}, {"tie": tied}]
        found = ({cause for cause, holds in each.items() if holds} - delivery.released for each in rounds)
        return next(filter(None, found), set())


class Amendments(Deliveries):
    def __init__(self, folder, kind, request, mode):
        super().__init__(folder, kind, request, mode)
        self.model, self.typos = AmendedModel(mode), itertools.count()

    def with_a_reject(self):
        return [batch for batch, stack in self.model.stacks.items() if stack and stack[-1].content.spoiled]

    @initialize(batch=batches, content=contents, row=rows, data=st.data())
    def begin_with_an_amendment(self, batch, content, row, data):
        self.deliver_a_reject(batch, content)
        self.amend(row, data)

    @rule(batch=batches, content=contents)
    def deliver_a_reject(self, batch, content):
        self.deliver_or_correct(batch, replace(content, spoiled=True))

    @precondition(with_a_reject)
    @rule(row=rows, data=st.data())
    def amend(self, row, data):
        batch, how = (data.draw(st.sampled_from(each)) for each in (self.with_a_reject(), ["fix", "drop", "mistype"]))
        before = self.model.stacks[batch][-1].content.rows
        key, at, v = row = (row[0], before[0][1], row[2]) if has_one_time(self.model.keys) else row
        cells = {
            "fix": {"id": key, "at": at, "v": v},
            "drop": {"_drop": "yes"},
            "mistype": {"id": f"y{next(self.typos)}"},
        }
        self.model.amend(batch, (row,) * (how == "fix"), spoiled=how == "mistype")
        self.expect(Sheet(self.here.feed, batch).type(len(before) + 2, **cells[how]).hand_in())

    @precondition(lambda self: self.sent)
    @rule()
    def lose_the_state_folder(self):
        """The files of amended batches stay in the inbox, and must not replace the amended rows."""
        self.run_the_folder()
        amended = {batch: one.sent for batch, one in self.model.loaded().items() if isinstance(one, Amended)}
        staying = {
            batch: content for batch, content in amended.items() if self.inbox.get(batch) == content and not self.lost
        }
        super().lose_the_state_folder()
        for batch, content in staying.items():
            self.project.deliver(content.text, batch)
            self.inbox[batch] = self.seen[batch] = content
        self.run_the_folder()


@pytest.mark.parametrize(("examples", "steps"), [(10, 12), pytest.param(60, 25, marks=pytest.mark.faults)])
@pytest.mark.parametrize(
    ("kind", "mode"), [("sqlite", "batch"), ("sqlite", "upsert"), ("sqlite", "full history"), ("postgres", "snapshot")]
)
def test_a_table_depends_only_on_the_deliveries_as_amended(request, tmp_path, monkeypatch, kind, mode, examples, steps):
    monkeypatch.setattr(os, "fsync", lambda file: None)  # No power is cut here.
    folders = (tmp_path / f"t{number}x" for number in itertools.count())
    run_state_machine_as_test(
        lambda: Amendments(next(folders), kind, request, mode),
        settings=settings(max_examples=examples, stateful_step_count=steps),
    )
