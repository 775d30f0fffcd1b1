"""A table of actions against what the UI then shows. Each test has its own pipeline, and all share one `etl ui`."""

from contextlib import ExitStack

import pytest

from etl_assets_tests.orchestration.running import STAGES
from etl_assets_tests.project import REPOSITORY, Project
from etl_assets_tests.unattended.services import etl_ui, wait_for
from etl_assets_tests.unattended.viewing import CHECKS, View, values

pytestmark = pytest.mark.slow

ROWS = "dagster/partition_row_count"
BAD = "id,v\n" + "".join(f"{number},a\n" for number in range(5)) + "x,a\n"
PLAIN = """ranged backfill subset release undo outside delete dry refused later stale listed plots rename empty
    3pl_orders import config broken"""
PIPELINES = {
    **{name: {} for name in PLAIN.split()},
    "sweep": {"extract": "batch: _received"},
    "execute": {"more": "expect_every: 1d"},
    "late": {"more": "expect_every: 0.001s"},
    "write": {"out": "blocked"},
    "lost": {"load": "{destination: 'sqlite:///w.db', table: t}"},
    "ticks": {"sensor": "marker: .done"},
}


def good(number):
    return f"id,v\n{number},a\n"


def declaration(name, extract="", sensor="", out="out", load="", more=""):
    load = load or f"{out}/{name}/{{stem}}.csv"
    return (
        f"extract: {{source: 'inbox/{name}/*', {extract}}}\nvalidate: {{columns: {{id: integer, v: text}}}}\n"
        f"load: {load}\nsensor: {{enabled: false, quiet: 0, interval: 1s, {sensor}}}\n{more}\n"
    )


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ui"))
    for name, options in PIPELINES.items():
        project.write(f"{name}.yaml", declaration(name, **options))
        (project.folder / "inbox" / name).mkdir()
    no_queue = "run_coordinator: {module: dagster._core.run_coordinator, class: DefaultRunCoordinator}"
    settings = (REPOSITORY / "dagster.yaml").read_text()
    project.write("dagster.yaml", settings.replace("concurrency:\n  runs:\n    max_concurrent_runs: 4", no_queue))
    with pytest.MonkeyPatch.context() as patch, ExitStack() as services:
        for name in ("ETL_HOME", "ETL_PIPELINES", "ETL_POSTGRES_URL", "DAGSTER_HOME"):
            patch.delenv(name, raising=False)
        ui = services.enter_context(etl_ui(project))
        yield lambda name: View(ui, project, name)


def test_the_start_prints_only_the_two_addresses(feed):
    view = feed("ranged")
    dagster, desk = sorted((view.project.folder / "services.log").read_text().splitlines())
    assert dagster == f"Starting Dagster at {view.ui.url}. Stop it with Ctrl-C."
    assert desk.startswith("The desk is at http://127.0.0.1:")


def test_a_range_with_a_bad_file(feed):
    (view := feed("ranged")).deliver(a=good(1), b=BAD, c=good(2))
    assert view.run("a.csv", "b.csv", "c.csv") == "FAILURE"
    assert view.check("quality_gate") == {"a.csv": "succeeded", "b.csv": "failed", "c.csv": "succeeded"}
    view.assert_agrees()
    assert " - DEBUG - " not in (view.project.folder / "services.log").read_text()


def test_a_backfill_with_a_bad_file_and_new(feed):
    (view := feed("backfill")).deliver(a=good(1), b=BAD, c=good(2))
    assert view.backfill("a.csv", "_new", "b.csv", "c.csv") == "COMPLETED_FAILED"
    assert [key for key, state in view.partitions().items() if state != "materialized"] == ["b.csv"]
    view.assert_agrees()


def test_subsets(feed):
    (view := feed("subset")).deliver(a=good(1), b=BAD)
    assert view.run("a.csv", "b.csv", selection=view.only(*STAGES[:2])) == "FAILURE"
    assert view.partitions() == {"a.csv": "missing", "b.csv": "failed"}
    assert view.run("a.csv", selection=view.only(*STAGES[2:])) == "SUCCESS"
    view.assert_agrees()


def test_a_sweep_takes_a_bad_file(feed):
    (view := feed("sweep")).deliver(a=BAD, b=good(1))
    assert view.run("_new") == "FAILURE"
    assert list(view.partitions().values()) == ["materialized", "failed", "materialized"]
    assert (sorted(view.check("quality_gate").values()), view.runs()) == (
        ["failed", "succeeded"],
        [("FAILURE", "a.csv, b.csv")],
    )
    view.assert_agrees()


def test_a_release_stays_visible_as_a_warning(feed):
    (view := feed("release")).deliver(a=BAD)
    assert (view.run("a.csv"), view.run("a.csv", release="Agreed by phone", released_by="ada")) == (
        "FAILURE",
        "SUCCESS",
    )
    gate = view.execution("validate", "quality_gate", "a.csv")
    shown = values(gate["evaluation"])
    assert (gate["status"], gate["evaluation"]["severity"], shown["error_rate"]) == ("FAILED", "WARN", 1 / 6)
    assert (shown["released"].startswith("By ada on "), shown["released"].endswith(": Agreed by phone")) == (True, True)
    view.assert_agrees()


def test_an_undo_from_the_ui(feed):
    (view := feed("undo")).deliver(a=good(1))
    assert (view.run("a.csv"), view.run("a.csv", undo=True)) == ("SUCCESS", "SUCCESS")
    shown = view.metadata("load", "a.csv")
    assert (shown["status"], shown[ROWS], list(view.project.folder.glob("out/undo/*.csv"))) == ("undone", 0, [])
    view.assert_agrees()


def test_commands_outside_dagster(feed):
    (view := feed("outside")).deliver(a=good(1), b=BAD, c=BAD + "9,a\n")
    view.etl("run")
    view.tick()
    view.assert_agrees()
    view.etl("undo", "a.csv")
    view.etl("release", "b.csv", "--reason", "Agreed")
    view.tick()
    assert [view.metadata("load", key).get("status") for key in view.partitions()] == ["undone", "loaded", None]
    view.assert_agrees()


def test_a_deleted_partition_comes_back(feed):
    (view := feed("delete")).deliver(a=good(1))
    view.run("a.csv")
    before = view.everything()
    (view.inbox / "a.csv").unlink()
    view.change_partitions("deleteDynamicPartitions", partitionKeys=["a.csv"])
    assert view.partitions() == {}
    view.tick()
    assert (view.everything(), (view.project.folder / "out/delete/a.csv").exists()) == (before, True)


def test_a_dry_run_changes_no_state(feed):
    (view := feed("dry")).deliver(a=good(1), b=BAD)
    view.run("a.csv", "b.csv")
    view.deliver(c=BAD + "9,a\n")
    view.add("c.csv")
    before = view.everything()
    assert (view.run("a.csv", dry_run=True), view.everything()) == ("SUCCESS", before)
    assert (view.run("a.csv", "b.csv", "c.csv", dry_run=True), view.everything()) == ("FAILURE", before)
    view.assert_agrees()


def test_a_refusal_changes_no_state(feed):
    (view := feed("refused")).deliver(a=good(1), b=good(2))
    view.run("a.csv")
    view.add("b.csv")
    before = view.everything()
    assert (view.run("a.csv", release="It is not held"), view.everything()) == ("FAILURE", before)
    assert (view.run("b.csv", selection=view.only("load")), view.everything()) == ("FAILURE", before)


def test_a_late_warning_outlasts_a_dry_run_and_a_refusal(feed):
    (view := feed("late")).deliver(a=good(1))
    view.run("a.csv")
    for config in ({"dry_run": True}, {"release": "It is not held"}):
        view.run("a.csv", **config)
        assert view.execution("extract", "on_time")["status"] == "FAILED"


def test_execute_all_reports_the_checks(feed):
    (view := feed("execute")).deliver(a=good(1), b=BAD)
    view.etl("run")
    view.add("a.csv", "b.csv")
    assert view.run(selection=view.only(checks=["column_drift", "on_time"]), job="__ASSET_JOB") == "SUCCESS"
    assert view.check("column_drift") == {"a.csv": "succeeded", "b.csv": "succeeded"}
    view.tick()
    before = view.everything()
    assert (view.run(selection=view.only(checks=CHECKS), job="__ASSET_JOB"), view.everything()) == ("SUCCESS", before)
    view.assert_agrees()


def test_a_held_batchs_later_checks_are_not_evaluated(feed):
    (view := feed("later")).deliver(a=BAD, b=good(1))
    view.run("a.csv", "b.csv")
    assert view.check("enrichment_complete") == {"b.csv": "succeeded"}
    view.deliver(b=BAD + "9,a\n")
    view.run("b.csv")
    assert (view.check("enrichment_complete"), view.check("reconciliation")) == ({}, {})
    view.assert_agrees()


def test_a_failed_write_fails_reconciliation(feed):
    (view := feed("write")).deliver(a=good(1))
    view.project.write("blocked", "A file, where the destination needs a folder.")
    assert (view.run("a.csv"), view.check("reconciliation")) == ("FAILURE", {"a.csv": "failed"})
    view.assert_agrees()


def test_a_batch_that_a_table_has_lost(feed):
    (view := feed("lost")).deliver(a=good(1))
    view.tick()
    view.project.execute("delete from t")
    view.deliver(b=good(2))
    view.tick()
    view.tick()
    assert view.partitions() == {"a.csv": "failed", "b.csv": "materialized"}
    view.assert_agrees()
    assert (view.run("a.csv"), view.partitions()["a.csv"]) == ("SUCCESS", "materialized")
    view.assert_agrees()


def test_the_list_of_runs_names_the_files(feed):
    (view := feed("listed")).deliver(**{f"f{number}": good(number) for number in range(7)})
    view.tick()
    assert view.runs() == [("SUCCESS", "f0.csv, f1.csv, f2.csv, f3.csv, f4.csv and 2 more")]


def test_the_plots_have_held_files(feed):
    (view := feed("plots")).deliver(a=good(1), b=BAD, c="other\n1\n")
    view.run("a.csv", "b.csv", "c.csv")
    plotted = [view.metadata("error_report", key) for key in view.partitions()]
    assert [(one["loaded"], one["rejected"], one["held"]) for one in plotted] == [(1, 0, 0), (0, 1, 5), (0, 0, 0)]
    assert {one["partition"]: values(one)["held"] for one in view.history(kind="OBSERVATION")} == {
        "b.csv": 5,
        "c.csv": 0,
    }
    view.assert_agrees()


def test_a_tick_gives_a_true_reason(feed):
    view = feed("ticks")
    assert view.tick() == "Nothing is new."
    view.deliver(a=BAD, b=good(1), c=good(2))
    (view.inbox / "a.done").touch()
    assert view.tick() == "2 waiting for a marker file. 1 waiting for a correction or a release."


def test_a_file_is_renamed_between_the_tick_and_the_run(feed):
    (view := feed("rename")).deliver(a=good(1))
    view.turn_on()
    wait_for("the tick", view.runs)
    (view.inbox / "a.csv").rename(view.inbox / "b.csv")  # The run's process takes seconds to start.
    wait_for("the file under its new name", lambda: view.partitions().get("b.csv") == "materialized")
    view.tick()
    assert (view.partitions(), {status for status, _ in view.runs()}) == ({"b.csv": "materialized"}, {"SUCCESS"})


def test_a_sweep_of_an_empty_inbox_materializes_nothing(feed):
    view = feed("empty")
    assert (view.run("_new"), view.runs()) == ("SUCCESS", [("SUCCESS", "none")])
    assert view.everything() == ([{"_new": "missing"}] * 6, [{}] * 5, [])


@pytest.mark.parametrize("name", ["3pl_orders", "import", "config"])
def test_an_awkward_name_works(feed, name):
    (view := feed(name)).deliver(a=good(1))
    view.tick()
    assert view.partitions() == {"a.csv": "materialized"}


def test_a_changed_pipeline_shows_its_batches_as_stale(feed):
    (view := feed("stale")).deliver(a=good(1), b=good(2), c=good(3))
    view.run("a.csv", "b.csv")
    view.run("c.csv")
    view.assert_agrees()
    view.file.write_text(declaration("stale", more="transform: [{upper: v}]"))
    wait_for("the reload", lambda: view.is_stale("a.csv"))
    assert [view.is_stale("c.csv", stage) for stage in STAGES[:5]] == [False, False, True, True, True]
    view.run("b.csv")
    assert [view.is_stale(key) for key in view.partitions()] == [True, False, True]
    view.assert_agrees()


def test_a_broken_file_is_a_red_asset_that_gives_the_line(feed):
    view = feed("broken")
    view.file.write_text(declaration("broken").replace("\nload:", "\n\tload:"))
    node = wait_for("the reload", lambda: view.node("broken_pipeline_file", "description"))
    assert node["description"].startswith("line 3: not valid YAML")
    wait_for("the asset to be red", lambda: view.partitions("broken_pipeline_file") == {"broken.yaml": "failed"})
    assert feed("ranged").node("load", "id")
