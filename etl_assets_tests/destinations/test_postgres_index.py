"""Postgres finds a batch's rows without reading the table, and finds them all whatever was done to it."""

import subprocess
import time

import polars as pl
import psycopg
import pytest

from etl_assets.destinations.tables.sql import postgres_index
from etl_assets_tests.destinations.warehouse import UPSERT, Warehouse
from etl_assets_tests.postgres import find_binaries

ROWS = 2000
BATCHES = "qazwsxedcr"
"""Not in order. Each fills about 120 pages."""


def rows(count=ROWS):
    return pl.select(id=pl.int_range(count), v=pl.lit("v" * 400))


def indexes(postgres):
    found = postgres.sql("select indexdef from pg_indexes where tablename = 't' and indexdef like '%(\\_batch%'")
    return sorted(text.partition("USING ")[2].split()[0] for (text,) in found)


def sizes(postgres):
    return dict(postgres.sql("select _batch, count(*) from t group by 1"))


def whole_scans(postgres):
    """A session's figures are complete once it has ended."""
    others = """select from pg_stat_activity
        where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()"""
    while postgres.sql(others):
        time.sleep(0.01)
    return postgres.sql("select seq_scan from pg_stat_user_tables where relname = 't'")


@pytest.fixture
def large(postgres, monkeypatch):
    monkeypatch.setattr(postgres_index, "LARGE_BATCH", ROWS)
    monkeypatch.setattr(postgres_index, "SPARE_PAGES", 256)
    postgres.load(BATCHES[0], rows())
    postgres.sql("alter table t set (autovacuum_enabled = off)")
    for batch in BATCHES[1:]:
        postgres.load(batch, rows())
    return postgres


def test_small_batches_get_a_b_tree(postgres):
    postgres.load("a", rows(10))
    assert indexes(postgres) == ["btree"]


def test_a_batch_is_found_without_reading_the_table_after_corrections_and_vacuums(large):
    for batch in "sasqs":
        large.load(batch, rows())
        large.sql("vacuum analyze t")
    scans = whole_scans(large)
    assert large.holds("s")
    assert (large.load("s", rows()).removed, large.withdraw("a").removed) == (ROWS, ROWS)
    assert (whole_scans(large), indexes(large)) == (scans, ["brin"])


def test_each_load_summarises_its_pages(large):
    assert large.sql("select brin_summarize_new_values('t__batch_idx')") == [(0,)]


def test_a_load_does_not_wait_for_a_vacuum(large):
    with psycopg.connect(large.url) as vacuum:
        vacuum.execute("lock table t in share update exclusive mode")
        assert large.load("new", rows()).rows == ROWS
    assert large.load("new", rows(1)).removed == ROWS


@pytest.mark.parametrize(
    ("statement", "more"),
    [
        ("vacuum full t", 0),
        ("update t set v = 'by hand' where id % 7 = 0", 0),
        ("insert into t select * from t where _batch = 's' and id = 1", 1),
        ("drop index t__batch_idx", 0),
    ],
)
def test_a_correction_removes_its_rows_wherever_they_have_got_to(large, statement, more):
    large.sql(statement)
    assert large.load("s", rows(7)).removed == ROWS + more
    assert sizes(large) == dict.fromkeys(BATCHES, ROWS) | {"s": 7}
    assert indexes(large)


def test_a_dump_restores_the_index(large, postgres_server):
    copy = Warehouse(large.folder, postgres_server.new_database())
    dump = subprocess.run([find_binaries() / "pg_dump", large.url], capture_output=True, check=True).stdout
    subprocess.run([find_binaries() / "psql", copy.url], input=dump, capture_output=True, check=True)
    assert (copy.load("s", rows()).removed, indexes(copy)) == (ROWS, ["brin"])


@pytest.mark.parametrize("batch", ["s", "new"])
def test_scattered_batches_get_a_b_tree_with_the_next_load(large, batch):
    large.sql("create index mine on t (id); cluster t using mine")
    large.load(batch, rows(7))
    assert sizes(large) == dict.fromkeys(BATCHES, ROWS) | {batch: 7}
    assert indexes(large) == ["brin", "btree"]


def test_another_pipeline_s_upserts_get_a_b_tree(large):
    large.load("a", rows(7), UPSERT, pipeline="other")
    assert indexes(large) == ["brin", "btree"]


def test_a_table_that_is_given_a_deferred_constraint_still_loads(large):
    large.sql("create table ids as select generate_series(0, 1999)::bigint as id; alter table ids add primary key (id)")
    large.sql("alter table t add foreign key (id) references ids initially deferred; drop index t__batch_idx")
    assert large.load("s", rows()).removed == ROWS


def test_a_user_who_does_not_own_the_table_can_correct_it(large):
    assert large.as_another_user().load("s", rows(7)).removed == ROWS
