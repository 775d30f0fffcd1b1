"""Histories in which several things go wrong together."""

import gzip

import pytest

from etl_assets import Feed
from etl_assets_tests.histories.test_destinations_are_asked import (
    FILES,
    SNAPSHOT,
    lose_the_state,
    rows,
    shown,
    statuses,
    table,
)

PATTERN = "batch: '^([a-z]+)'"


@pytest.mark.parametrize("load", [table(), FILES])
@pytest.mark.parametrize(
    "history",
    [
        ["jan.csv", "jan_v2.csv", "undo", "jan_fixed.csv"],
        ["jan_z.csv", "jan_final.csv"],
        ["jan.csv", "jan_v2.csv", "remove"],
    ],
)
def test_a_replaced_file_does_not_come_back_with_a_new_state_folder(project, history, load):
    project.declare(extract=PATTERN, load=load)
    for move in history:
        if move == "undo":
            Feed(project.file).undo("jan")
        elif move == "remove":
            (project.folder / "inbox/jan_v2.csv").unlink()
        else:
            project.load(rows([1], last := move), move)
    for _ in range(2):
        lose_the_state(project)
        assert project.run()[0].ok
        assert [row[1] for row in (project.rows() or shown(project))] == [last]


@pytest.mark.parametrize(
    ("before", "after", "name"), [("batch: _received", "", "jan.csv"), ("", PATTERN, "jan_v2.csv")]
)
def test_a_change_of_the_batch_key_doubles_nothing(project, before, after, name):
    first = project.declare(extract=before, load=table()).load(rows([1]), "jan.csv")
    (project.folder / "inbox/jan.csv").unlink()
    project.deliver(rows([1, 2]), name)
    if before:
        project.run()
    held = project.declare(extract=after, load=table()).run()
    assert (set(statuses(held)), first.batch in held[-1].message, len(shown(project))) == ({"held"}, True, 1)
    Feed(project.file).undo(first.batch, everything=True)
    assert (project.run()[-1].status, len(shown(project))) == ("loaded", 2)


def test_a_packed_correction_is_held_beside_a_snapshot_too(project):
    project.declare(load=f"{table()}, {SNAPSHOT}").load(rows([1]), "1.csv")
    assert project.load(gzip.compress(rows([1], "b").encode()), "1.csv.gz").causes == ["duplicate"]


def test_a_delivery_that_failed_is_passed_over_once_it_is_replaced(project):
    project.declare(load=table()).load(rows([1]))
    project.execute("create trigger down before insert on t begin select raise(fail, 'x'); end")
    assert project.load(rows([1], "bad")).status == "failed"
    project.execute("drop trigger down")
    project.load(rows([1], "c"))
    Feed(project.file).undo("a.csv")
    assert shown(project) == [(1, "a")]


def test_files_that_came_together_meet_the_guards_after_a_failure_too(project):
    project.declare(extract=PATTERN, load=table()).write("w.db", "no database" * 100)
    project.deliver(rows(range(30)), "jan_1.csv")
    project.deliver(rows(range(30, 60)), "jan_2.csv")
    assert statuses(project.run()) == ["failed"]
    (project.folder / "w.db").unlink()
    assert project.run()[0].causes == ["shrinking_correction"]


def test_a_held_file_that_came_with_its_successor_is_named(project):
    project.declare(extract=PATTERN).deliver("junk", "jan_1.csv")
    assert "jan_1.csv, which came with it, is held" in project.load(rows([1]), "jan_2.csv").message


def test_undone_rows_leave_a_table_that_was_restored_without_its_receipts(project):
    project.declare(load=table()).load(rows([1]))
    project.execute("create table backup as select * from t")
    Feed(project.file).undo("a.csv")
    project.execute("insert into t select * from backup")
    assert (statuses(project.run()), shown(project)) == (["undone"], [])


def test_a_restored_backup_is_mended_while_the_correction_fails(project):
    project.declare(load=table()).execute("create table t (id integer check (id < 5), v text)")
    project.load(rows([1]))
    backup = (project.folder / "w.db").read_bytes()
    Feed(project.file).undo("a.csv")
    project.load(rows([9]))
    project.write("w.db", backup)
    assert (statuses(project.run()), shown(project)) == (["failed"], [])


def test_an_undo_that_a_backup_forgot_is_remembered_again(project):
    project.declare(load=table()).load(rows([1]))
    backup = (project.folder / "w.db").read_bytes()
    project.load(rows([1], "wrong"))
    Feed(project.file).undo("a.csv")
    project.write("w.db", backup)
    project.run()
    lose_the_state(project)
    project.run()
    assert shown(project) == [(1, "a")]
    assert [(state.state, state.counts.loaded) for state in Feed(project.file).status()] == [("loaded", 1)]


def test_a_batch_that_only_the_table_knows_can_be_unloaded(project):
    first = project.declare(extract="batch: _received", load=table()).load(rows([1]))
    lose_the_state(project)
    assert project.load(rows([1, 2])).status == "held"
    assert Feed(project.file).undo(first.batch, everything=True).status == "undone"
    assert (project.run()[-1].status, len(shown(project))) == ("loaded", 2)


def test_status_counts_the_rows_of_an_undo_that_failed(project):
    project.declare(load=table()).load(rows([1]))
    project.execute("create trigger keep before delete on t begin select raise(ignore); end")
    assert Feed(project.file).undo("a.csv").status == "failed"
    assert [(state.state, state.counts.loaded) for state in Feed(project.file).status()] == [("failed", 1)]


def test_rows_are_not_said_to_stay_in_a_table_that_is_gone(project):
    project.declare(load=table()).load(rows([1]))
    project.declare("id: integer, w: text", load=table()).execute("drop table t")
    (result,) = project.run()
    assert (result.status, "stay" in result.message, Feed(project.file).status()[0].counts.loaded) == ("held", False, 0)


def test_a_destination_that_cannot_be_asked_is_no_success(project):
    project.declare(load=table()).load(rows([1]))
    (project.folder / "inbox/a.csv").unlink()
    project.write("w.db", "no database" * 100)
    assert project.etl("run", "p.yaml").returncode == 1


def test_a_parent_and_its_child_table_are_corrected_and_undone_together(project):
    project.execute("create table t (id integer primary key, v text); create table c (id integer references t, v text)")
    project.declare(load=f"{table()}, {table(name='c')}").load(rows([1, 3]))
    assert project.load(rows([1, 4])).status == "loaded"
    assert (Feed(project.file).undo("a.csv", everything=True).status, shown(project)) == ("undone", [])
