import os
import shutil
import time
from datetime import timedelta

import dagster as dg
import pytest

import etl_assets
from etl_assets import build_definitions
from etl_assets.orchestration.reloading import REQUESTS
from etl_assets_tests.orchestration.running import END, START, checks, failure, materialize, materialized
from etl_assets_tests.webhook import free_port, webhook

ROWS = "dagster/partition_row_count"


def file(number, v="a"):
    return f"id,v\n{number},{v}\n"


class Daemon:
    """Ticks the sensor at a chosen time, and runs what it asks for."""

    def __init__(self, project, instance, monkeypatch):
        self.project, self.instance, self.cursor, self.ahead = project, instance, None, 0
        self.beside = []
        now = time.time
        monkeypatch.setattr(
            "etl_assets.orchestration.sensor.time", type("Clock", (), {"time": lambda: now() + self.ahead})
        )

    def ask(self, after=0, name="p_sensor"):
        self.ahead += after
        definitions = dg.Definitions.merge(build_definitions([self.project.file]), dg.Definitions(self.beside))
        context = dg.build_sensor_context(instance=self.instance, cursor=self.cursor, definitions=definitions)
        tick = definitions.resolve_sensor_def(name).evaluate_tick(context)
        self.cursor = tick.cursor
        for request in tick.dynamic_partitions_requests or ():
            self.instance.add_dynamic_partitions("p", request.partition_keys)
        return tick

    def run(self, request):
        first, last = request.partition_key or request.tags[START], request.tags.get(END)
        self.last = materialize(
            self.project, self.instance, first, until=last, **request.run_config["ops"]["p"]["config"]
        )
        return f"{first}...{last}" if last else first

    def tick(self, after=0):
        return [self.run(request) for request in self.ask(after).run_requests]


@pytest.fixture
def daemon(project, instance, monkeypatch):
    project.declare(gate="", more="sensor: {quiet: 0}")
    return Daemon(project, instance, monkeypatch)


def test_new_files_share_a_run_and_a_correction_has_its_own(project, daemon):
    for number in (1, 2, 10):
        os.utime(project.deliver(file(number), f"{number}.csv"), (0, 0))
    assert (daemon.tick(), daemon.tick(3600)) == (["1.csv...10.csv"], [])
    project.deliver(file(2, "b"), "2.csv")
    project.deliver(file(10, "b"), "10.csv")
    project.deliver(file(0), "0.csv")
    assert (daemon.tick(), daemon.tick(3600)) == (["2.csv", "10.csv", "0.csv"], [])
    assert sorted(project.rows()) == [["0", "a"], ["1", "a"], ["10", "b"], ["2", "b"]]


def test_a_file_must_stay_the_same_for_the_quiet_period(project, daemon):
    project.declare().deliver("id,v\n1,")
    assert (daemon.tick(), daemon.tick(20)) == ([], [])
    project.deliver(file(1))
    assert (daemon.tick(20), daemon.tick(20), daemon.tick(20)) == ([], [], ["a.csv"])


def test_an_arrival_that_was_run_short_of_load_is_loaded_once(project, daemon, instance):
    text = project.declare(more="sensor: {quiet: 0}").file.read_text()
    project.write("p.yaml", text.replace("'inbox/*',", "'inbox/*', batch: _received"))
    project.deliver(file(1))
    assert (materialize(project, instance, "_new", ["extract", "validate"]).success, project.rows()) == (True, [])
    assert (daemon.tick(), daemon.tick(3600), project.rows()) == (["_new"], [], [["1", "a"]])


def test_a_file_that_was_run_short_of_load_waits_like_a_new_one(project, daemon, instance):
    project.declare(more="sensor: {quiet: 1h}").deliver(file(1))
    assert materialize(project, instance, "a.csv", ["extract", "validate"]).success
    assert materialize(project, instance, "_new", only=[]).success
    assert (daemon.tick(), daemon.tick(1800), project.rows()) == ([], [], [])
    assert (daemon.tick(1900), daemon.tick(7200), project.rows()) == (["a.csv"], [], [["1", "a"]])


def test_a_missing_input_fails_the_tick_though_nothing_is_new(project, daemon):
    reference = project.write("names.csv", "v,name\na,A\n")
    lookup = "{lookup: {input: names, key: v, take: name}}"
    project.declare(enrich=lookup, more="sensor: {quiet: 0}\ninputs: {names: names.csv}").deliver(file(1))
    assert daemon.tick() == ["a.csv"]
    reference.unlink()
    with pytest.raises(etl_assets.PipelineError, match=r"inputs\.names"):
        daemon.ask()


def test_a_file_that_changes_between_the_tick_and_its_run_is_left(project, daemon):
    project.deliver(file(1))
    (request,) = daemon.ask().run_requests
    project.deliver("id,v\n1,a\n2,half")
    daemon.run(request)
    assert (daemon.last.success, project.rows()) == (True, [])


def test_a_marker_file_is_waited_for_and_is_no_batch(project, daemon):
    project.declare(more="sensor: {quiet: 0, marker: .done}").deliver(file(1))
    assert daemon.tick() == []
    project.deliver("", "a.done")
    assert (daemon.tick(), daemon.tick(3600)) == (["a.csv"], [])
    project.deliver(file(2))
    assert daemon.tick() == []
    project.deliver("again", "a.done")
    assert (daemon.tick(), project.rows()) == (["a.csv"], [["2", "a"]])


def test_a_failed_batch_is_retried_with_a_bounded_back_off(project, daemon):
    load = f"{{destination: 'postgresql://me@127.0.0.1:{free_port()}/x', table: t}}"
    project.declare(load=load, more="sensor: {quiet: 0, retries: 2}").deliver(file(1))
    assert [len(daemon.tick(wait)) for wait in (0, 10, 55, 100, 25, 9999)] == [1, 0, 1, 0, 1, 0]


def test_a_held_batch_waits_for_another_file_or_pipeline_and_a_stale_one_is_left(project, daemon):
    project.deliver(file("x"), "held.csv")
    project.deliver(file(1, "A"), "loaded.csv")
    assert (len(daemon.tick()), daemon.tick(9999)) == (1, [])
    project.declare("id: text, v: text", transform="{lower: v}", more="sensor: {quiet: 0}")
    assert (daemon.tick(), project.rows()) == (["held.csv"], [["x", "a"], ["1", "A"]])


def test_the_ui_catches_up_with_the_ledger(project, daemon):
    project.load(file(1))
    assert (daemon.tick(), materialized(daemon.last)["load"][ROWS]) == (["a.csv"], 1)
    etl_assets.undo(project.file, "a.csv")
    assert (daemon.tick(), materialized(daemon.last)["load"][ROWS]) == (["a.csv"], 0)
    assert (daemon.tick(9999), project.rows()) == ([], [])


def test_the_ui_catches_up_after_a_wipe_and_under_a_new_prefix(project, daemon, instance):
    def shown(*key):
        return instance.get_materialized_partitions(dg.AssetKey(key))

    project.deliver(file(1))
    assert daemon.tick() == ["a.csv"]
    (project.folder / "inbox/a.csv").unlink()
    written = (project.folder / "out/a.csv").stat().st_mtime_ns
    instance.wipe_assets([dg.AssetKey(["p", "validate"])])
    assert (daemon.tick(), shown("p", "validate"), daemon.tick(9999)) == (["a.csv"], {"a.csv"}, [])
    not_reloaded = build_definitions([project.file]).resolve_job_def("p_job")
    project.declare(gate="", more="dagster: {key_prefix: raw}")
    not_reloaded.execute_in_process(instance=instance, partition_key="a.csv", raise_on_error=False)
    assert (daemon.tick(), shown("raw", "p", "load"), daemon.tick(9999)) == (["a.csv"], {"a.csv"}, [])
    assert (project.folder / "out/a.csv").stat().st_mtime_ns == written


def test_a_wiped_destination_is_reported_again_without_a_run(project, daemon, instance):
    project.declare(load="{destination: 'out/{stem}.csv', asset_key: raw/t}", more="sensor: {quiet: 0}")
    assert daemon.ask().asset_events == []
    project.deliver(file(1))
    assert (daemon.tick(), daemon.ask().asset_events) == (["a.csv"], [])
    instance.wipe_assets([key := dg.AssetKey(["raw", "t"])])
    tick = daemon.ask()
    assert (tick.run_requests, [event.asset_key for event in tick.asset_events]) == ([], [key])


def test_after_a_lost_ledger_each_partition_agrees_with_the_status(project, daemon):
    table = '{destination: "sqlite:///w.db", table: t}'
    project.declare(load=table, extract="batch: '(?P<batch>[a-z])'", more="sensor: {quiet: 0}")
    for name, text in {"a1.csv": file(1), "b1.csv": file(2), "b2.csv": "id,v\n3,a\n4,a\n"}.items():
        project.deliver(text, name)
        daemon.tick()
    shutil.rmtree(project.folder / ".etl")
    (project.folder / "inbox/b2.csv").unlink()  # Only the table has this correction now.
    assert (daemon.tick(), daemon.tick(9999)) == (["a...b"], [])
    loads = [materialized(daemon.last, key)["load"] for key in "ab"]
    states = [(one["state"], one["loaded"]) for one in project.json("status", "p.yaml")]
    assert [(load["status"], load[ROWS]) for load in loads] == states == [("loaded", 1), ("loaded", 2)]
    with pytest.raises(etl_assets.EtlError, match="another state folder"):  # An asset below must not take it for empty.
        etl_assets.Feed(project.file).rows(["b"])


def test_arrivals_under_one_name_become_partitions(project, daemon, instance):
    project.declare(extract="batch: _received", more="sensor: {quiet: 0}")
    for number in (1, 2):
        project.deliver(file(number))
        assert (daemon.tick(), daemon.tick(9999)) == (["_new"], [])
    assert (len(instance.get_dynamic_partitions("p")), len(project.rows())) == (3, 2)


def test_work_per_tick_is_bounded(project, daemon):
    for number in range(1100):
        project.deliver("", f"{number}.csv")
    tick = daemon.ask()
    assert (len(tick.run_requests), len(tick.dynamic_partitions_requests[0].partition_keys)) == (5, 1000)


def test_lateness_fails_a_check_and_alerts_once(project, daemon):
    def passed():
        return [event.passed for event in daemon.ask(name="p_on_time").asset_events]

    with webhook() as hook:
        project.declare(more=f"expect_every: 1d\nalerts: {hook.url}").load(file(1))
        assert passed() == [True]
        project.declare(more=f"expect_every: 0.001s\nalerts: {hook.url}")
        assert (passed(), passed(), [alert["title"] for alert in hook.received]) == ([False], [], ["p is late"])
        assert daemon.ask(name="p_on_time").skip_message == "Still late."


def test_a_calendar_alone_gives_the_check_and_its_sensor(project, daemon):
    project.declare(more="expect_by: 0 9 * * 1-5\ndagster: {key_prefix: raw}").load(file(1))
    (check,) = daemon.ask(name="p_on_time").asset_events
    assert (check.asset_key.path, check.passed) == (["raw", "p", "extract"], True)
    assert check.metadata["next due"].value > time.time()


def test_turning_a_guard_off_retries_what_it_held(project, daemon):
    project.deliver(file(1), "1.csv")
    project.deliver(file(1), "2.csv")
    daemon.tick()
    project.declare(gate="", more="guards: {duplicate: false}")
    assert (daemon.tick(), len(project.rows())) == (["2.csv"], 2)


def test_showing_a_batch_changes_nothing_and_hides_what_is_sensitive_now(project, daemon):
    project.load(file(1, "secret"), "1.csv")
    project.declare("id: integer, v: {sensitive: true}", gate="").load(file("x"), "2.csv")
    before = project.json("status", "p.yaml")
    (project.folder / "out/1.csv").unlink()
    assert (daemon.tick(), "secret" in str(materialized(daemon.last, "1.csv"))) == (["1.csv...2.csv"], False)
    assert (daemon.tick(9999), project.json("status", "p.yaml"), project.rows()) == ([], before, [])


def test_a_sweep_is_not_failed_by_a_batch_that_was_held_before(project, daemon, instance):
    project.deliver(file("x"))
    assert [materialize(project, instance, "_new").success for _ in range(2)] == [False, True]


def test_a_failed_fetch_is_retried(project, daemon, instance):
    source = f"http://127.0.0.1:{free_port()}/a.csv"
    project.write("p.yaml", project.file.read_text().replace("'inbox/*',", f"'{source}', attempts: 1"))
    assert not materialize(project, instance, "_new").success
    assert [daemon.tick(wait) for wait in (0, 61, 61)] == [[], ["_new"], []]


def test_a_schedule_sweeps_the_inbox(project, daemon, instance):
    project.declare(more="sensor: {enabled: false, quiet: 0}\nschedule: 0 6 * * *").deliver(file(1))
    definitions = build_definitions([project.file])
    with dg.instance_for_test() as lasting:
        context = dg.build_schedule_context(lasting, repository_def=definitions.get_repository_def())
        (request,) = definitions.resolve_schedule_def("p_schedule").evaluate_tick(context).run_requests
    assert (materialize(project, instance, request.partition_key).success, project.rows()) == (True, [["1", "a"]])


def test_a_sweep_shows_an_undo_of_a_file_that_is_gone(project, daemon, instance):
    project.deliver(file(1))
    materialize(project, instance, "_new")
    (project.folder / "inbox/a.csv").unlink()
    etl_assets.undo(project.file, "a.csv")
    assert materialized(materialize(project, instance, "_new"), "a.csv")["load"]["status"] == "undone"


def test_a_file_that_vanishes_after_the_tick_leaves_no_partition(project, daemon, instance):
    files = [project.deliver(file(number), f"{number}.csv") for number in (1, 2)]
    (request,) = daemon.ask().run_requests
    files[1].unlink()
    daemon.run(request)
    assert (daemon.last.success, instance.get_dynamic_partitions("p")) == (True, ["1.csv"])


def test_a_tick_says_what_is_waited_for(project, daemon):
    load = f"{{destination: 'postgresql://me@127.0.0.1:{free_port()}/x', table: t}}"
    project.declare(load=load, more="sensor: {retries: 1}").deliver(file(1))
    assert daemon.ask().skip_message == "1 waiting for the quiet period to end."
    assert (daemon.tick(31), daemon.ask().skip_message) == (["a.csv"], "1 waiting for a retry.")
    assert (daemon.tick(99), daemon.ask().skip_message) == (
        ["a.csv"],
        "1 waiting for a run by hand, as no retry is left.",
    )


def test_a_changed_input_asks_for_a_reload_once(project, instance, monkeypatch):
    def tick():
        context = dg.build_sensor_context(instance=instance, definitions=definitions)
        return definitions.resolve_sensor_def("p_sensor").evaluate_tick(context).skip_message

    project.write("names.csv", "v,name\na,Ada\n")
    project.declare(enrich="{lookup: {key: v, input: names, take: {name: name}}}", more="inputs: {names: names.csv}")
    definitions = build_definitions([project.file])
    assert tick() == "Nothing is new."
    project.write("names.csv", "v,name\na,Alan\n")
    assert "Reload the definitions" in tick()
    monkeypatch.setenv(REQUESTS, str(project.folder))
    asked = [(tick(), (project.folder / "p").stat().st_mtime_ns) for _ in range(2)]
    assert asked == [("Nothing is new.", asked[0][1])] * 2


@pytest.mark.parametrize("undo_while_it_runs", [True, False])
def test_an_eager_asset_follows_an_undo_that_dagster_overlooks(
    project, daemon, instance, monkeypatch, undo_while_it_runs
):
    def undo():
        materialize(project, instance, "a.csv", undo=True)

    @dg.asset(
        partitions_def=dg.DynamicPartitionsDefinition(name="p"),
        ins={"rows": dg.AssetIn(["p", "load"])},
        automation_condition=dg.AutomationCondition.eager(),
    )
    def follower(rows) -> None:
        if undo_while_it_runs:
            undo()

    assets, looks = [*build_definitions([project.file]).assets, follower], []

    def requested():
        looks.append(dg.evaluate_automation_conditions(assets, instance, cursor=looks[-1].cursor if looks else None))
        return looks[-1].total_requested

    project.deliver(file(1))
    assert (requested(), daemon.tick(), requested()) == (0, ["a.csv"], 1)
    dg.materialize(assets, selection=[follower], instance=instance, partition_key="a.csv")
    if not undo_while_it_runs:
        undo()
    assert (daemon.tick(), daemon.tick(61), requested()) == (["a.csv"], [], 0)
    monkeypatch.setattr("etl_assets.orchestration.runs.AUTOMATION_LOOKS_WITHIN", timedelta(0))
    assert (daemon.tick(), requested(), daemon.tick(9999)) == (["a.csv"], 1, [])


@pytest.mark.parametrize("undone", ["while it runs", "just after", "never"])
def test_a_model_of_a_table_follows_an_undo_that_dagster_overlooks(project, daemon, instance, monkeypatch, undone):
    project.declare(load="{destination: 'sqlite:///w.db', table: t, asset_key: raw/t}", more="sensor: {quiet: 0}")
    undos = [undone]

    def undo(when):
        if when in undos:
            undos.remove(when)
            materialize(project, instance, "a.csv", undo=True)

    @dg.asset(deps=[["raw", "t"]], automation_condition=dg.AutomationCondition.eager())
    def model() -> None:
        undo("while it runs")

    assets, looks, daemon.beside = [*build_definitions([project.file]).assets, model], [], [model]

    def requested(after=0):
        """How often the automation asks for the model, after a tick of the sensor."""
        later = time.time() + after
        monkeypatch.setattr("etl_assets.orchestration.overlooked.time", type("Clock", (), {"time": lambda: later}))
        for event in daemon.ask().asset_events:
            instance.report_runless_asset_event(event)
        looks.append(dg.evaluate_automation_conditions(assets, instance, cursor=looks[-1].cursor if looks else None))
        return looks[-1].total_requested

    assert requested() == 0
    project.deliver(file(1))
    assert (daemon.tick(), requested()) == (["a.csv"], 1)
    dg.materialize([model], instance=instance)
    undo("just after")
    assert (requested(), requested(), requested(after=60)) == (0, 0, undone != "never")
    dg.materialize([model], instance=instance)
    assert (requested(), requested(after=60)) == (0, 0)


@pytest.mark.parametrize("mended_by", ["a run", "a run in Dagster"])
def test_a_batch_that_a_table_has_lost_is_red_until_it_is_back(project, daemon, instance, mended_by):
    def shown():
        assets, *_ = build_definitions([project.file]).assets
        found = instance.get_status_by_partition(dg.AssetKey(["p", "load"]), ["a.csv", "b.csv"], assets.partitions_def)
        return [status.value for status in found.values()]

    project.declare(load="{destination: 'sqlite:///w.db', table: t}", more="sensor: {quiet: 0}").deliver(file(1))
    daemon.tick()
    project.execute("delete from t")
    project.deliver(file(2), "b.csv")
    assert (daemon.tick(), daemon.last.success) == (["b.csv"], True)
    assert (daemon.tick(), daemon.tick(9999)) == (["a.csv"], [])
    assert "a.csv is failed. A table no longer has these rows." in failure(daemon.last)
    assert (shown(), checks(daemon.last)["reconciliation"]) == (["FAILED", "MATERIALIZED"], False)
    assert project.query("select id from t") == [(2,)]
    if mended_by == "a run in Dagster":
        materialize(project, instance, "a.csv")
    else:
        project.run()
    daemon.tick()
    assert (shown(), daemon.tick(9999)) == (["MATERIALIZED", "MATERIALIZED"], [])
    assert project.query("select id from t order by id") == [(1,), (2,)]


def test_a_lost_batch_is_shown_as_loaded_once_the_table_has_it_again(project, daemon):
    project.declare(load="{destination: 'sqlite:///w.db', table: t}", more="sensor: {quiet: 0}").deliver(file(1))
    daemon.tick()
    database, backup = project.folder / "w.db", project.folder / "backup.db"
    database.rename(backup)
    project.deliver(file(2), "b.csv")
    assert (daemon.tick(), daemon.tick(), daemon.last.success) == (["b.csv"], ["a.csv"], False)
    backup.replace(database)
    project.deliver(file(3), "c.csv")
    assert (daemon.tick(), daemon.tick()) == (["c.csv"], ["a.csv...b.csv"])
    assert ("load" in materialized(daemon.last, "a.csv"), "load" in materialized(daemon.last, "b.csv")) == (True, False)
