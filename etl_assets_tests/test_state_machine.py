"""Whatever the order of deliveries, corrections, undos and releases, a table shows what a plain model does."""

import itertools
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import etl_assets
from etl_assets_tests.destinations.warehouse import Warehouse
from etl_assets_tests.project import Project

MODES = {
    "batch": "",
    "upsert": "mode: upsert, key: [id], newest_by: at",
    "upsert by batch": "mode: upsert, key: [id], newest_by: _batch",
    "snapshot": "mode: snapshot, newest_by: _batch",
}
BATCHES = ["day2.csv", "day9.csv", "day10.csv"]


@dataclass(frozen=True)
class Content:
    rows: tuple
    spoiled: bool
    """It ends with a bad record, which closes the gate."""

    @property
    def text(self):
        return "id,at,v\n" + "".join(f"{key},{at},{v}\n" for key, at, v in self.rows) + "x,0,x\n" * self.spoiled


@dataclass(eq=False)
class Delivery:
    content: Content
    causes: set = field(default_factory=set)
    released: set = field(default_factory=set)
    was_published: bool = False


class Model:
    """Each batch is a stack of deliveries, of which at most one is published."""

    def __init__(self, mode):
        self.mode = mode
        self.stacks = {batch: [] for batch in BATCHES}
        self.published = {}

    def arrive(self, batch, content):
        stack, live = self.stacks[batch], self.published.get(batch)
        if live and live.content == content:
            del stack[stack.index(live) + 1 :]
        elif not stack or stack[-1].content != content:
            stack.append(Delivery(content))

    def undo(self, batch):
        stack = self.stacks[batch]
        stack.pop()
        while stack and not stack[-1].was_published:
            stack.pop()

    def settle(self, batch):
        """Publish the top of the stack if nothing holds it, and say whether all is well."""
        stack = self.stacks[batch]
        if stack and stack[-1] is not self.published.get(batch):
            stack[-1].causes = self.causes(batch, stack[-1])
            if not stack[-1].causes:
                self.published[batch], stack[-1].was_published = stack[-1], True
        if self.published.get(batch) not in stack:
            self.published.pop(batch, None)
        return not stack or not stack[-1].causes

    def causes(self, batch, delivery):
        content = delivery.content
        twins = [name for name, other in self.published.items() if other.content == content]
        holds = {"gate": content.spoiled, "duplicate": twins and batch not in twins and self.mode != "snapshot"}
        ranks = {(key, at if self.mode == "upsert" else 0) for key, at, _ in content.rows}
        tied = self.mode.startswith("upsert") and len(ranks) < len(set(content.rows))
        return {cause for cause, found in holds.items() if found} - delivery.released or ({"tie"} if tied else set())

    def table(self):
        rows = [
            (*row, batch, line)
            for batch in BATCHES
            if batch in self.published
            for line, row in enumerate(self.published[batch].content.rows, 2)
        ]
        if self.mode == "snapshot":
            rows = [row for row in rows if row[3] == rows[-1][3]]
        if self.mode.startswith("upsert"):
            rows.sort(key=lambda row: (row[1] if self.mode == "upsert" else 0, BATCHES.index(row[3]), -row[4]))
            rows = {row[0]: row for row in rows}.values()
        return sorted(rows)


batches = st.sampled_from(BATCHES)
rows = st.tuples(st.integers(1, 4), st.sampled_from([2, 9, 10]), st.sampled_from("ab"))
contents = st.builds(
    Content, st.lists(rows, min_size=1, max_size=4).map(tuple), st.sampled_from([False, False, False, True])
)


class Deliveries(RuleBasedStateMachine):
    def __init__(self, folder, url, mode):
        super().__init__()
        folder.mkdir()
        self.table, self.warehouse = folder.name, Warehouse(folder, url)
        self.project = Project(folder).declare(
            "id: integer, at: integer, v: text",
            gate="",
            load=f"{{destination: '{url}', table: {self.table}, {MODES[mode]}}}",
        )
        self.pipeline = etl_assets.load_pipeline(self.project.file)
        self.model, self.inbox, self.sent, self.made = Model(mode), {}, [], False

    def expect(self, result):
        assert result.ok == self.model.settle(result.batch), result
        assert result.status != "failed", result
        self.made |= result.status == "loaded"

    def held(self):
        return [batch for batch, stack in self.model.stacks.items() if stack and stack[-1].causes - {"tie"}]

    @rule(batch=batches, content=contents)
    def deliver_or_correct(self, batch, content, resend=False):
        if resend or self.inbox.get(batch) != content:
            self.model.arrive(batch, content)
        self.inbox[batch] = content
        self.sent.append(content)
        self.expect(*etl_assets.run(self.pipeline, self.project.deliver(content.text, batch), resend=resend))

    @precondition(lambda self: self.sent)
    @rule(batch=batches, data=st.data(), resend=st.booleans())
    def send_again(self, batch, data, resend):
        self.deliver_or_correct(batch, data.draw(st.sampled_from(self.sent)), resend)

    @precondition(lambda self: any(self.model.stacks.values()))
    @rule(data=st.data())
    def undo(self, data):
        batch = data.draw(st.sampled_from([batch for batch, stack in self.model.stacks.items() if stack]))
        self.model.undo(batch)
        self.expect(etl_assets.undo(self.pipeline, batch))

    @precondition(held)
    @rule(data=st.data())
    def release(self, data):
        batch = data.draw(st.sampled_from(self.held()))
        delivery = self.model.stacks[batch][-1]
        delivery.released |= delivery.causes
        self.expect(etl_assets.release(self.pipeline, batch, "agreed"))

    @precondition(lambda self: self.sent)
    @rule()
    def run_the_folder(self):
        for result in etl_assets.run(self.pipeline):
            self.expect(result)

    @precondition(lambda self: self.made)
    @rule()
    def empty_the_table_and_run_the_folder(self):
        self.warehouse.sql(f"delete from {self.table}")
        self.run_the_folder()

    @invariant()
    def the_table_is_the_model_s(self):
        shown = self.warehouse.rows("id, at, v, _batch, _line", self.table) if self.made else []
        assert shown == self.model.table()


@pytest.mark.parametrize(("examples", "steps"), [(4, 12), pytest.param(40, 25, marks=pytest.mark.faults)])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_table_depends_only_on_the_current_deliveries(request, tmp_path, database, mode, examples, steps):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else "sqlite:///warehouse.db"
    folders = (tmp_path / f"t{number}" for number in itertools.count())
    run_state_machine_as_test(
        lambda: Deliveries(next(folders), url, mode),
        settings=settings(max_examples=examples, stateful_step_count=steps),
    )
