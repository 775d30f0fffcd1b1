"""A lake table is an ordinary one, whoever else reads, maintains or writes it."""

import datetime as dt
import json
import subprocess
import sys
from contextlib import nullcontext
from decimal import Decimal
from types import SimpleNamespace

import deltalake
import polars as pl
import pyarrow as pa
import pytest
import yaml

from etl_assets import Feed, PipelineError
from etl_assets.core.errors import Conflict, Failed
from etl_assets.destinations import parse_destination
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables import turns
from etl_assets.destinations.tables.lakes import urls
from etl_assets_tests.destinations.sending import EVERY_TYPE, begun, receipt_for
from etl_assets_tests.destinations.warehouse import SNAPSHOT, UPSERT, every_mode, payload
from etl_assets_tests.files.outboxes import s3, s3_endpoint  # noqa: F401


def with_polars(lake):
    return (pl.scan_delta if lake.kind == "delta" else pl.scan_iceberg)(lake.open())


def files(lake):
    return {path for path in lake.folder.glob("lake/**/*") if path.is_file()}


@pytest.fixture
def other_machine(monkeypatch):
    """Runs no longer take turns."""
    monkeypatch.setattr(turns, "take_turn", lambda address: SimpleNamespace(release=nullcontext))


def test_polars_reads_every_type_and_filters_rightly(lake):
    lake.load("a", EVERY_TYPE)
    lake.load("b" * 40, EVERY_TYPE.tail(1))
    found = with_polars(lake).filter(_batch="a").collect()
    assert found[EVERY_TYPE.columns].equals(EVERY_TYPE.cast({"json": pl.String}))
    for condition in (pl.col("decimal") > 5, pl.col("integer") > 5, pl.col("text") > "", pl.col("_batch") > "b"):
        assert with_polars(lake).filter(condition).collect().height == 1
    assert lake.holds("b" * 40)


@every_mode
def test_an_undo_works_after_the_user_has_compacted_and_vacuumed(lake, keys):
    for batch in "ab":
        lake.load(batch, [(1, batch), (ord(batch), batch)], keys)
    lake.maintain()
    assert lake.holds("a")
    lake.withdraw("b", keys)
    lake.maintain()
    assert with_polars(lake).select("id", "v").sort("id").collect().rows() == [(1, "a"), (97, "a")]


def test_a_dry_run_and_a_question_make_nothing(lake):
    assert (lake.holding("a"), lake.load("a", [(1, "a")], UPSERT, dry_run=True).rows) == (None, 1)
    assert not (lake.folder / "lake").exists()
    lake.load("a", [(1, "a")], UPSERT)
    before = files(lake)
    assert lake.load("b", pl.DataFrame({"id": [1], "new": 1}), UPSERT, dry_run=True).rows == 1
    assert files(lake) == before


@pytest.mark.parametrize("is_new", [True, False])
def test_a_commit_that_another_came_before_is_refused_and_leaves_nothing(lake, other_machine, is_new):
    if not is_new:
        lake.load("a", [(1, "a")], UPSERT)
    destination = parse_destination(lake.declared(UPSERT))
    with begun(lake.folder, destination) as publisher:
        destination.stage(receipt_for("b"), payload([(2, "b")]), publisher)
        lake.load("c", [(2, "c")], UPSERT)
        with pytest.raises(Conflict):
            publisher.commit()
    assert (lake.rows()[-1], lake.holds("c"), lake.holding("b"), lake.strays()) == ((2, "c"), True, None, [])


def test_a_run_tries_again_after_another_machine_s_commit(project, lake, other_machine, monkeypatch):
    commit, rivals = Publisher.commit, []

    def overtaken(publisher):
        if rivals:
            lake.load(rivals.pop(), [(9, "rival")], pipeline="other")
        commit(publisher)

    feed = Feed(project.declare(load=json.dumps(lake.declared())).file)
    monkeypatch.setattr(Publisher, "commit", overtaken)
    rivals.append("x")
    assert project.load("id,v\n1,a\n").ok
    rivals.append("y")
    assert feed.undo("a.csv").ok
    assert lake.rows() == [(9, "rival")] * 2


def test_the_next_change_removes_the_files_of_one_that_was_never_committed(lake, other_machine):
    lake.load("a", [(1, "a")], SNAPSHOT)
    destination, killed = parse_destination(lake.declared(SNAPSHOT)), Publisher(lake.folder)
    killed.begin([destination], lake.folder)
    destination.stage(receipt_for("b"), payload([(2, "b")]), killed)
    destination.connection(killed).prepare(dry_run=False)
    assert lake.strays()
    lake.load("c", [(3, "c")], SNAPSHOT)
    assert (lake.rows(), lake.strays()) == ([(3, "c")], [])


def test_a_table_of_the_user_s_own_keeps_its_partitions_types_and_rows(lake):
    columns = {"id": pa.int32(), "region": pa.string(), "day": pa.date32(), "amount": pa.decimal128(5, 1)}
    schema = pa.schema([*columns.items(), ("tags", pa.list_(pa.string()))])
    own = pa.Table.from_pylist([{"id": 9, "region": "a b", "day": dt.date(2026, 1, 1), "tags": ["mine"]}], schema)
    if lake.kind == "delta":
        deltalake.write_deltalake(lake.folder / "lake/t", own, partition_by=["region", "day"])
    else:
        lake.catalog().create_namespace("s")
        with lake.catalog().create_table("s.t", schema).update_spec() as spec:
            spec.add_identity("region")
        lake.open().append(own)
    regions = ["a b", "50%/é=?", None]
    rows = pl.DataFrame({"ID": [1, 2, 3], "region": regions, "day": dt.date(2026, 1, 1), "amount": Decimal("1.50")})
    lake.load("a", rows, UPSERT | {"key": "ID"})
    lake.load("b", rows.head(2), UPSERT | {"key": "ID"})
    lake.maintain()
    lake.withdraw("b", UPSERT)
    expected = [*((key, region, None, "a") for key, region in enumerate(regions, 1)), (9, "a b", ["mine"], None)]
    assert lake.rows("id, region, tags, _batch") == expected
    assert with_polars(lake).select("id", "region", "tags", "_batch").sort("id").collect().rows() == expected
    before = files(lake)
    with pytest.raises(Failed, match='refuses line 4 of c: "id" does not fit'):
        lake.load("c", rows.with_columns(ID=pl.Series([1, 2, 2**40])), UPSERT | {"key": "ID"})
    assert files(lake) == before


def test_a_delta_table_with_a_rule_that_would_be_bypassed_is_refused(delta):
    delta.load("a", [(1, "a")])
    delta.open().alter.add_constraint({"positive": "id > 0"})
    with pytest.raises(Failed, match=r"delta\.constraints\.positive"):
        delta.load("b", [(-1, "b")])
    assert delta.rows() == [(1, "a")]


def test_a_delta_table_that_would_forget_its_receipts_is_refused(delta):
    delta.load("a", [(1, "a")])
    delta.open().alter.set_table_properties({"delta.setTransactionRetentionDuration": "interval 1 days"})
    with pytest.raises(Failed, match="setTransactionRetentionDuration"):
        delta.load("b", [(2, "b")])


def test_a_row_that_takes_the_place_of_another_keeps_the_user_s_own_values(lake):
    lake.load("a", [(1, "a"), (2, "a")], UPSERT)
    tagged = lake.arrow().append_column("tags", pa.array([["one"], ["two"]]))
    if lake.kind == "delta":
        deltalake.write_deltalake(lake.folder / "lake/t", tagged, mode="overwrite", schema_mode="overwrite")
    else:
        lake.open().update_schema().union_by_name(tagged.schema).commit()
        lake.open().overwrite(tagged)
    lake.load("b", [(3, "b"), (2, "b")], UPSERT)
    assert lake.rows("id, v, tags") == [(1, "a", ["one"]), (2, "b", ["two"]), (3, "b", None)]


def test_a_catalog_of_pyiceberg_s_own_configuration(project, iceberg):
    place = iceberg.folder / "lake"
    place.mkdir()
    settings = {"type": "sql", "uri": f"sqlite:///{place}/catalog.db", "warehouse": f"file://{place}"}
    project.write(".pyiceberg.yaml", yaml.safe_dump({"catalog": {"default": settings}}))
    project.declare(load="{destination: 'iceberg://default', table: s.t}").deliver("id,v\n1,a\n")
    assert project.etl("run", "p.yaml").returncode == 0
    assert iceberg.rows() == [(1, "a")]
    project.declare(load="{destination: 'iceberg://unknown', table: s.t}")
    assert "no catalog of that name" in project.etl("run", "p.yaml").stdout
    project.write(".pyiceberg.yaml", "{")
    assert "Check .pyiceberg.yaml" in project.etl("run", "p.yaml").stdout


@pytest.mark.parametrize("through", ["options", "environment"])
def test_delta_on_s3(project, s3, through):  # noqa: F811
    table = {"destination": f"delta+{s3.url}/lake", "table": "t"} | UPSERT
    feed = Feed(
        project.declare(load=json.dumps(table | ({"options": s3.options} if through == "options" else {}))).file
    )
    assert feed.run(project.deliver("id,v\n1,a\n2,a\n"), dry_run=True)[0].ok
    assert s3.names() == []
    for batch in "ab":
        assert (result := project.load(f"id,v\n1,{batch}\n{ord(batch)},x\n", f"{batch}.csv")).ok, result.message
    assert feed.undo("b.csv").ok
    found = pl.read_delta(f"{s3.url}/lake/t", storage_options={"AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"})
    assert found["id", "v"].sort("id").rows() == [(1, "a"), (97, "x")]
    # The receipts, the columns' types, and the copy of the row that came back.
    assert sorted(name.rpartition(".")[2] for name in s3.names() if "/_etl/" in name) == ["json", "parquet", "parquet"]


def test_a_bucket_that_is_not_there_fails_the_batch(project, s3):  # noqa: F811
    result = project.declare(load="{destination: 'delta+s3://absent/lake', table: t}").load("id,v\n1,a\n")
    assert (result.status, "bucket does not exist" in result.message) == ("failed", True)


def test_a_missing_extra_gives_the_install_command(project, lake, monkeypatch):
    monkeypatch.setattr(urls, "find_spec", lambda name: None)
    with pytest.raises(PipelineError, match=rf'pip install ".\[{lake.kind}\]"'):
        project.declare(load=json.dumps(lake.declared())).run()


def test_a_run_imports_only_the_library_of_its_own_table(project):
    project.declare(load="{destination: 'sqlite:///w.db', table: t}").deliver("id,v\n1,a\n")
    code = (
        "import sys, etl_assets; etl_assets.run('p.yaml'); print({'duckdb', 'deltalake', 'pyiceberg'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project.folder, text=True) == "set()\n"


@pytest.mark.parametrize("keys", [[-5, 2**40], ["a" * 40, "é" * 400], [dt.date(1960, 1, 1), dt.date(2026, 1, 1)]])
def test_a_file_is_passed_over_only_if_it_cannot_have_the_key(lake, keys):
    for batch, key in zip("abcd", keys * 2, strict=True):
        lake.load(batch, pl.DataFrame({"id": [key], "v": batch}), UPSERT)
    assert lake.rows() == list(zip(keys, "cd", strict=True))
