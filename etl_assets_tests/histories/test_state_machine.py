"""Whatever happens to the deliveries, the database and the state folder, a table shows what a plain model does."""

import itertools
import os
import shutil

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from etl_assets import Feed
from etl_assets_tests.destinations.warehouse import Warehouse
from etl_assets_tests.histories.model import BATCHES, MODES, Content, Model
from etl_assets_tests.project import Project

batches = st.sampled_from(BATCHES)
rows = st.tuples(st.integers(1, 4), st.sampled_from([2, 9, 10]), st.sampled_from("ab"))
contents = st.builds(
    Content, st.lists(rows, min_size=1, max_size=4).map(tuple), st.sampled_from([False, False, False, True])
)


class Database:
    """One of the two that the same pipeline is pointed at."""

    def __init__(self, project, folder, url, mode):
        folder.mkdir(exist_ok=True)
        self.warehouse, self.table = Warehouse(folder, url), project.folder.name
        at = f"sqlite:///{folder}/warehouse.db" if self.warehouse.is_sqlite else url
        load = f"{{destination: '{at}', table: {self.table}, {MODES[mode]}}}"
        self.feed = Feed(project.declare("id: integer, at: integer, v: text", gate="", load=load).file)

    def tables(self, prefix=""):
        listing = (
            "name from sqlite_master where type = 'table'" if self.warehouse.is_sqlite else "tablename from pg_tables"
        )
        starts = (f"{prefix}{self.table}", f"{prefix}_etl_{self.table}")
        return [
            name.removeprefix(prefix) for (name,) in self.warehouse.sql(f"select {listing}") if name.startswith(starts)
        ]

    def drop(self, prefix=""):
        for name in self.tables(prefix):
            self.warehouse.sql(f"drop table {prefix}{name}")

    def copy(self, old, new):
        if self.warehouse.is_sqlite:
            shutil.copy(*(self.warehouse.folder / f"{prefix}warehouse.db" for prefix in (old, new)))
            return
        self.drop(new)
        for name in self.tables(old):
            self.warehouse.sql(
                f"create table {new}{name} (like {old}{name} including all); insert into {new}{name} table {old}{name}"
            )

    def rows(self):
        return self.warehouse.rows("id, at, v, _batch, _line", self.table) if self.table in self.tables() else []


class Deliveries(RuleBasedStateMachine):
    def __init__(self, folder, url, mode):
        super().__init__()
        folder.mkdir()
        self.project = Project(folder)
        self.here = Database(self.project, folder, url, mode)
        self.other = Database(self.project, folder / "other", "sqlite", mode)
        self.model, self.inbox, self.seen, self.sent = Model(mode), {}, {}, []
        self.backed_up = None
        self.behind = False
        """The database was changed behind the product's back, and the folder has not been run since."""
        self.remembered = {}
        """The content that was last undone in each batch, while the table is sure to know of that."""
        self.lost = False

    def expect(self, result):
        assert result.ok == self.model.run(result.batch), result
        assert result.status != "failed", result

    def held(self):
        return [batch for batch, stack in self.model.stacks.items() if stack and stack[-1].causes - {"tie"}]

    def can_be_rebuilt(self):
        return self.sent and not self.model.orphans

    def tampered_with(self):
        self.behind, self.remembered = True, {}

    @rule(batch=batches, content=contents)
    def deliver_or_correct(self, batch, content, resend=False):
        resend |= self.lost  # Otherwise a table would take bytes that it remembers as undone for the undone file.
        if resend or self.seen.get(batch) != content:
            self.model.arrive(batch, content)
        self.inbox[batch] = self.seen[batch] = content
        self.sent.append(content)
        self.remembered.pop(batch, None)
        self.expect(*self.here.feed.run(self.project.deliver(content.text, batch), resend=resend))

    @precondition(lambda self: self.sent)
    @rule(batch=batches, data=st.data(), resend=st.booleans())
    def send_again(self, batch, data, resend):
        self.deliver_or_correct(batch, data.draw(st.sampled_from(self.sent)), resend)

    @precondition(lambda self: any(self.model.stacks.values()))
    @rule(data=st.data())
    def undo(self, data):
        batch = data.draw(st.sampled_from([batch for batch, stack in self.model.stacks.items() if stack]))
        top = self.model.stacks[batch][-1]
        was_live = top is self.model.published.get(batch) and not self.behind
        self.model.undo(batch)
        self.expect(self.here.feed.undo(batch))
        self.remembered[batch] = top.content if was_live else None

    @precondition(held)
    @rule(data=st.data())
    def release(self, data):
        batch = data.draw(st.sampled_from(self.held()))
        delivery = self.model.stacks[batch][-1]
        delivery.released |= delivery.causes
        self.expect(self.here.feed.release(batch, "agreed"))

    @precondition(lambda self: self.sent)
    @rule()
    def run_the_folder(self):
        for result in self.here.feed.run():
            self.expect(result)
        self.behind = False

    @precondition(lambda self: self.inbox)
    @rule(data=st.data())
    def take_a_file_out_of_the_inbox(self, data):
        self.remove(data.draw(st.sampled_from(sorted(self.inbox))))

    def remove(self, batch):
        (self.project.folder / "inbox" / batch).unlink()
        del self.inbox[batch]

    @precondition(lambda self: self.can_be_rebuilt() and self.here.table in self.here.tables())
    @rule(statement=st.sampled_from(["delete from", "drop table"]))
    def empty_the_table_and_run_the_folder(self, statement):
        self.here.warehouse.sql(f"{statement} {self.here.table}")
        self.tampered_with()
        self.run_the_folder()

    @precondition(lambda self: self.can_be_rebuilt() and self.here.tables())
    @rule()
    def back_up_or_restore(self):
        if self.backed_up is self.here:
            self.here.copy("backup_", "")
            self.tampered_with()
        else:
            self.here.copy("", "backup_")
            self.backed_up = self.here

    @precondition(can_be_rebuilt)
    @rule()
    def point_the_pipeline_at_the_other_database(self):
        self.here, self.other = self.other, self.here
        self.tampered_with()

    @precondition(lambda self: self.sent)
    @rule()
    def lose_the_state_folder(self):
        self.run_the_folder()
        self.other.drop()
        for batch, content in list(self.inbox.items()):
            stack = self.model.stacks[batch]
            is_current = stack and stack[-1].content == content and not self.lost
            if not is_current and self.remembered.get(batch) != content:
                self.remove(batch)
        shutil.rmtree(self.project.folder / ".etl", ignore_errors=True)
        self.model.lose_the_state_folder()
        for batch, content in self.inbox.items():
            if self.remembered.get(batch) != content or self.model.orphans.get(batch) == content:
                self.model.arrive(batch, content)
        self.seen, self.backed_up, self.lost = dict(self.inbox), None, True
        self.run_the_folder()

    @invariant()
    def the_table_is_the_model_s(self):
        assert self.behind or self.here.rows() == self.model.table()

    def teardown(self):
        if self.behind:
            self.run_the_folder()
            self.the_table_is_the_model_s()
        self.here.drop()
        self.other.drop()


@pytest.mark.parametrize(
    ("database", "examples", "steps"),
    [
        ("sqlite", 50, 12),
        ("postgres", 10, 12),
        pytest.param("sqlite", 200, 25, marks=pytest.mark.faults),
        pytest.param("postgres", 50, 25, marks=pytest.mark.faults),
    ],
)
@pytest.mark.parametrize("mode", MODES)
def test_a_table_depends_only_on_the_current_deliveries(
    request, tmp_path, monkeypatch, database, mode, examples, steps
):
    monkeypatch.setattr(os, "fsync", lambda file: None)  # No power is cut here.
    url = request.getfixturevalue("postgres_url") if database == "postgres" else "sqlite"
    folders = (tmp_path / f"t{number}x" for number in itertools.count())
    run_state_machine_as_test(
        lambda: Deliveries(next(folders), url, mode),
        settings=settings(max_examples=examples, stateful_step_count=steps),
    )
