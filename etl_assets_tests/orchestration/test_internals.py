"""Each use of Dagster's private API, on real storage. The slow tests ask the webserver for the same states."""

import os
import threading

import dagster as dg
import psycopg
import pytest
import sqlalchemy

import etl_assets
from etl_assets import build_definitions
from etl_assets.orchestration import internals
from etl_assets_tests.orchestration.running import END, START, materialize
from etl_assets_tests.project import REPOSITORY
from etl_assets_tests.webhook import free_port

GOOD, BAD = "id,v\n1,A\n", "id,v\n1,A\nx,B\n"
PARTITIONS, LOAD = dg.DynamicPartitionsDefinition(name="p"), dg.AssetKey(["p", "load"])


@pytest.fixture(params=["sqlite", "postgres"])
def stored(request, project, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("ETL_POSTGRES_URL", request.getfixturevalue("postgres_url"))
    home = project.write("home/dagster.yaml", (REPOSITORY / "dagster.yaml").read_text()).parent
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    with dg.DagsterInstance.get() as instance:
        yield instance


def loads(instance):
    keys = instance.get_dynamic_partitions("p")
    return {
        key: state and state.name for key, state in instance.get_status_by_partition(LOAD, keys, PARTITIONS).items()
    }


def results(instance, stage, name):
    key = dg.AssetCheckKey(dg.AssetKey(["p", stage]), name)
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        subsets = instance.event_log_storage.get_asset_check_state([(key, PARTITIONS)])[key].subsets
        return {one: state.name for state, subset in subsets.items() for one in subset.value.get_partition_keys()}


def test_a_run_corrects_its_plan(project, stored):
    project.declare(gate="", more="sensor: {quiet: 0}").deliver(GOOD, "a.csv")
    project.deliver(BAD, "b.csv")
    for key, options in [("_new", {}), ("a.csv", {"release": "It is not held"}), ("b.csv", {"dry_run": True})]:
        assert not materialize(project, stored, key, **options).success
        assert loads(stored) == {"_new": "MATERIALIZED", "a.csv": "MATERIALIZED", "b.csv": "FAILED"}
        assert results(stored, "validate", "quality_gate") == {"a.csv": "SUCCEEDED", "b.csv": "FAILED"}
        assert results(stored, "load", "reconciliation") == {"a.csv": "SUCCEEDED"}


def test_a_refused_run_is_not_the_latest_of_an_asset(project, stored):
    project.declare().deliver(GOOD)
    loaded = materialize(project, stored, "a.csv")
    assert not materialize(project, stored, "a.csv", release="It is not held").success
    assert stored.get_latest_planned_materialization_info(LOAD).run_id == loaded.run_id


def test_a_run_of_checks_alone_reports_failures_last(project, instance):
    project.declare(gate="").deliver(BAD, "a.csv")
    project.deliver(GOOD, "b.csv")
    materialize(project, instance, "a.csv", until="b.csv")
    (assets,) = build_definitions([project.file]).assets
    tags = {START: "a.csv", END: "b.csv"}
    run = dg.materialize([assets], instance=instance, selection=dg.AssetSelection.all_asset_checks(), tags=tags)
    gates = [check for check in run.get_asset_check_evaluations() if check.check_name == "quality_gate"]
    assert [(check.partition, check.passed) for check in gates] == [("b.csv", True), ("a.csv", False)]


def test_a_held_correction_voids_the_later_checks(project, stored):
    for text, expected in [(GOOD, {"a.csv": "SUCCEEDED"}), (BAD, {})]:
        project.declare(gate="").deliver(text)
        materialize(project, stored, "a.csv")
        assert results(stored, "load", "reconciliation") == expected
    materialize(project, stored, "a.csv", undo=True)
    assert results(stored, "load", "reconciliation") == {"a.csv": "SUCCEEDED"}


def test_new_is_red_from_a_failed_fetch_until_the_next_sweep(project, instance):
    local = project.declare().file.read_text()
    project.write("p.yaml", local.replace("'inbox/*',", f"'http://127.0.0.1:{free_port()}/a.csv', attempts: 1"))
    assert (materialize(project, instance, "_new").success, loads(instance)) == (False, {"_new": "FAILED"})
    project.write("p.yaml", local)
    assert (materialize(project, instance, "_new").success, loads(instance)) == (True, {"_new": None})


def test_an_undo_that_fails_midway_is_red(project, instance):
    project.declare(load='{destination: "sqlite:///w.db", table: t}').deliver(GOOD)
    materialize(project, instance, "a.csv")
    project.execute("create trigger keep before delete on t begin select raise(abort, 'no'); end")
    assert (materialize(project, instance, "a.csv", undo=True).success, loads(instance)) == (False, {"a.csv": "FAILED"})


@pytest.mark.parametrize("end", ["report_run_failed", "report_run_canceled"])
def test_the_sensor_corrects_the_plan_of_a_run_that_was_stopped(project, instance, end):
    project.declare(gate="").deliver(GOOD, "a.csv")
    project.deliver(BAD, "b.csv")
    materialize(project, instance, "a.csv", until="b.csv")
    definitions = build_definitions([project.file])
    assert loads(instance) == {"a.csv": "MATERIALIZED", "b.csv": "FAILED"}
    for key in ("a.csv", "b.csv"):
        with dg.partition_loading_context(dynamic_partitions_store=instance):
            run = instance.create_run_for_job(definitions.resolve_job_def("p_job"), tags={"dagster/partition": key})
        getattr(instance, end)(run)
    assert results(instance, "validate", "quality_gate")["a.csv"] in ("EXECUTION_FAILED", "SKIPPED")
    context = dg.build_sensor_context(instance=instance, definitions=definitions)
    definitions.resolve_sensor_def("p_sensor").evaluate_tick(context)
    assert loads(instance) == {"a.csv": "MATERIALIZED", "b.csv": "FAILED"}
    assert results(instance, "validate", "quality_gate") == {"a.csv": "SUCCEEDED", "b.csv": "FAILED"}


def test_a_range_writes_twelve_events_a_file(project, instance):
    for number in range(5):
        project.declare().deliver(f"id,v\n{number},a\n", f"{number}.csv")
    runs = [
        materialize(project, instance, first, until=last) for first, last in [("0.csv", "1.csv"), ("2.csv", "4.csv")]
    ]
    two, three = (instance.all_logs(run.run_id) for run in runs)
    planned = 6  # Dagster's own, when it creates the run.
    assert len(three) - len(two) - planned == 12


def test_a_storage_has_a_lasting_name_of_its_own(stored, instance):
    with dg.DagsterInstance.get() as again:
        names = [internals.viewer_of(one, [LOAD]) for one in (again, stored, instance)]
    # Ledgers that a release wrote have the bare id, and their batches are not to be shown again.
    assert stored.run_storage.get_run_storage_id() == names[0] == names[1] != names[2]


def test_a_sweep_fills_an_asset_again_after_each_wipe(project, stored):
    project.declare(gate="", more="sensor: {quiet: 0}").deliver(GOOD, "a.csv")
    project.deliver(BAD, "b.csv")
    materialize(project, stored, "_new")
    for _ in range(2):
        stored.wipe_assets([LOAD])
        materialize(project, stored, "_new")
        assert loads(stored) == {"_new": "MATERIALIZED", "a.csv": "MATERIALIZED", "b.csv": "FAILED"}
        assert results(stored, "load", "reconciliation") == {"a.csv": "SUCCEEDED"}


def test_a_range_connects_no_more_often_for_more_files(project, stored):
    def connections(first, last):
        opened = []
        sqlalchemy.event.listen(sqlalchemy.Pool, "connect", count := lambda *_: opened.append(1))
        with internals.kept_open(stored):  # As the command does, before Dagster notes its plan.
            assert materialize(project, stored, f"{first}.csv", until=f"{last}.csv").success
        sqlalchemy.event.remove(sqlalchemy.Pool, "connect", count)
        return len(opened)

    for number in range(8):
        project.declare().deliver(f"id,v\n{number},a\n", f"{number}.csv")
    before = dict(vars(stored.event_log_storage))
    _, two, four = connections(0, 1), connections(2, 3), connections(4, 7)
    assert (four, set(loads(stored).values())) == (two, {"MATERIALIZED"})
    assert vars(stored.event_log_storage) == before


def test_a_range_points_to_what_it_has_stored_without_asking_for_it(project, stored, monkeypatch):
    def latest(stage, key):
        wanted = dg.AssetRecordsFilter(dg.AssetKey(["p", stage]), asset_partitions=[key])
        return stored.fetch_materializations(wanted, 1).records[0]

    for number in (1, 2):
        project.declare().deliver(f"id,v\n{number},a\n", f"{number}.csv")
    with monkeypatch.context() as patch:
        patch.setattr(dg.DagsterInstance, "fetch_materializations", None)
        assert materialize(project, stored, "1.csv", until="2.csv").success
    assert results(stored, "load", "reconciliation") == {"1.csv": "SUCCEEDED", "2.csv": "SUCCEEDED"}
    for key in ("1.csv", "2.csv"):
        before, tags = latest("enrich", key), latest("load", key).asset_materialization.tags
        assert tags["dagster/input_event_pointer/p/enrich"] == str(before.storage_id)
        assert tags["dagster/input_data_version/p/enrich"] == before.asset_materialization.tags["dagster/data_version"]


def test_another_process_sees_each_event_at_once_and_is_not_kept_waiting(stored):
    with dg.DagsterInstance.get() as other, internals.kept_open(stored):
        for writer, reader, name in [(stored, other, "a"), (other, stored, "b"), (stored, other, "c")]:
            writer.report_runless_asset_event(dg.AssetMaterialization(name))
            assert reader.get_latest_materialization_event(dg.AssetKey(name))


def test_a_runs_page_follows_its_log(tmp_path):
    with dg.instance_for_test(temp_dir=str(tmp_path)) as instance, internals.kept_open(instance):
        told = threading.Event()
        instance.report_engine_event("first", job_name="job", run_id="run")
        instance.watch_event_logs("run", None, lambda event, _: event.message == "second" and told.set())
        instance.report_engine_event("second", job_name="job", run_id="run")
        assert told.wait(60)


def test_a_batchs_events_are_on_disk_before_the_ledger_calls_it_shown(project, tmp_path, monkeypatch):
    def fsync(file):
        if isinstance(file, int) and any(os.path.samestat(os.fstat(file), log.stat()) for log in logs()):
            shown.append(etl_assets.Feed(project.file).watched_by(viewer).last_shown("a.csv"))

    shown, logs = [], lambda: tmp_path.rglob("index.db-wal")
    project.declare().deliver(GOOD)
    with dg.instance_for_test(temp_dir=str(tmp_path)) as instance:
        viewer = internals.viewer_of(instance, [LOAD])
        monkeypatch.setattr(os, "fsync", fsync)
        assert (materialize(project, instance, "a.csv").success, shown) == (True, [0])


def test_a_connection_that_the_server_drops_is_replaced(postgres_url, project, monkeypatch):
    monkeypatch.setenv("ETL_POSTGRES_URL", postgres_url)
    home = project.write("home/dagster.yaml", (REPOSITORY / "dagster.yaml").read_text()).parent
    with dg.DagsterInstance.from_config(str(home)) as instance, internals.kept_open(instance):
        with instance.event_log_storage.index_connection() as connection:
            process = connection.exec_driver_sql("select pg_backend_pid()").scalar()
        with psycopg.connect(postgres_url) as database:
            database.execute("select pg_terminate_backend(%s, 60000)", [process])
        instance.report_runless_asset_event(dg.AssetMaterialization("a"))
        assert instance.get_latest_materialization_event(dg.AssetKey("a"))
