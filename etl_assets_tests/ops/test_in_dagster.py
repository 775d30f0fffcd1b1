import dagster as dg
import pandas as pd
import polars as pl
import pytest

from etl_assets import PipelineError, build_definitions
from etl_assets.ops import Stage, as_assets, as_job, as_op, node
from etl_assets_tests.nodes.parts import Apply, Collect, Items
from etl_assets_tests.ops.shop import DEFAULT, first_two, ids_through, large, orders


@node(dependencies=[orders], outputs=["big", "small"])
def split(orders, limit: int = 60):
    return orders[orders["amount"] > limit], orders[orders["amount"] <= limit]


@node(dependencies=[orders.preprocess(large).alias("a"), orders.preprocess(first_two).alias("b"), split.output("big")])
def sizes(a: pd.DataFrame, b: pl.DataFrame, big):
    """Counts rows."""
    return len(a), b.height, len(big)


def as_a_job(target, partitions_def=None, **run):
    return as_job(target, partitions_def=partitions_def).execute_in_process(**run)


def as_some_assets(target, partitions_def=None, **run):
    return dg.materialize(as_assets(target, partitions_def=partitions_def), **run)


both_forms = pytest.mark.parametrize("execute", [as_a_job, as_some_assets])


@both_forms
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, (3, 2, 2)),
        ({"ops": {"sizes": {"config": {"preprocess": {"b": "DISABLE"}}}}}, (3, 4, 2)),
        ({"resources": {"preprocess": {"config": {"mode": "DISABLE"}}}}, (4, 4, 2)),
        ({"ops": {"split": {"config": {"parameters": {"limit": 1}}}}}, (3, 2, 4)),
    ],
)
def test_disabling_and_parameters_are_run_config(execute, config, expected):
    result = execute(sizes, run_config=config)
    assert result.output_for_node("sizes") == expected
    assert [event.step_key for event in result.get_step_success_events()] == ["orders", "split", "sizes"]


@both_forms
def test_a_partitioned_graph_tells_its_nodes_the_key(execute):
    day = node(name="day")(lambda partition_key: pd.DataFrame({"id": [partition_key]}))
    result = execute(ids_through(day), dg.StaticPartitionsDefinition(["mon", "tue"]), partition_key="tue")
    assert result.output_for_node("ids") == ["tue"]


@both_forms
def test_the_default_preprocess_applies(execute, monkeypatch):
    monkeypatch.setenv("ETL_DEFAULT_PREPROCESS", DEFAULT)
    assert execute(ids_through(orders)).output_for_node("ids") == [1, 3]


def test_each_edges_preprocess_is_shown_as_declared_and_as_run():
    assets = as_assets(sizes, group_name="shop")
    specs = {spec.key.to_user_string(): spec for asset in assets for spec in asset.specs}
    assert list(specs) == ["orders", "split/big", "split/small", "sizes"]
    assert specs["sizes"].description == "Preprocess of a: large; b: first_two; big: none.\n\nCounts rows."
    result = dg.materialize(assets, run_config={"ops": {"sizes": {"config": {"preprocess": {"a": "DISABLE"}}}}})
    shown = result.asset_materializations_for_node("sizes")[0].metadata
    assert [shown[f"preprocess of {name}"].value for name in "ab"] == ["none", "first_two"]


def test_two_graphs_share_one_set_of_definitions():
    other = node(name="other")(lambda: 1)
    jobs, own = [as_job(sizes), as_job(split)], {"io_manager": dg.mem_io_manager}
    dg.Definitions.validate_loadable(dg.Definitions(as_assets(sizes) + as_assets(other), jobs=jobs, resources=own))


def test_two_nodes_of_one_name_are_refused():
    with pytest.raises(PipelineError, match='two nodes are "ids"'):
        as_job(ids_through(orders), ids_through(orders))


@pytest.mark.parametrize(
    ("form", "key", "config", "expected"),
    [
        ("job", "a.csv", {}, [2]),
        ("job", None, {"ops": {"p_validate": {"config": {"batch": "b.csv"}}}}, [3]),
        ("assets", "a.csv", {}, [2]),
        ("assets", None, {}, [2, 3]),
    ],
)
def test_a_graph_reads_a_pipelines_stage(project, form, key, config, expected):
    project.declare("id: integer, amount: integer").load("id,amount\n1,5\n2,50\nx,9\n")
    project.load("id,amount\n3,500\n", "b.csv")

    @node(dependencies=[Stage("p", "validate").preprocess({"filter": "amount > 10"})])
    def ids(p_validate: pl.DataFrame):
        return p_validate["id"].to_list()

    pipelines = build_definitions([project.file])
    batches = pipelines.resolve_assets_def(["p", "validate"]).partitions_def if key else None
    own = dg.Definitions(jobs=[as_job(ids, partitions_def=batches, pipelines=pipelines)])
    if form == "assets":
        own = dg.Definitions(as_assets(ids, partitions_def=batches), jobs=[dg.define_asset_job("ids_job", "ids")])
    job = dg.Definitions.merge(pipelines, own).resolve_job_def("ids_job")
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("p", ["a.csv", "b.csv"])
        assert job.execute_in_process(config, instance=instance, partition_key=key).output_for_node("ids") == expected


def test_outside_dagster_a_stage_is_a_provided_input():
    ids = ids_through(Stage("p", "enrich"))
    assert ids.run(inputs={Stage("p", "enrich"): orders.func()}) == [1, 2, 3, 4]
    with pytest.raises(PipelineError, match="p/enrich is read only in Dagster"):
        ids.run()
    with pytest.raises(PipelineError, match="Give as_job pipelines="):
        as_job(ids)


def test_a_node_and_a_flow_are_ops_in_a_users_job():
    out = Collect()

    @dg.op
    def mine():
        return orders.func()

    @dg.job
    def own():
        as_op(Items([1, 2]) >> Apply(str) >> out, name="copy")(
            after=as_op(ids_through(orders.preprocess(large)))(mine())
        )

    result = own.execute_in_process()
    assert (result.output_for_node("ids"), out.items) == ([2, 3, 4], ["1", "2"])
    assert result.output_for_node("copy")["Collect"].received == 2


def test_a_failing_flow_fails_its_op():
    @dg.job
    def own():
        as_op(Items([0]) >> Apply(lambda n: 1 / n))()

    result = own.execute_in_process(raise_on_error=False)
    assert "Apply raised ZeroDivisionError" in str(result.failure_data_for_node("Items").error)
