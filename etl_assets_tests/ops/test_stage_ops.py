from decimal import Decimal

import dagster as dg
import pandas as pd
import polars as pl
import psycopg
import pytest

from etl_assets import EtlError, PipelineError
from etl_assets.ops import enrich_op, load, load_op, transform_op, validate_op

COLUMNS = {"id": {"type": "integer", "required": True}, "v": "text"}
RECORDS = [{"id": "1", "v": "A"}, {"id": "x", "v": "B"}, {"id": "3", "v": "C"}]
TABLE = {"destination": "sqlite:///w.db", "table": "t"}


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def giving(value, name="given"):
    return dg.op(name=name)(lambda: value)


def run(wire, partitions_def=None, **options):
    return dg.job(name="mine", partitions_def=partitions_def)(wire).execute_in_process(raise_on_error=False, **options)


def failure(result, op):
    return result.failure_data_for_node(op).user_failure_data


@pytest.mark.parametrize("kind", [list, pd.DataFrame, pl.DataFrame])
def test_the_stages_chain_in_a_users_job(project, kind):
    def wire():
        checked = validate_op({"columns": COLUMNS, "gate": {"max_error_rate": 0.5}})(giving(kind(RECORDS))())
        lowered = transform_op({"lower": "v"}, name="lower_v")(checked.valid)
        names = giving([{"id": 3, "name": "Cy"}], "names")()
        named = enrich_op({"lookup": {"key": "id", "input": "names", "take": "name"}})(lowered.valid, names)
        load_op([TABLE, "out/{batch}.csv"], batch="today")(named.valid)

    for result in (run(wire), run(wire)):
        assert (result.success, len(result.output_for_node("validate", "invalid"))) == (True, 1)
    assert project.query("select id, v, name, _pipeline, _batch from t") == [
        (1, "a", None, "mine", "today"),
        (3, "c", "Cy", "mine", "today"),
    ]
    assert project.rows() == [["1", "a", ""], ["3", "c", "Cy"]]


def test_a_pipeline_file_declares_the_ops(project):
    project.declare(transform="{upper: v}", enrich="{derive: {twice: id * 2}}")

    def wire():
        valid = validate_op(project.file)(giving([{"id": "2", "v": "a"}])()).valid
        enrich_op(project.file)(transform_op(project.file)(valid).valid)

    assert run(wire).output_for_node("enrich", "valid") == [{"id": 2, "v": "A", "twice": 4}]


@pytest.mark.parametrize(
    ("op", "problem"),
    [
        (validate_op({"columns": COLUMNS}, name="check"), "id: type"),
        (transform_op({"id": int}, name="check"), "id: python"),
    ],
)
def test_a_closed_gate_fails_the_op_and_nothing_is_loaded(project, op, problem):
    def wire():
        load_op("out/a.csv", batch="a")(op(giving(RECORDS)()).valid)

    failed = failure(run(wire), "check")
    assert failed.description.startswith("1 of 3 records (33.33%) were rejected")
    assert (failed.metadata[problem].value, project.rows()) == (1, [])


def test_a_partition_or_the_run_config_names_the_batch(project):
    def wire():
        load_op(TABLE)(giving([{"id": 1}])())

    days = dg.StaticPartitionsDefinition(["mon", "tue"])
    for day in ("mon", "tue", "mon"):
        assert run(wire, days, partition_key=day).success
    assert run(wire, run_config={"ops": {"load": {"config": {"batch": "extra"}}}}).success
    assert "need a batch name" in failure(run(wire), "load").description
    assert project.query("select _batch from t order by 1") == [("extra",), ("mon",), ("tue",)]


def test_loading_a_batch_again_replaces_its_rows(project):
    for records in ([{"id": 1}, {"id": 2}], [{"id": 3}], [{"id": 1}, {"id": 2}], []):
        load(records, TABLE, pipeline="mine", batch="a")
        assert project.query("select id from t") == [(record["id"],) for record in records]


def test_load_upserts_exact_values_into_postgres(postgres_url):
    table = {"destination": postgres_url, "table": "t", "mode": "upsert", "key": "id", "newest_by": "_batch"}
    for batch in ("2", "1", "2"):
        load(pd.DataFrame({"id": [1], "price": [Decimal(f"{batch}.10")]}), table, pipeline="mine", batch=batch)
    with psycopg.connect(postgres_url) as database:
        assert database.execute("select id, price from t").fetchall() == [(1, Decimal("2.10"))]


def test_a_refusal_by_one_destination_changes_none(project):
    table = TABLE | {"mode": "upsert", "key": "id", "newest_by": "_batch"}
    with pytest.raises(EtlError, match='needs a value in "id"'):
        load([{"id": 1}, {"id": None}], ["out/a.csv", table], pipeline="mine", batch="a")
    assert project.rows() == []


def test_a_shrinking_snapshot_has_to_be_allowed(project):
    table = TABLE | {"mode": "snapshot", "newest_by": "_batch"}
    load([{"id": n} for n in range(30)], table, pipeline="mine", batch="1")
    with pytest.raises(EtlError, match='set "allow_shrinking"'):
        load([{"id": 1}], table, pipeline="mine", batch="2")
    load([{"id": 1}], table, pipeline="mine", batch="2", allow_shrinking=True)
    assert project.query("select id from t") == [(1,)]


@pytest.mark.parametrize(
    "build",
    [lambda: validate_op({"colums": {}}), lambda: transform_op({"lowr": "v"}), lambda: load_op(TABLE | {"tabel": "t"})],
)
def test_a_wrong_declaration_is_refused_when_the_op_is_built(build):
    with pytest.raises(PipelineError, match="Did you mean"):
        build()
