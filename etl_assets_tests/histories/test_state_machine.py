"""Whatever happens to the deliveries, the database and the state folder, a table shows what a plain model does."""

import itertools
import json
import os
import shutil
from dataclasses import replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from etl_assets import Feed
from etl_assets_tests.destinations.warehouse import KINDS, warehouse_in
from etl_assets_tests.histories.model import BATCHES, MODES, Content, Model, has_one_time
from etl_assets_tests.project import Project

batches = st.sampled_from(BATCHES)
rows = st.tuples(st.integers(1, 4), st.sampled_from([2, 9, 10]), st.sampled_from("aabd"))
contents = st.builds(
    Content, st.lists(rows, min_size=1, max_size=4).map(tuple), st.sampled_from([False, False, False, True])
)


class Database:
    """One of the two that the same pipeline is pointed at."""

    def __init__(self, project, warehouse, mode):
        warehouse.folder.mkdir(exist_ok=True)
        self.warehouse, self.table = warehouse, project.folder.name
        self.columns = 'id, "at", v, _batch, _line' + ", _valid_from, _valid_to" * ("history" in mode)
        load = json.dumps(warehouse.declared(MODES[mode] | {"table": self.table}))
        self.feed = Feed(project.declare("id: integer, at: integer, v: text", gate="", load=load).file)

    def exists(self):
        return self.warehouse.has(self.table)

    def _tables(self, prefix):
        starts = (f"{prefix}{self.table}", f"{prefix}_etl_{self.table}")
        names = (name for (name,) in self.warehouse.sql("select tablename from pg_tables"))
        return [name.removeprefix(prefix) for name in names if name.startswith(starts)]

    def _path(self, prefix):
        name = {"sqlite": "warehouse.db", "duckdb": "warehouse.duckdb"}.get(self.warehouse.kind, "lake")
        return self.warehouse.folder / f"{prefix}{name}"

    def drop(self, prefix=""):
        if self.warehouse.kind == "postgres":
            for name in self._tables(prefix):
                self.warehouse.sql(f"drop table {prefix}{name}")
        elif (path := self._path(prefix)).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def copy(self, old, new):
        self.drop(new)
        if self.warehouse.kind != "postgres":
            (shutil.copytree if self._path(old).is_dir() else shutil.copy)(self._path(old), self._path(new))
            return
        for name in self._tables(old):
            self.warehouse.sql(
                f"create table {new}{name} (like {old}{name} including all); insert into {new}{name} table {old}{name}"
            )

    def rows(self):
        return self.warehouse.rows(self.columns, self.table) if self.exists() else []


class Deliveries(RuleBasedStateMachine):
    def __init__(self, folder, kind, request, mode):
        super().__init__()
        folder.mkdir()
        self.project = Project(folder)
        self.here = Database(self.project, warehouse_in(folder, kind, request), mode)
        self.other = Database(self.project, warehouse_in(folder / "other", "sqlite", request), mode)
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
        if has_one_time(self.model.keys):
            content = replace(content, rows=tuple((key, content.rows[0][1], v) for key, _, v in content.rows))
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

    @precondition(lambda self: self.can_be_rebuilt() and self.here.exists())
    @rule(statement=st.sampled_from(["delete from", "drop table"]))
    def empty_the_table_and_run_the_folder(self, statement):
        self.here.warehouse.sql(f"{statement} {self.here.table}")
        self.tampered_with()
        self.run_the_folder()

    @precondition(lambda self: self.can_be_rebuilt() and self.here.exists())
    @rule()
    def back_up_or_restore(self):
        if self.backed_up is self.here:
            self.here.copy("backup_", "")
            self.tampered_with()
        else:
            self.here.copy("", "backup_")
            self.backed_up = self.here

    @precondition(lambda self: hasattr(self.here.warehouse, "maintain") and self.here.exists())
    @rule()
    def compact_and_vacuum(self):
        self.here.warehouse.maintain(self.here.table)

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


_EXAMPLES = {"sqlite": 24, "postgres": 6, "duckdb": 3, "delta": 3, "iceberg": 3}


@pytest.mark.parametrize(("times", "steps"), [(1, 12), pytest.param(5, 25, marks=pytest.mark.faults)])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", MODES)
def test_a_table_depends_only_on_the_current_deliveries(request, tmp_path, monkeypatch, kind, mode, times, steps):
    monkeypatch.setattr(os, "fsync", lambda file: None)  # No power is cut here.
    folders = (tmp_path / f"t{number}x" for number in itertools.count())
    run_state_machine_as_test(
        lambda: Deliveries(next(folders), kind, request, mode),
        settings=settings(max_examples=_EXAMPLES[kind] * times, stateful_step_count=steps),
    )
