import os
import stat
import subprocess
from datetime import timedelta

import pytest

import etl_assets
from etl_assets import Feed, PipelineError
from etl_assets_tests.project import BIN

TABLE = '{destination: "sqlite:///w.db", table: t}'
UPSERT = '{destination: "sqlite:///w.db", table: t, mode: upsert, key: id, newest_by: _batch}'


def rows(ids, v="a"):
    return "id,v\n" + "".join(f"{number},{v}\n" for number in ids)


def statuses(results):
    return [(result.batch, result.status) for result in results]


def values(project):
    return {row[1] for row in project.rows()}


def test_an_unchanged_batch_takes_no_lock(project, monkeypatch):
    project.declare().load("id,v\n1,a\n")
    monkeypatch.delattr("etl_assets.store.batch.Batch.locked")
    assert [result.status for result in project.run()] == ["unchanged"]


def test_the_same_bytes_write_nothing_and_repeat_the_counts(project):
    first = project.declare().load(rows([1]))
    written = (project.folder / "out/a.csv").stat()
    again = project.load(rows([1]))
    assert (again.status, again.counts, again.report) == ("unchanged", first.counts, first.report)
    assert (project.folder / "out/a.csv").stat() == written


def test_a_correction_with_the_same_size_and_time_is_noticed(project):
    path = project.declare().deliver(rows([1]))
    project.run()
    before = path.stat()
    project.deliver(rows([1], "b"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (statuses(project.run()), values(project)) == ([("a.csv", "loaded")], {"b"})


def test_old_bytes_that_arrive_again_are_current(project):
    project.declare()
    assert [project.load(rows([1], v)).status for v in "aba"] == ["loaded"] * 3
    assert values(project) == {"a"}


def test_a_deleted_output_is_written_again(project):
    project.declare().load(rows([1]))
    (project.folder / "out/a.csv").unlink()
    assert (statuses(project.run()), project.rows()) == ([("a.csv", "loaded")], [["1", "a"]])


def test_a_correction_says_how_many_rows_it_replaced(project):
    project.declare(load=TABLE).load(rows([1, 2, 3]))
    result = project.load(rows([1]))
    assert (result.outputs[0].removed, "3 before, 1 now" in result.message) == (3, True)


def test_a_newer_file_never_flips_back_to_the_older(project):
    project.declare(extract="batch: '^([a-z]+)'")
    for name, v in (("jan.csv", "a"), ("jan_v10.csv", "c"), ("jan_v2.csv", "b")):
        project.deliver(rows([1], v), name)
    assert (statuses(project.run()), values(project)) == ([("jan", "loaded")], {"c"})
    (project.folder / "inbox/jan_v10.csv").unlink()
    assert statuses([*project.run(), *project.run("jan.csv")]) == [("jan", "unchanged")] * 2
    assert values(project) == {"c"}
    assert (project.run("jan.csv", resend=True)[0].status, values(project)) == ("loaded", {"a"})


def test_a_file_that_batch_does_not_match_is_held(project):
    result = project.declare(extract="batch: '^([a-z]+)'").load(rows([1]), "2026.csv")
    assert (result.status, "batch" in result.message, project.rows()) == ("held", True, [])


def test_each_arrival_is_a_batch(project):
    project.declare(extract="batch: _received")
    first, again, second = (project.load(rows([1], v)) for v in "aab")
    assert (again.status, again.batch, first.batch < second.batch) == ("unchanged", first.batch, True)
    assert project.rows() == [["1", "a"], ["1", "b"]]


def test_two_batches_never_write_one_file(project):
    project.declare().load(rows([1]))
    result = project.load('[{"id": 2, "v": "b"}]', "a.json")
    assert (result.status, "{batch}" in result.message, project.rows()) == ("held", True, [["1", "a"]])


def test_one_bad_batch_does_not_stop_the_others_and_temporary_names_are_no_batches(project, tmp_path_factory):
    for name, content in {
        "1.csv": b"\xff\xfe\x00",
        "2.CSV": rows([1]),
        "3.csv.part": "id",
        ".4.csv": "",
        "~$5.xlsx": "",
    }.items():
        project.deliver(content, name)
    (secret := tmp_path_factory.mktemp("elsewhere") / "secret.csv").write_text(rows([9]))
    (project.folder / "inbox/0.csv").symlink_to(secret)
    assert statuses(project.declare().run()) == [("0.csv", "held"), ("1.csv", "held"), ("2.CSV", "loaded")]


def test_a_name_that_is_not_utf_8_is_a_batch(project):
    project.declare().deliver(rows([1]), os.fsdecode(b"caf\xe9.csv"))
    assert [result.status for result in (*project.run(), *project.run("caf\\xe9.csv"))] == ["loaded", "unchanged"]


class TestGuards:
    @pytest.mark.parametrize(
        ("load", "second", "status"),
        [
            (TABLE, rows(range(10)), "loaded"),
            (TABLE, rows(range(9)), "held"),
            (TABLE, rows(range(20, 40)), "held"),
            (TABLE, "V;ID\n" + "".join(f"a;{n}.0\n" for n in range(20)), "loaded"),
            (UPSERT, rows(range(20), "changed"), "loaded"),
            (UPSERT, rows(range(20, 40)), "held"),
        ],
    )
    def test_a_correction_must_keep_half_of_the_records(self, project, load, second, status):
        project.declare(load=load).load(rows(range(20)))
        assert project.load(second).status == status

    def test_a_table_guards_itself_when_the_state_is_new(self, project, monkeypatch):
        project.declare(load=TABLE).load(rows(range(20)))
        monkeypatch.setenv("ETL_HOME", str(project.folder / "new"))
        assert project.load(rows(range(20, 40))).causes == ["shrinking_correction"]
        assert project.load(rows(range(20)), "b.csv").causes == ["duplicate"]
        assert project.query("select count(*), max(id) from t") == [(20, 19)]

    def test_each_can_be_released_or_turned_off(self, project):
        project.declare(load=TABLE).load(rows(range(20)))
        assert project.load(rows(range(20)), "b.csv").causes == ["duplicate"]
        assert etl_assets.release(project.file, "b.csv", "really twice").status == "loaded"
        project.declare(load=TABLE, more="guards: {duplicate: false, shrinking_correction: false}")
        assert [project.load(rows(range(20)), "c.csv").status, project.load(rows([1])).status] == ["loaded"] * 2
        assert project.query("select count(*) from t") == [(41,)]


class TestStale:
    def test_runs_again_only_when_asked_and_from_the_kept_copy(self, project):
        project.declare("id: integer, v: date").load("id,v\n1,2026-01-02\n2,03/01/2026\n")
        project.declare("id: integer, v: {type: date, format: '%d/%m/%Y'}")
        assert statuses(project.run()) == [("a.csv", "unchanged")]
        assert project.json("status", "p.yaml")[0]["state"] == "stale"
        (project.folder / "inbox/a.csv").unlink()
        assert project.run() == []
        assert (statuses(project.run(stale=True)), values(project)) == (
            [("a.csv", "loaded")],
            {"2026-01-02", "2026-01-03"},
        )

    def test_a_held_batch_is_tried_again(self, project):
        assert project.declare("id: integer, w: text").load(rows([1])).status == "held"
        assert statuses(project.declare().run()) == [("a.csv", "loaded")]


class TestUndo:
    def test_passes_over_a_held_delivery_and_ends_with_nothing(self, project):
        project.declare()
        assert [project.load(text).status for text in (rows([1]), "junk", rows([1], "c"))] == [
            "loaded",
            "held",
            "loaded",
        ]
        assert (etl_assets.undo(project.file, "a.csv").status, values(project)) == ("loaded", {"a"})
        assert (etl_assets.undo(project.file, "inbox/a.csv").status, project.rows()) == ("undone", [])
        with pytest.raises(PipelineError, match="undone already"):
            etl_assets.undo(project.file, "a.csv")

    def test_the_undone_bytes_come_back_only_when_resent(self, project):
        project.declare().load(rows([1]))
        etl_assets.undo(project.file, "a.csv")
        again = project.load(rows([1]))
        assert (again.status, "--resend" in again.message, project.rows()) == ("unchanged", True, [])
        assert (project.run("a.csv", resend=True)[0].status, values(project)) == ("loaded", {"a"})

    def test_unloads_even_if_the_previous_delivery_no_longer_passes(self, project):
        project.declare().load(rows([1]))
        project.declare("id: integer, v: {one_of: b}").load(rows([1], "b"))
        assert (etl_assets.undo(project.file, "a.csv").status, project.rows()) == ("held", [])


def test_prune_keeps_what_is_current(project):
    project.declare(transform="{python: {v: str.upper}}")
    results = [project.load(rows([1, "x"], v)) for v in "ab"]
    assert Feed(project.file).prune(timedelta(days=1)).bytes == 0
    assert Feed(project.file).prune(timedelta(0)).deliveries == 1
    assert [result.rejects.exists() for result in results] == [False, True]
    assert list(project.folder.glob(".etl/**/*.arrow")) == []
    with pytest.raises(PipelineError, match="pruned"):
        etl_assets.undo(project.file, "a.csv")
    (project.folder / "inbox/a.csv").unlink()
    assert (project.run("a.csv", force=True)[0].status, values(project)) == ("loaded", {"B"})
    assert (etl_assets.undo(project.file, "a.csv", everything=True).status, project.rows()) == ("undone", [])


def test_runs_of_one_batch_and_of_its_twin_take_turns(project):
    project.declare(load=f'"out/{{stem}}.csv", {TABLE}')
    for name in ("a.csv", "b.csv"):
        project.deliver(rows(range(50_000)), name)
    runs = [
        subprocess.Popen([BIN / "etl", "run", "p.yaml", name], cwd=project.folder, stdout=subprocess.PIPE, text=True)
        for name in ("a.csv", "a.csv", "b.csv", "b.csv")
    ]
    assert sorted(run.communicate()[0].split()[1] for run in runs) == ["held", "held", "loaded", "unchanged"]
    assert (project.query("select count(*) from t"), len(project.rows())) == ([(50_000,)], 50_000)


def test_the_state_is_private_and_a_newer_format_is_refused(project):
    project.declare().load(rows([1]))
    assert stat.S_IMODE((project.folder / ".etl").stat().st_mode) == 0o700
    project.write(".etl/format", "3\n")
    with pytest.raises(PipelineError, match="newer"):
        project.run()


def test_a_deleted_output_comes_back_while_a_correction_is_held(project):
    project.declare().load(rows([1]))
    (project.folder / "out/a.csv").unlink()
    assert (project.load("junk").status, project.rows()) == ("held", [["1", "a"]])


def test_a_failure_after_publishing_names_what_was_written_and_the_next_run_completes(project):
    report = project.declare().load(rows([1])).report
    (obstacle := report.parent.with_name("2") / report.name).mkdir(parents=True)
    result = project.load(rows([1], "b"))
    assert (result.status, "Already written" in result.message, values(project)) == ("failed", True, {"b"})
    obstacle.rmdir()
    assert statuses(project.run()) == [("a.csv", "loaded")]


def test_going_back_to_the_loaded_bytes_after_a_held_correction_is_unchanged(project):
    project.declare()
    results = [project.load(text) for text in (rows([1]), "junk", rows([1]))]
    assert ([result.status for result in results], results[-1].message) == (["loaded", "held", "unchanged"], "")


def test_a_named_file_arrives_after_its_unseen_forerunners(project):
    project.declare(extract="batch: '^([a-z]+)'").deliver(rows([1], "old"), "jan.csv")
    project.load(rows([1], "new"), "jan_v2.csv")
    assert (statuses(project.run()), values(project)) == ([("jan", "unchanged")], {"new"})


def test_undo_falls_back_past_a_bad_delivery_that_came_with_the_next(project):
    project.declare(extract="batch: '^([a-z]+)'").load(rows([1], "first"), "jan.csv")
    project.deliver("junk", "jan_v2.csv")
    project.load(rows([1], "third"), "jan_v3.csv")
    assert (etl_assets.undo(project.file, "jan").status, values(project)) == ("loaded", {"first"})


def test_undo_names_a_table_that_the_pipeline_no_longer_writes(project):
    project.declare(load=TABLE).load(rows([1]))
    assert "w.db (table t), so remove the rows" in etl_assets.undo(project.declare().file, "a.csv").message


def test_held_twins_never_crowd_out_the_loaded_one(project):
    for number in range(103):
        project.deliver(rows([1]), f"{number}.csv")
    assert [result.batch for result in project.declare().run() if result.ok] == ["0.csv"]


def test_a_file_that_changes_after_the_run_began_is_not_taken(project):
    project.write("meddle.py", f"def f(v):\n    open({str(project.folder / 'inbox/b.csv')!r}, 'a').write('3,ha')\n")
    project.declare(transform="{python: {v: 'meddle:f'}}").deliver(rows([1]))
    project.deliver(rows([2]), "b.csv")
    assert statuses(project.run()) == [("a.csv", "loaded"), ("b.csv", "failed")]


def test_a_held_arrival_is_tried_again_after_its_file_is_overwritten(project):
    project.declare(gate="", extract="batch: _received")
    assert [project.load(text).status for text in (rows([1, "x"]), rows([2]))] == ["held", "loaded"]
    assert [result.status for result in project.declare(extract="batch: _received").run()] == ["loaded", "unchanged"]
    assert project.run(dry_run=True)[0].ok


def test_a_kept_copy_that_is_cut_short_is_never_loaded(project):
    project.declare().load(rows([1, 2])).report.with_name("delivery").write_text(rows([1]))
    assert (project.run(force=True)[0].status, len(project.rows())) == ("failed", 2)
    assert project.run("a.csv", resend=True)[0].counts.loaded == 2
