"""Whatever happens to the deliveries and the state folder, the files are those of a plain model."""

import itertools
import os
import shutil

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from etl_assets import Feed
from etl_assets_tests.files.outboxes import *  # noqa: F403  Its fixtures.
from etl_assets_tests.files.outboxes import OutBucket, OutFolder
from etl_assets_tests.histories.model import BATCHES, Content, Model
from etl_assets_tests.project import Project

batches = st.sampled_from(BATCHES)
days = st.sampled_from([(2,), (9,), (10,), (2, 2), (9, 9), (2, 9), ()])
contents = st.builds(
    lambda days, v, spoiled: Content(tuple((key, at, v) for key, at in enumerate(days)), spoiled),
    days,
    st.sampled_from("ab"),
    st.sampled_from([False, False, False, True]),
)


class FileModel(Model):
    def __init__(self, path):
        super().__init__("batch")
        self.path = path

    def _causes(self, batch, delivery):
        if delivery.content.spoiled and not delivery.released:
            return {"gate"}
        return {"several"} if "{at}" in self.path and len({at for _, at, _ in delivery.content.rows}) > 1 else set()

    def files(self):
        found = {}
        for batch, content in self.loaded().items():
            if content.rows or "{at}" not in self.path:
                name = self.path.format(stem=batch.removesuffix(".csv"), at=content.rows and content.rows[0][1])
                found[name] = [(*row, batch, line) for line, row in enumerate(content.rows, 2)]
        return found


class Files(RuleBasedStateMachine):
    def __init__(self, folder, outbox, path):
        super().__init__()
        folder.mkdir()
        self.outbox, self.model, self.inbox, self.lost = outbox(folder), FileModel(path), {}, False
        self.project = Project(folder).declare(
            "id: integer, at: integer, v: text",
            gate="min_rows: 0",
            load=self.outbox.entry(path, "lineage: true"),
            more="guards: {duplicate: false}",
        )
        self.feed = Feed(self.project.file)

    def expect(self, result):
        assert result.ok == self.model.run(result.batch), result
        assert result.status != "failed", result

    def held(self):
        return [batch for batch, stack in self.model.stacks.items() if stack and "gate" in stack[-1].causes]

    def rewritable(self):
        return [batch for batch in self.model.published if batch in self.inbox]

    @rule(batch=batches, content=contents)
    def deliver_or_correct(self, batch, content):
        if self.lost or self.inbox.get(batch) != content:
            self.model.arrive(batch, content)
        self.inbox[batch] = content
        self.expect(*self.feed.run(self.project.deliver(content.text, batch), resend=self.lost))

    @precondition(lambda self: any(self.model.stacks.values()))
    @rule(data=st.data())
    def undo(self, data):
        batch = data.draw(st.sampled_from([batch for batch, stack in self.model.stacks.items() if stack]))
        self.model.undo(batch)
        self.expect(self.feed.undo(batch))

    @precondition(held)
    @rule(data=st.data())
    def release(self, data):
        batch = data.draw(st.sampled_from(self.held()))
        self.model.stacks[batch][-1].released.add("gate")
        self.expect(self.feed.release(batch, "agreed"))

    @precondition(lambda self: self.inbox)
    @rule()
    def run_the_folder(self):
        for result in self.feed.run():
            self.expect(result)

    @precondition(rewritable)
    @rule(data=st.data())
    def delete_a_file_and_run_the_folder(self, data):
        stem = data.draw(st.sampled_from(self.rewritable())).removesuffix(".csv")
        for name in [name for name in self.outbox.names() if stem in name]:
            self.outbox.delete(name)
        self.run_the_folder()

    @precondition(lambda self: self.inbox)
    @rule()
    def lose_the_state_folder(self):
        """An undo can leave no file to remember it, so the inbox keeps only what is loaded."""
        shutil.rmtree(self.project.folder / ".etl")
        self.model.lose_the_state_folder()
        for batch, content in list(self.inbox.items()):
            if self.model.orphans.get(batch) == content:
                self.model.arrive(batch, content)
            else:
                (self.project.folder / "inbox" / batch).unlink()
                del self.inbox[batch]
        self.lost = True
        self.run_the_folder()

    @invariant()
    def the_files_are_the_model_s(self):
        assert (self.outbox.rows(), self.outbox.strays()) == (self.model.files(), [])


@pytest.mark.parametrize(
    ("where", "examples", "steps"),
    [
        ("folder", 15, 12),
        ("s3", 2, 10),
        pytest.param("folder", 100, 25, marks=pytest.mark.faults),
        pytest.param("s3", 10, 25, marks=pytest.mark.faults),
    ],
)
@pytest.mark.parametrize("path", ["{stem}.csv", "at={at}/{stem}.csv"])
def test_files_depend_only_on_the_current_deliveries(tmp_path, monkeypatch, s3, path, where, examples, steps):
    monkeypatch.setattr(os, "fsync", lambda file: None)  # No power is cut here.
    outbox = OutFolder if where == "folder" else lambda _: OutBucket(s3.options["endpoint_url"])
    folders = (tmp_path / str(number) for number in itertools.count())
    run_state_machine_as_test(
        lambda: Files(next(folders), outbox, path), settings=settings(max_examples=examples, stateful_step_count=steps)
    )
