"""Histories in which the ledger alone would be wrong about what a destination holds."""

import gzip
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from etl_assets import Feed
from etl_assets_tests.project import Project

FILES = '{destination: "out/{stem}.csv"}'


def table(keys="", name="t"):
    return f"{{destination: '${{URL:-sqlite:///w.db}}', table: {name}, {keys}}}"


SNAPSHOT = table("mode: snapshot, newest_by: _batch", "latest")


def rows(ids, v="a"):
    return "id,v\n" + "".join(f"{number},{v}\n" for number in ids)


def statuses(results):
    return [result.status for result in results]


def shown(project):
    return project.query("select id, v from t order by 1, 2")


def lose_the_state(project):
    shutil.rmtree(project.folder / ".etl")


def test_a_run_against_another_database_hides_nothing_from_this_one(project, monkeypatch):
    project.declare(load=f"{FILES}, {table()}")
    for number, name in enumerate(("a.csv", "b.csv")):
        project.load(rows([number]), name)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("URL", "sqlite:///dev.db")
        project.load(rows([0], "corrected"))
        Feed(project.file).undo("b.csv")
        project.load(rows([2]), "c.csv")
    shutil.rmtree(project.folder / "inbox")
    (project.folder / "inbox").mkdir()
    assert statuses(project.run()) == ["loaded", "undone", "loaded"]
    assert shown(project) == [(0, "corrected"), (2, "a")]


def test_a_restored_backup_shows_that_an_earlier_pipeline_wrote_it(project):
    project.declare(load=table()).load(rows([1]))
    backup = (project.folder / "w.db").read_bytes()
    project.declare(load=table(), transform="{upper: v}").run(stale=True)
    project.write("w.db", backup)
    assert "--stale" in project.run()[0].message
    assert (statuses(project.run(stale=True)), shown(project)) == (["loaded"], [(1, "A")])


def test_a_restored_folder_of_outputs_is_brought_in_line(project):
    project.declare()
    for number, name in enumerate(("a.csv", "b.csv")):
        project.load(rows([number]), name)
    shutil.copytree(project.folder / "out", project.folder / "backup")
    project.load(rows([0], "corrected"))
    Feed(project.file).undo("b.csv")
    shutil.copytree(project.folder / "backup", project.folder / "out", dirs_exist_ok=True)
    project.run()
    assert project.rows() == [["0", "corrected"]]


def test_an_output_that_was_taken_away_stays_away_once_its_file_has_left_the_source(project):
    project.declare().load(rows([1]))
    for name in ("out/a.csv", "inbox/a.csv"):
        (project.folder / name).unlink()
    assert (project.run(), project.rows()) == ([], [])
    assert (statuses(project.run(force=True)), project.rows()) == (["loaded"], [["1", "a"]])


@pytest.mark.parametrize(("transform", "status", "values"), [("", "loaded", ["a"]), ("{upper: v}", "unchanged", ["a"])])
def test_an_added_destination_is_filled_unless_the_others_would_change(project, transform, status, values):
    project.declare().load(rows([1]))
    assert statuses(project.declare(load=f"{FILES}, {table()}", transform=transform).run()) == [status]
    assert [row[1] for row in project.rows()] == values


class TestLostState:
    def test_an_undone_file_stays_out_until_it_is_resent(self, project):
        project.declare(load=table()).load(rows([1]))
        Feed(project.file).undo("a.csv")
        lose_the_state(project)
        (result,) = project.run()
        assert (result.status, "--resend" in result.message, shown(project)) == ("unchanged", True, [])
        lose_the_state(project)
        assert (statuses(project.run("a.csv", resend=True)), shown(project)) == (["loaded"], [(1, "a")])

    @pytest.mark.parametrize("load", [table(), FILES])
    def test_an_undone_correction_stays_out_and_the_rows_before_it_stay(self, project, load):
        project.declare(load=load).load(rows([1]))
        project.load(rows([1], "wrong"))
        Feed(project.file).undo("a.csv")
        lose_the_state(project)
        assert statuses(project.run()) == ["unchanged"]
        assert [row[1] for row in (project.rows() or shown(project))] == ["a"]

    def test_undo_all_unloads_rows_that_only_the_table_knows(self, project):
        project.declare(load=table()).load(rows([1]))
        lose_the_state(project)
        assert project.load("junk").status == "held"
        Feed(project.file).undo("a.csv")
        assert shown(project) == [(1, "a")]
        assert (Feed(project.file).undo("a.csv", everything=True).status, shown(project)) == ("undone", [])

    @pytest.mark.parametrize("load", [table(), FILES, SNAPSHOT])
    def test_arrivals_keep_their_batches(self, project, load):
        project.declare(extract="batch: _received", load=load)
        names = [project.load(rows([number]), f"{number}.csv").batch for number in (2, 1)]
        lose_the_state(project)
        assert [(result.batch, result.status) for result in project.run()] == [(name, "loaded") for name in names[::-1]]

    def test_a_released_twin_is_not_held_again(self, project):
        project.declare(load=table()).load(rows([1]))
        project.load(rows([1]), "b.csv")
        Feed(project.file).release("b.csv", "really twice")
        lose_the_state(project)
        assert (statuses(project.run()), len(shown(project))) == (["loaded", "loaded"], 2)

    def test_an_earlier_file_of_the_batch_is_not_published_again(self, project):
        project.declare(extract="batch: '^([a-z]+)'", load=table())
        project.load(rows([1], "old"), "jan.csv")
        project.load(rows([1], "new"), "jan_v2.csv")
        project.execute("create trigger old before insert on t when new.v = 'old' begin select raise(fail, 'x'); end")
        lose_the_state(project)
        project.run()
        assert [len(delivery.runs) for delivery in Feed(project.file)._store.read("jan").deliveries] == [0, 1]

    def test_a_later_delivery_from_another_state_folder_is_left_alone(self, project, monkeypatch):
        project.declare(load=table()).load(rows([1]))
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("ETL_HOME", str(project.folder / "other"))
            project.run(project.write("outside/a.csv", rows([1], "later")))
        assert statuses([*project.run(), *project.run(force=True)]) == ["unchanged", "held"]
        assert shown(project) == [(1, "later")]


def test_undo_passes_over_a_delivery_that_failed(project):
    project.declare(load=table()).execute("create table t (id integer check (id < 100), v text)")
    assert [project.load(rows([number])).status for number in (1, 500, 3)] == ["loaded", "failed", "loaded"]
    assert (Feed(project.file).undo("a.csv").status, shown(project)) == ("loaded", [(1, "a")])


@pytest.mark.parametrize("dry_run", [False, True])
def test_files_that_arrive_together_meet_the_guards_one_by_one(project, dry_run):
    project.declare(extract="batch: '^([a-z]+)'", load=table())
    project.deliver(rows(range(30)), "jan_part1.csv")
    project.deliver(rows(range(30, 60)), "jan_part2.csv")
    assert project.run(dry_run=dry_run)[0].causes == ["shrinking_correction"]
    assert not (project.folder / "w.db").exists() if dry_run else len(shown(project)) == 30


class TestTwoPipelines:
    def other(self, project, load, folder=None, extract="source: 'theirs/*'"):
        project = Project(folder) if folder else project
        text = f"extract: {{{extract}}}\nvalidate: {{columns: {{id: integer, v: text}}}}\nload: [{load}]"
        project.write("theirs/a.csv", rows([2]))
        return Feed(project.write("q.yaml", text))

    @pytest.mark.parametrize("how", ["together", "apart", "without receipts"])
    def test_never_write_one_file(self, project, tmp_path_factory, how):
        project.declare().load(rows([1]))
        if how == "without receipts":
            text = (project.folder / "out/a.csv").read_text()
            (project.folder / "out/a.csv").unlink()
            project.write("out/a.csv", text)
        folder = tmp_path_factory.mktemp("apart") if how == "apart" else None
        feed = self.other(project, f"'{project.folder}/out/{{stem}}.csv'", folder)
        (result,) = feed.run()
        assert (result.status, result.causes, '"p"' in result.message) == ("held", [], True)
        feed.undo("a.csv", everything=True)
        assert project.rows() == [["1", "a"]]

    @pytest.mark.parametrize("name", ["a.csv", "b.csv"])
    def test_one_that_reads_the_same_source_into_the_table_was_renamed(self, project, name):
        project.declare(load=table()).load(rows([1]))
        feed = self.other(project, table(), extract="source: './inbox/*.csv'")
        (result,) = feed.run(project.deliver(rows([1], "b"), name))
        assert (result.status, "name: p" in result.message, shown(project)) == ("held", True, [(1, "a")])
        assert feed.release(name, "both are needed").ok
        assert feed.run(project.deliver(rows([2]), "c.csv"))[0].ok

    def test_may_take_other_files_of_one_folder(self, project):
        project.declare(load=table()).load(rows([1]))
        feed = self.other(project, table(), extract="source: 'inbox/south*'")
        assert feed.run(project.deliver(rows([1]), "south.csv"))[0].ok

    def test_may_load_the_same_bytes_from_two_sources(self, project):
        project.declare(load=table()).load(rows([2]))
        assert (statuses(self.other(project, table()).run()), len(shown(project))) == (["loaded"], 2)


def zipped(path, text):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", text)
    return path.read_bytes()


@pytest.mark.parametrize("lost", [False, True])
@pytest.mark.parametrize("order", [("a.csv", "a.csv.gz"), ("a.zip", "a.csv"), ("a.csv.gz", "a.zip")])
def test_the_same_file_packed_is_a_duplicate(project, order, lost):
    text = rows([1])
    packed = {"a.csv": text, "a.csv.gz": gzip.compress(text.encode()), "a.zip": zipped(project.folder / "z", text)}
    project.declare(load=table()).load(packed[order[0]], order[0])
    if lost:
        lose_the_state(project)
    assert (project.load(packed[order[1]], order[1]).causes, len(shown(project))) == (["duplicate"], 1)


@pytest.mark.parametrize("lost", [False, True])
@pytest.mark.parametrize(
    ("second", "status"), [(range(1, 9), "held"), (range(-3, 5), "held"), (range(3, 12), "loaded"), ([1, 2], "loaded")]
)
def test_a_file_that_grew_is_held_where_each_arrival_is_a_batch(project, second, status, lost):
    first = project.declare(extract="batch: _received", load=table()).load(rows(range(1, 5)))
    if lost:
        lose_the_state(project)
    result = project.load(rows(second))
    assert (result.status, first.batch in result.message) == (status, status == "held")


def test_an_unchanged_day_loads_where_one_table_is_a_snapshot(project):
    project.declare(load=f"{table()}, {SNAPSHOT}")
    assert [project.load(rows([1]), name).status for name in ("1.csv", "2.csv")] == ["loaded", "loaded"]


def test_an_altered_kept_copy_is_not_published(project):
    project.declare().load(rows([1])).report.with_name("delivery").write_text(rows([7]))
    assert (statuses(project.run(force=True)), project.rows()) == (["failed"], [["1", "a"]])


def test_the_kept_copy_is_synced_before_anything_is_published(project, monkeypatch):
    synced, fsync = [], os.fsync

    def noting(file):
        number = file if isinstance(file, int) else file.fileno()
        synced.append((Path(f"/proc/self/fd/{number}").readlink(), bool(project.rows())))
        fsync(file)

    monkeypatch.setattr("os.fsync", noting)
    copy = project.declare().load(rows([1])).report.with_name("delivery")
    assert (copy, False) in synced


def test_status_counts_the_rows_that_stay_behind_a_held_correction(project):
    project.declare(gate="").load(rows([1, 2]))
    project.load(rows([1, "x"]))
    (state,) = Feed(project.file).status()
    assert (state.state, state.counts.loaded, state.counts.held) == ("held", 2, 1)


def test_an_open_trace_keeps_no_run_waiting(project):
    project.declare().load(rows([1, 1]))
    found = Feed(project.file).trace({"id": "1"})
    assert next(found).line == 2
    project.deliver(rows([2]))
    assert project.etl("run", "p.yaml").returncode == 0
