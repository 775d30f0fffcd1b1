"""What `dagster`, `description` and `asset_key` make of a pipeline's assets."""

import shutil

import dagster as dg
import polars as pl
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

import etl_assets
from etl_assets import PipelineError, PipelinesComponent, build_definitions
from etl_assets.ops import Stage, as_assets, node
from etl_assets_tests.orchestration.running import END, STAGES, START
from etl_assets_tests.project import REPOSITORY, command

TABLE = "{destination: 'sqlite:///w.db', table: t, asset_key: raw/lines}"
LINES = dg.AssetKey(["raw", "lines"])
PLACED = "dagster: {key_prefix: raw/vendors, group: vendors, owners: ['team:data', a@b.org], tags: {tier: gold, new: }}"


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def run(definitions, instance, batch, pipeline="p", until=None):
    instance.add_dynamic_partitions(pipeline, [batch, until] if until else [batch])
    which = {"tags": {START: batch, END: until}} if until else {"partition_key": batch}
    job = definitions.resolve_job_def(f"{pipeline}_job")
    return job.execute_in_process(instance=instance, raise_on_error=False, **which)


def changes(done):
    return sum(event.asset_key == LINES for event in done.get_asset_materialization_events())


def test_the_assets_stand_where_the_pipeline_says_and_run_there(project, instance):
    project.declare(load=TABLE, more=PLACED).deliver("id,v\n1,a\n")
    definitions, keys = build_definitions([project.file]), [dg.AssetKey(["raw", "vendors", "p", s]) for s in STAGES]
    specs = definitions.resolve_all_asset_specs()
    assert {spec.key for spec in specs} == {*keys, LINES}
    assert {(spec.group_name, *spec.owners, spec.tags["tier"], spec.tags["new"]) for spec in specs} == {
        ("vendors", "team:data", "a@b.org", "gold", "")
    }
    done = run(definitions, instance, "a.csv")
    assert {event.asset_key for event in done.get_asset_materialization_events()} == {*keys, LINES}
    assert {check.asset_key for check in done.get_asset_check_evaluations()} < set(keys)


def test_a_node_reads_a_stage_under_a_prefix(project, instance):
    project.declare(more="dagster: {key_prefix: raw}").load("id,v\n1,a\n")

    @node(dependencies=[Stage("raw/p", "load")])
    def ids(p_load: pl.DataFrame):
        return p_load["id"].to_list()

    instance.add_dynamic_partitions("p", ["a.csv"])
    done = dg.materialize(
        [*build_definitions([project.file]).assets, *as_assets(ids)], instance=instance, selection="ids"
    )
    assert done.output_for_node("ids") == [1]


def test_descriptions_lineage_and_kinds_follow_the_columns(project):
    project.declare(
        "id: {type: integer, description: The number.}, v: {description: The name.}, n: integer",
        transform="{derive: {twice: id * 2}}, {rename: {v: name}}, {update: {n: n + twice}}",
        load="'out/{stem}.csv', " + TABLE[:-1] + ", preprocess: [{select: [name, n]}, {rename: {name: who}}]}",
    )
    specs = {spec.key.path[-1]: spec for spec in build_definitions([project.file]).resolve_all_asset_specs()}

    def columns(name):
        schema, lineage = (specs[name].metadata[f"dagster/column_{part}"] for part in ("schema", "lineage"))
        return {
            column.name: (column.description, *(dep.column_name for dep in lineage.deps_by_column[column.name]))
            for column in schema.columns
        }

    assert columns("transform") == {
        "id": ("The number.", "id"),
        "name": ("The name.", "v"),
        "n": (None, "id", "n"),
        "twice": (None, "id"),
    }
    assert columns("load")["name"] == ("The name.", "name")
    assert columns("lines") == {"who": ("The name.", "name"), "n": (None, "n")}
    assert (specs["load"].kinds, specs["lines"].kinds) == ({"csv", "sqlite"}, {"sqlite"})
    assert [dep.asset_key.path for dep in specs["lines"].deps] == [["p", "load"]]


def test_a_destination_is_materialized_once_for_each_run_that_finds_it_changed(project, instance):
    definitions = build_definitions([project.declare(gate="", load=TABLE).file])
    for name, text in {"1.csv": "x,a", "2.csv": "2,b", "3.csv": "3,c"}.items():
        project.deliver(f"id,v\n{text}\n", name)

    def after(batch, **more):
        return changes(run(definitions, instance, batch, **more))

    assert [after("1.csv"), after("2.csv", until="3.csv"), after("2.csv"), after("1.csv")] == [0, 1, 0, 0]
    project.deliver("id,v\nx,held\n", "2.csv")
    assert after("2.csv") == 0
    project.run("3.csv", force=True)
    assert after("3.csv") == 1
    etl_assets.undo(project.file, "3.csv")
    assert (after("3.csv"), after("3.csv")) == (1, 0)
    project.load("id,v\n4,d\n", "4.csv")
    etl_assets.undo(project.file, "4.csv")  # A model may have read the rows in between.
    assert after("4.csv") == 1

    graph = definitions.resolve_asset_graph()
    status = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance)).get_status(LINES)
    assert status == StaleStatus.FRESH


def test_an_asset_in_the_same_run_waits_for_the_load(project, instance):
    @dg.asset(deps=[LINES])
    def total():
        return project.query("select sum(id) from t")

    assets = [*build_definitions([project.declare(gate="", load=TABLE).file]).assets, total]
    project.deliver("id,v\n5,a\n")
    project.deliver("id,v\nx,a\n", "held.csv")
    instance.add_dynamic_partitions("p", ["a.csv", "held.csv"])
    assert changes(dg.materialize(assets, instance=instance, selection=[LINES])) == 0
    assert dg.materialize(assets, instance=instance, partition_key="a.csv").output_for_node("total") == [(5,)]
    held = dg.materialize(assets, instance=instance, partition_key="held.csv", raise_on_error=False)
    assert (changes(held), held.asset_materializations_for_node("total")) == (0, [])


def test_the_command_line_runs_a_range_of_the_whole_group(project):
    project.declare(load=TABLE, more=PLACED).deliver("id,v\n1,a\n")
    project.deliver("id,v\n2,b\n", "b.csv")
    which = ("-m", "etl_assets.definitions", "--select", "group:vendors", "--partition-range", "a.csv...b.csv")
    done = command("dagster", "asset", "materialize", *which, cwd=project.folder)
    assert (done.returncode, done.stderr.count("Changed by p.")) == (0, 1), done.stderr


def test_two_pipelines_share_the_asset_of_one_table(project, instance):
    project.declare(gate="", load=TABLE).deliver("id,v\n1,a\n")
    project.deliver("id,v\nx,a\n", "held.csv")
    other = project.write("q.yaml", project.file.read_text().replace("inbox/", "other/"))
    project.write("other/b.csv", "id,v\n2,b\n")
    definitions = build_definitions([project.file, other])
    dg.Definitions.validate_loadable(definitions)
    assert {key.path[0] for key in definitions.resolve_asset_graph().get(LINES).parent_keys} == {"p", "q"}
    runs = [("a.csv", "p"), ("b.csv", "q"), ("held.csv", "p")]
    assert [changes(run(definitions, instance, *each)) for each in runs] == [1, 1, 0]


@pytest.mark.parametrize("key", ["p", "raw/order-lines", "import", "2026/lines"])
def test_any_key_that_the_pipeline_file_takes_loads_in_dagster(project, key):
    definitions = build_definitions([project.declare(load=TABLE.replace("raw/lines", key)).file])
    dg.Definitions.validate_loadable(definitions)
    assert dg.AssetKey(key.split("/")) in definitions.resolve_all_asset_keys()


@pytest.mark.parametrize(
    ("declared", "said"),
    [
        ({"more": "dagster: {owners: data}"}, r"dagster.owners\[1\]: .* team:NAME"),
        ({"more": "dagster: {group: our vendors}"}, "dagster.group: "),
        ({"more": "dagster: {key_prefix: raw/}"}, "dagster.key_prefix: "),
        ({"more": "dagster: {tags: {a b: c}}"}, "dagster.tags.a b: .* tag's name"),
        ({"more": "dagster: {tags: {a: b c}}"}, "dagster.tags.a: .* tag's value"),
        ({"load": TABLE.replace("raw/lines", "raw.lines")}, r"load\[1\].asset_key: .* with / between"),
        ({"load": TABLE.replace("raw/lines", "q/load")}, "name of a stage"),
    ],
)
def test_what_dagster_would_refuse_is_refused_with_its_key(project, declared, said):
    with pytest.raises(PipelineError, match=said):
        etl_assets.load_pipeline(project.declare(**declared).file)


def test_none_of_the_keys_makes_a_batch_stale(project):
    project.declare("id: integer, description: text", load="'out/{stem}.csv'").load("id,description\n1,a\n")
    described, more = "id: {type: integer, description: The number.}", f"{PLACED}\nexpect_by: 0 9 * * *"
    load = "{destination: 'out/{stem}.csv', asset_key: raw/lines}"
    feed = etl_assets.Feed(project.declare(f"{described}, description: text", load=load, more=more).file)
    assert [batch.state for batch in feed.status()] == ["loaded"]
    feed = etl_assets.Feed(project.declare(f"{described}, description: integer", load=load).file)
    assert [batch.state for batch in feed.status()] == ["stale"]


def test_a_description_right_after_an_upgrade_is_no_change(project, monkeypatch):
    shutil.copytree(REPOSITORY / "etl_assets_tests/stored/format1", project.folder, dirs_exist_ok=True)
    monkeypatch.setenv("ETL_HOME", str(project.folder / "state"))
    text = project.file.read_text().replace("id: integer", "id: {type: integer, description: The number.}")
    project.write("p.yaml", text.replace("table: t", "table: t, asset_key: raw/lines") + PLACED)
    feed = etl_assets.Feed(project.file)
    assert feed.summary().batches == {"held": 1, "loaded": 2}
    assert feed.published_version()


def test_the_component_takes_a_folder_and_refuses_an_empty_one(project):
    def keys(path):
        context = dg.ComponentTree.for_test().load_context
        return PipelinesComponent(path=str(path)).build_defs(context).resolve_all_asset_keys()

    project.declare().write("defs.yaml", "type: etl_assets.PipelinesComponent")
    assert {key.path[0] for key in keys(project.folder)} == {"p"}
    with pytest.raises(PipelineError, match='correct "path"'):
        keys(project.folder / "inbox")
