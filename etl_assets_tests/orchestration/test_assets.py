import re

import dagster as dg
import pandas as pd
import polars as pl
import pytest

from etl_assets import Feed, build_definitions
from etl_assets_tests.orchestration.running import STAGES, checks, failure, materialize, materialized
from etl_assets_tests.project import REPOSITORY, command, read_csv

GOOD, BAD = "id,v\n1,A\n2,B\n", "id,v\n1,A\nx,B\n"
ROWS = "dagster/partition_row_count"


def dagster_cli(project, *words, **env):
    words = ("dagster", "asset", "materialize", "-m", "etl_assets.definitions", "--select", "group:p", *words)
    return command(*words, cwd=project.folder, env=env)


def test_the_real_command_works_on_a_fresh_instance_beside_a_broken_pipeline(project):
    project.declare().deliver(GOOD)
    project.write("broken.yaml", "extract: {sorce: x}")
    done = dagster_cli(project, "--partition", "a.csv")
    assert (done.returncode, len(project.rows()), 'Did you mean "source"' in done.stderr) == (0, 2, True)


@pytest.mark.parametrize(
    ("text", "key"),
    [("lod: 1", "p/load"), ("name: q\ndagster: {key_prefix: raw/in}\nload: [", "raw/in/q/load")],
)
def test_an_asset_that_follows_a_broken_pipeline_still_loads_and_fails_with_the_cause(project, instance, text, key):
    path = key.split("/")

    @dg.asset(ins={"rows": dg.AssetIn(path)}, partitions_def=dg.DynamicPartitionsDefinition(name=path[-2]))
    def mine(rows):
        return rows

    definitions = dg.Definitions.merge(build_definitions([project.write("p.yaml", text)]), dg.Definitions([mine]))
    dg.Definitions.validate_loadable(definitions)
    instance.add_dynamic_partitions(path[-2], ["a.csv"])
    run = definitions.resolve_implicit_global_asset_job_def().execute_in_process(
        instance=instance, asset_selection=[mine.key], partition_key="a.csv", raise_on_error=False
    )
    assert "p.yaml" in failure(run)


@pytest.mark.parametrize("names", [("orders", "orders_job"), ("import", "import_")])
def test_of_two_names_that_clash_in_dagster_only_the_second_is_refused(project, names):
    text = project.declare().file.read_text()
    definitions = build_definitions([project.write(f"{name}.yaml", text) for name in names])
    dg.Definitions.validate_loadable(definitions)
    keys = definitions.resolve_asset_graph().materializable_asset_keys
    assert {dg.AssetKey([names[0], "load"]), dg.AssetKey([names[1], "broken_pipeline_file"])} <= keys


def test_a_partition_describes_its_columns(project, instance):
    project.declare("id: {type: integer, description: The order}, v: text", transform="{rename: {id: order}}")
    project.deliver(GOOD)
    schema = materialized(materialize(project, instance, "a.csv"))["load"]["dagster/column_schema"]
    assert {column.name: column.description for column in schema.columns} == {"order": "The order", "v": None}


def test_the_real_command_takes_a_range_past_a_bad_file(project):
    for name, text in {"1.csv": GOOD, "2.csv": BAD, "10.csv": "id,v\n3,C\n"}.items():
        project.declare(gate="").deliver(text, name)
    done = dagster_cli(project, "--partition-range", "1.csv...10.csv")
    assert (done.returncode, len(project.rows()), "2.csv is held" in done.stderr) == (1, 3, True)


def test_the_real_command_refuses_a_key_outside_the_inbox(project):
    project.declare().write("outside.csv", GOOD)
    done = dagster_cli(project, "--partition", "../outside.csv")
    assert (done.returncode, "not a file in the source" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_one_variable_moves_the_storage_to_postgres_and_nothing_loads_twice(project, postgres_url):
    import psycopg

    project.declare(load='{destination: "sqlite:///w.db", table: t}').deliver(GOOD)
    project.write("dagster.yaml", (REPOSITORY / "dagster.yaml").read_text())
    assert dagster_cli(project, "--partition", "a.csv").returncode == 0
    done = dagster_cli(project, "--partition", "a.csv", ETL_POSTGRES_URL=postgres_url)
    assert (done.returncode, "a.csv unchanged" in done.stderr, project.query("select count(*) from t")) == (
        0,
        True,
        [(2,)],
    )
    with psycopg.connect(postgres_url) as database:
        assert database.execute("select status from runs").fetchall() == [("SUCCESS",)]


def test_the_repositorys_settings_are_those_in_the_package():
    assert (REPOSITORY / "dagster.yaml").read_text() == (
        REPOSITORY / "etl_assets/orchestration/dagster.yaml"
    ).read_text()


@pytest.mark.parametrize("key", ["../outside.csv", "/etc/hostname", "sub/../../outside.csv"])
def test_a_registered_key_cannot_lead_outside_either(project, instance, key):
    project.declare().write("outside.csv", GOOD)
    instance.add_dynamic_partitions("p", [key])
    assert ("not a file in the source" in failure(materialize(project, instance, key)), project.rows()) == (True, [])


def test_each_materialization_shows_counts_schema_time_and_a_preview(project, instance):
    project.declare(transform="{lower: v}").deliver("id,v,extra\n1,A,\nx,B,\n")
    for _ in ("loaded", "unchanged"):
        run = materialize(project, instance, "a.csv")
        shown = materialized(run)
        assert (run.success, [shown[stage][ROWS] for stage in STAGES]) == (True, [2, 1, 1, 1, 1, 1])
        assert [record.data["v"] for record in shown["transform"]["preview"].records] == ["a"]
        assert [column.type for column in shown["load"]["dagster/column_schema"].columns] == ["integer", "text"]
        assert (shown["load"]["rejected"], shown["load"]["seconds"] >= 0) == (1, True)
        assert checks(run) == {
            "column_drift": False,
            "warnings": False,
            "quality_gate": True,
            "enrichment_complete": True,
            "reconciliation": True,
        }


def test_a_held_batch_materializes_what_it_finished_and_can_be_released(project, instance):
    project.declare(gate="").deliver(BAD)
    run = materialize(project, instance, "a.csv")
    assert (run.success, list(materialized(run)), checks(run)["quality_gate"]) == (
        False,
        [*STAGES[:2], STAGES[-1]],
        False,
    )
    assert list(materialized(materialize(project, instance, "a.csv", release="agreed"))) == STAGES
    assert project.rows() == [["1", "A"]]


def test_an_undo_records_and_shows_who_and_why(project, instance):
    def undone(**options):
        return materialized(materialize(project, instance, "a.csv", **options))["load"].get("undone", "")

    project.declare().load(GOOD)
    project.load("id,v\n3,C\n")
    assert '"undo: true"' in failure(materialize(project, instance, "a.csv", undo_reason="Wrong month"))
    for who, why in [("ada", "Wrong month"), ("bo", "Wrong feed")]:  # Back to the first delivery, then to none.
        assert re.fullmatch(f"By {who} on .* UTC: {why}", undone(undo=True, undo_reason=why, undone_by=who))
    decisions = Feed(project.file).batch("a.csv").decisions
    assert [(one.by, one.reason) for one in decisions] == [("ada", "Wrong month"), ("bo", "Wrong feed")]
    project.deliver("id,v\n4,D\n")
    assert undone() == ""


def test_a_release_keeps_the_gate_a_warning_until_a_batch_is_held(project, instance):
    def severity(name, text=None, **options):
        project.deliver(text or BAD, name)
        evaluations = materialize(project, instance, name, **options).get_asset_check_evaluations()
        return next(one.severity.name for one in evaluations if one.check_name == "quality_gate")

    project.declare(gate="")
    assert (severity("1.csv"), severity("1.csv", release="agreed"), severity("2.csv", GOOD)) == (
        "ERROR",
        "WARN",
        "WARN",
    )
    assert (severity("3.csv", BAD + "3,C\n"), severity("2.csv", GOOD)) == ("ERROR", "ERROR")


def test_a_range_reports_each_partition_by_itself(project, instance):
    project.declare(gate="").deliver(BAD, "1.csv")
    project.deliver(GOOD, "2...csv.csv")
    project.deliver("id,v\n3,C\n", "3.csv")
    run = materialize(project, instance, "1.csv", until="3.csv")
    keys = instance.get_dynamic_partitions("p")
    assert [checks(run, key)["quality_gate"] for key in keys] == [False, True, True]
    assert [materialized(run, key).get("load", {}).get(ROWS) for key in keys] == [None, 2, 1]
    assert "no partition" in failure(materialize(project, instance, "3.csv", until="1.csv"))


def test_new_takes_each_arrival_as_its_own_partition(project, instance):
    project.declare(extract="batch: _received", more="sensor: {quiet: 0}").deliver(GOOD)
    run = materialize(project, instance, "_new")
    _, arrival = instance.get_dynamic_partitions("p")
    assert (run.success, materialized(run, arrival)["load"][ROWS], materialized(run, "_new")["load"]) == (True, 2, {})


def test_dry_run_and_force_are_run_config(project, instance):
    project.declare().deliver(GOOD)
    run = materialize(project, instance, "a.csv", dry_run=True)
    assert (run.success, materialized(run), (project.folder / ".etl").exists()) == (True, {}, False)
    written = []
    for force in (False, False, True):
        assert materialized(materialize(project, instance, "a.csv", force=force))["load"]["status"] == "loaded"
        written.append((project.folder / "out/a.csv").stat().st_mtime_ns)
    assert written[0] == written[1] != written[2]


class TestSubsets:
    def test_stage_by_stage_calls_a_function_once(self, project, instance):
        project.write("spy.py", "def log(v):\n    open(__file__ + '.log', 'a').write(v)\n    return v.lower()\n")
        project.declare(transform="{python: {v: 'spy:log'}}").deliver(GOOD)
        for stage in STAGES:
            run = materialize(project, instance, "a.csv", [stage])
            assert (run.success, list(materialized(run))) == (True, [stage])
            (project.folder / "inbox/a.csv").unlink(missing_ok=True)
        assert (project.rows(), (project.folder / "spy.py.log").read_text()) == ([["1", "a"], ["2", "b"]], "AB")

    def test_a_missing_or_outdated_result_is_refused(self, project, instance):
        project.declare().deliver(GOOD)
        assert "extract for a.csv is missing" in failure(materialize(project, instance, "a.csv", ["load"]))
        materialize(project, instance, "a.csv", STAGES[:4])
        project.declare(transform="{lower: v}")
        assert "transform for a.csv is out of date" in failure(materialize(project, instance, "a.csv", ["load"]))
        assert materialize(project, instance, "a.csv", STAGES[2:]).success
        project.deliver("id,v\n1,new\n")
        assert "is missing" in failure(materialize(project, instance, "a.csv", ["load"]))
        assert project.rows() == [["1", "a"], ["2", "b"]]

    def test_a_hold_outlasts_any_subset(self, project, instance):
        project.declare().load(GOOD, "twin.csv")
        project.deliver(GOOD)
        assert "same bytes" in failure(materialize(project, instance, "a.csv", STAGES[:3]))
        assert materialize(project, instance, "a.csv", ["extract"]).success
        report = materialize(project, instance, "a.csv", ["error_report"])
        assert (list(materialized(report)), project.json("status", "p.yaml")[0]["state"]) == (["error_report"], "held")

    def test_what_was_loaded_keeps_its_rejects(self, project, instance):
        result = project.declare().load(BAD)
        assert materialize(project.declare("id: text, v: text"), instance, "a.csv", ["extract"]).success
        assert (len(read_csv(result.rejects)), project.json("trace", "p.yaml", "_line=3")[0]["fate"]) == (1, "rejected")

    @pytest.mark.parametrize("stages", [["load"], ["transform"], STAGES[2:]])
    def test_nothing_passes_a_closed_gate(self, project, instance, stages):
        project.declare(gate="").deliver(BAD)
        materialize(project, instance, "a.csv")
        run = materialize(project, instance, "a.csv", stages)
        assert ("held" in failure(run), materialized(run).keys() - {"error_report"}, project.rows()) == (
            True,
            set(),
            [],
        )


def test_a_users_asset_takes_any_stage_as_a_frame(project, instance):
    project.declare(transform="{lower: v}").deliver(BAD)
    seen = {}

    @dg.asset(
        partitions_def=dg.DynamicPartitionsDefinition(name="p"),
        ins={stage: dg.AssetIn(["p", stage]) for stage in ("extract", "load", "error_report")},
    )
    def mine(extract: pl.DataFrame, load: pd.DataFrame, error_report) -> None:
        seen.update(
            extract=extract["id"].to_list(), load=load.to_dict("records"), rejects=error_report["value"].tolist()
        )

    dg.Definitions.validate_loadable(dg.Definitions.merge(build_definitions([project.file]), dg.Definitions([mine])))
    assert materialize(project, instance, "a.csv", beside=[mine]).success
    assert seen == {
        "extract": ["1", "x"],
        "load": [{"_line": 2, "id": 1, "v": "a", "_batch": "a.csv"}],
        "rejects": ["x"],
    }


def test_the_graph_has_descriptions_kinds_and_column_lineage(project):
    project.declare(transform="{derive: {twice: id * 2}}", more="schedule: {cron: 0 6 * * *, timezone: Europe/Oslo}")
    definitions = build_definitions([project.file])
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.path[-1]: spec for spec in definitions.resolve_all_asset_specs()}
    lineage = specs["transform"].metadata["dagster/column_lineage"].deps_by_column
    assert ([dep.column_name for dep in lineage["twice"]], specs["load"].kinds) == (["id"], {"csv"})
    assert all(specs[stage].description for stage in STAGES)
    assert definitions.resolve_schedule_def("p_schedule").execution_timezone == "Europe/Oslo"


def test_the_job_runs_in_process_without_an_instance(project):
    project.declare().deliver(GOOD)
    job = build_definitions([project.file]).resolve_job_def("p_job")
    assert (job.execute_in_process(partition_key="a.csv").success, len(project.rows())) == (True, 2)


@pytest.mark.parametrize("was_on", [True, False])
def test_loading_the_definitions_leaves_the_collector_as_it_was(project, was_on):
    code = f"import gc; {was_on} or gc.disable(); import etl_assets.definitions"
    done = command("python", "-c", f"{code}; print(gc.isenabled(), gc.get_freeze_count() > 0)", cwd=project.folder)
    assert done.stdout.split() == [str(was_on), "True"]
