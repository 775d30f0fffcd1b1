"""Follows each page of docs/recipes as a reader would, and then looks at what its destination holds."""

from urllib.parse import urlsplit

import duckdb
import polars as pl
import psycopg
import pytest

from etl_assets_tests.existing_project.test_dg_and_dbt import BIN as DBT_BIN
from etl_assets_tests.existing_project.test_dg_and_dbt import OFFLINE
from etl_assets_tests.files.outboxes import s3, s3_endpoint  # noqa: F401
from etl_assets_tests.manual import blocks, follow
from etl_assets_tests.project import REPOSITORY, read_csv


def rows(file, sql):
    """In order, each as its values' texts with commas between them."""
    with duckdb.connect(file) as database:
        return sorted(",".join(map(str, row)) for row in database.sql(sql).fetchall())


def test_the_text_names_each_file_since_markdown_viewers_hide_the_title_of_a_block():
    pages = list(REPOSITORY.glob("docs/recipes/*.md"))
    titles = [(page, block.title) for page in pages for block in blocks(page) if block.title]
    assert titles
    assert [title for page, title in titles if f"`{title}`" not in page.read_text()] == []


def test_a_bank_file_with_a_trailer(tmp_path):
    follow("docs/recipes/bank-file.md", tmp_path)
    assert rows(tmp_path / "bank.duckdb", "select day, account, payee, amount from settlements") == [
        "2026-03-02,00420017,Lee & Sons,3.00",
        "2026-03-02,00420017,Müller GmbH,12.50",
    ]


def test_a_workbook_with_a_sheet_for_each_month(tmp_path):
    follow("docs/recipes/monthly-sheets.md", tmp_path)
    assert rows(tmp_path / "finance.duckdb", "select month, receipt_no, category, amount from expenses") == [
        "2026-01-01,E-001,Travel,120.50",
        "2026-01-01,E-002,Software,49.00",
        "2026-02-01,E-003,Travel,310.00",
        "2026-03-01,E-004,Training,800.00",
    ]


def test_the_history_of_a_roster(tmp_path):
    follow("docs/recipes/roster-history.md", tmp_path)
    assert rows(tmp_path / "club.duckdb", "select id, _valid_from, _valid_to, plan, last_login from members") == [
        "1,2026-01-01,None,gold,2025-12-30",
        "2,2026-01-01,2026-01-02,gold,2025-12-31",
        "2,2026-01-02,None,basic,2025-12-31",
        "3,2026-01-01,2026-01-03,basic,2025-11-02",
    ]


def test_a_change_feed_with_deletes(tmp_path):
    follow("docs/recipes/change-feed.md", tmp_path)
    assert rows(tmp_path / "crm.duckdb", "select id, op, email from customers") == [
        "1,I,ana@example.com",
        "2,U,bo@example.org",
        "3,I,chen@example.com",
    ]


def test_a_lake_on_s3(tmp_path, s3, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    follow("docs/recipes/lake-on-s3.md", tmp_path, LAKE_BUCKET=s3.name)
    found = pl.read_delta(f"{s3.url}/raw/readings").sort("meter")["meter", "read_at", "kwh"]
    assert [(meter, at.isoformat(), str(kwh)) for meter, at, kwh in found.rows()] == [
        ("0017", "2026-03-01T05:00:00+00:00", "12.500"),
        ("0018", "2026-03-01T05:00:00+00:00", "9.800"),
    ]


def test_forty_feeds_from_one_template(tmp_path, monkeypatch):
    monkeypatch.delenv("WAREHOUSE_URL", raising=False)
    follow("docs/recipes/forty-feeds.md", tmp_path)
    assert rows(tmp_path / "feeds/sales.duckdb", "select _pipeline, day, sku, amount from sales") == [
        "berlin,2026-03-02,A-1,1250.00",
        "leeds,2026-03-02,A-1,19.99",
    ]


@pytest.mark.slow
def test_feeding_dbt(tmp_path, postgres_url):
    assert DBT_BIN.exists(), "Run: make test-slow"
    server = urlsplit(postgres_url)
    login = {"PGUSER": server.username, "PGPASSWORD": server.password, "PGDATABASE": server.path[1:]}
    follow(
        "docs/recipes/dbt.md", tmp_path, DBT_BIN, PGHOST=server.hostname, PGPORT=str(server.port), **login, **OFFLINE
    )
    with psycopg.connect(postgres_url) as database:
        assert database.execute("select id from raw.orders order by id").fetchall() == [(1,), (2,), (3,)]
        assert database.execute("select sum(revenue)::text from marts.daily_revenue").fetchall() == [("49.75",)]


def test_a_held_file(tmp_path):
    follow("docs/recipes/held-file.md", tmp_path)
    assert [list(row.values()) for row in read_csv(tmp_path / "out/march.csv")] == [
        ["A-101", "250.00", "EUR"],
        ["A-102", "12.50", "EUR"],
        ["A-103", "99.00", "CHF"],
    ]
