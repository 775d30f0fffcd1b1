"""What a release has stored opens in every later one. Never write a release's copy in stored/ again: add a new one."""

import json
import os
import shutil
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import duckdb
import openpyxl
import polars as pl
import psycopg
import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.utils.config import Config

from etl_assets import Feed, PipelineError
from etl_assets_tests.project import read_csv
from etl_assets_tests.stored.write import CATALOG, STAMP, TABLES, deliver, libpq_variables

STORED = Path(__file__).with_name("stored")
ROWS = "select id, v, cast(amount as text) from t order by id"


@pytest.fixture
def opened(project, monkeypatch):
    def copy(name):
        shutil.copytree(STORED / name, project.folder, dirs_exist_ok=True)
        monkeypatch.setenv("ETL_HOME", str(project.folder / "state"))
        return Feed(project.file)

    return copy


@pytest.fixture
def database(project, postgres_url, monkeypatch):
    for name, value in libpq_variables(postgres_url).items():
        monkeypatch.setenv(name, value)
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


def states(project):
    return [(batch["state"], batch["loaded"], batch["deliveries"]) for batch in project.json("status", "p.yaml")]


def test_the_state_folder_and_an_sqlite_table(project, opened):
    feed = opened("format1")
    assert states(project) == [("loaded", 2, 1), ("loaded", 2, 2), ("held", 0, 1)]
    assert [result.status for result in feed.run("1.csv", "2.csv")] == ["unchanged", "unchanged"]
    fates = [found.fate.split()[-1] for value in ("SECOND", "bad") for found in feed.trace({"v": value})]
    assert fates == ["loaded", "rejected", "rejected"]

    assert feed.release("3.csv", "agreed").ok
    assert feed.undo("2.csv").ok
    assert project.query(ROWS) == [(1, "A", "1.10"), (2, "FIRST", "3.00"), (4, "D", "7.00")]
    assert feed.undo("2.csv").ok
    assert project.query(ROWS)[1] == (2, "B", "2.20")


def test_a_postgres_table_with_a_new_state_folder(project, opened, database, postgres_url, monkeypatch):
    opened("format1")
    database.execute((project.folder / "postgres.sql").read_text())
    monkeypatch.setenv("WAREHOUSE", postgres_url)
    monkeypatch.setenv("ETL_HOME", str(project.folder / "new"))
    assert project.load("id,v,amount\n3,new,9\n", "2.csv").outputs[0].removed == 2
    assert database.execute(ROWS).fetchall() == [(1, "A", "1.10"), (2, "B", "2.20"), (3, "NEW", "9.00")]


def test_the_state_folder_with_files_and_postgres_tables_in_every_mode(project, opened, database):
    def shown():
        tables = ("every", "newest", "latest")
        return [[int(row[0]) for row in database.execute(f"select amount from {name} order by 1")] for name in tables]

    feed = opened("format1_postgres")
    database.execute((project.folder / "postgres.sql").read_text())
    assert states(project) == [("loaded", 2, 1), ("loaded", 2, 2), ("undone", 0, 1), ("held", 0, 1)]
    assert [(result.status, result.message) for result in feed.run(stale=True)][:2] == [("unchanged", "")] * 2
    assert feed.rows(["2.csv"])["name"].to_list() == ["Bee", "Bee"]
    assert shown() == [[2, 4, 8, 10], [2, 8, 10], [8, 10]]

    assert feed.undo("2.csv").ok
    assert shown() == [[2, 4, 6], [2, 6], [6]]
    assert feed.release("4.csv", "agreed").ok
    assert feed.undo("2.csv").ok
    assert shown() == [[2, 4, 14], [2, 4, 14], [14]]
    assert [row[0] for row in project.rows()] == ["1", "2", "5"]


def test_after_the_upgrade_a_change_counts_that_format_1_missed(project, opened):
    opened("format1_postgres")
    assert states(project)[0][0] == "loaded"
    project.write("rates.py", "RATE = 30\n")
    assert states(project)[0][0] == "stale"


def test_the_first_run_tells_the_tables_of_earlier_undos(project, opened, database, monkeypatch):
    feed = opened("format1_postgres")
    database.execute((project.folder / "postgres.sql").read_text())
    feed.run()
    monkeypatch.setenv("ETL_HOME", str(project.folder / "new"))
    assert [result.status for result in project.run("3.csv")] == ["unchanged"]


def test_a_state_folder_moves_to_this_format_with_its_first_change(project, opened):
    feed, mark = opened("format1"), project.folder / "state/format"
    feed.status()
    feed.run(force=True, dry_run=True)
    assert mark.read_text() == "1\n"
    assert feed.undo("2.csv").ok
    assert mark.read_text() == "2\n"


# From 0.2.0 on, a release's copy is an archive. `live_through` in stored/write.py tells its story.


@pytest.fixture
def unpacked(project, request, monkeypatch):
    """Gives the feed that loads one kind of destination."""
    with tarfile.open(STORED / "0.2.0.tar.xz") as archive:
        for member in archive:
            project.write(member.name, archive.extractfile(member).read())
    monkeypatch.chdir(project.folder)
    for name, value in (CATALOG | {"ETL_HOME": str(project.folder / "state")}).items():
        monkeypatch.setenv(name, value)
    # PyIceberg reads its variables once, when it is imported.
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG", Config())

    def feed_of(kind):
        if kind == "postgres":
            request.getfixturevalue("database").execute(Path("postgres.sql").read_text())
        for file, stamp in json.loads(Path("stamps.json").read_text()).items() if kind == "files" else ():
            os.setxattr(file, STAMP, stamp.encode())
        return Feed(f"{kind}.yaml")

    return feed_of


def rows_in(kind, table, *columns):
    query = f"select {', '.join(columns)} from {table}"
    if kind in ("delta", "iceberg"):
        if kind == "delta":
            lake = pl.read_delta(f"delta/{table}").to_arrow()
        else:
            lake = load_catalog("shop").load_table(f"shop.{table}").scan().to_arrow()
        return duckdb.from_arrow(lake).query(table, query).fetchall()
    connect, where = {
        "sqlite": (sqlite3.connect, "w.db"),
        "duckdb": (duckdb.connect, "w.duckdb"),
        "postgres": (psycopg.connect, ""),
    }[kind]
    with closing(connect(where)) as database:
        return database.execute(query).fetchall()


def newest(kind):
    return " ".join(f"{key}={v}" for key, v in sorted(rows_in(kind, "newest", "id", "v")))


def versions(kind, key):
    """Each value that the key has had, with the days from and until which it was valid."""
    rows = [row[1:] for row in rows_in(kind, "versions", "id", "_valid_from", "v", "_valid_to") if row[0] == key]
    return " ".join(f"{v}:{str(start)[-1]}-{str(end or '')[-1:]}" for start, v, end in sorted(rows))


@pytest.mark.parametrize("kind", [*TABLES, "files"])
def test_the_batches_of_0_2_0_stand_as_they_were(unpacked, kind):
    feed = unpacked(kind)
    assert [(one.state, one.counts.loaded, one.deliveries) for one in feed.status()] == [
        *[("loaded", 3, deliveries) for deliveries in (1, 2, 1, 1, 1)],
        ("undone", 0, 1),
        ("held", 0, 1),
    ]
    assert [result.status for result in feed.run(stale=True)] == ["unchanged"] * 6 + ["held"]
    assert feed.rows(["5.zip"]).select("_part", "_line", "amount").rows()[-1] == ("south.csv", 2, 11)


@pytest.mark.parametrize("kind", TABLES)
def test_the_tables_of_0_2_0_take_corrections_and_undos(project, unpacked, kind):
    feed = unpacked(kind)
    assert newest(kind) == "1=a 2=fifth 4=d"
    assert versions(kind, 2) == "first:1-2 corrected:2-3 first:3-4 fourth:4-5 fifth:5-"

    assert feed.undo("2.zip").ok
    assert feed.undo("5.zip", everything=True).ok
    assert (newest(kind), versions(kind, 2)) == ("1=a 2=fourth", "first:1-4 fourth:4-")
    assert versions(kind, 3) == "c:1-4 gone:4-"

    deliver(project.folder, 4, "again", last="3,back")
    assert feed.run("4.zip")[0].status == "loaded"
    assert feed.undo("1.zip").ok
    assert newest(kind) == "1=a 2=again 3=back"
    assert [versions(kind, key) for key in (1, 2, 3)] == ["a:2-", "first:2-4 again:4-", "c:2-4 back:4-"]


@pytest.mark.parametrize("kind", TABLES)
def test_the_tables_of_0_2_0_tell_a_new_state_folder_of_an_undo(project, unpacked, kind, monkeypatch):
    monkeypatch.setenv("ETL_HOME", str(project.folder / "new"))
    assert [result.status for result in unpacked(kind).run("6.zip")] == ["unchanged"]
    assert newest(kind) == "1=a 2=fifth 4=d"


def test_the_stamp_of_0_2_0_leads_a_new_state_folder_to_a_file(project, unpacked, monkeypatch):
    monkeypatch.setenv("ETL_HOME", str(project.folder / "new"))
    feed = unpacked("files")
    deliver(project.folder, 9, "moved")
    Path("inbox/9.zip").replace("inbox/1.zip")
    assert feed.run("1.zip")[0].status == "loaded"
    assert [str(file) for file in Path("out").glob("*/1.csv")] == ["out/2026-01-09/1.csv"]


def edited(sheet, old, new):
    book = openpyxl.load_workbook(sheet)
    for cell in (cell for tab in book for row in tab.iter_rows() for cell in row):
        if isinstance(cell.value, str) and cell.value.startswith(old):
            cell.value = new + cell.value.removeprefix(old)
    book.save(sheet)
    return sheet


def test_an_amendment_of_0_2_0_is_undone_and_its_sheet_is_taken_back(unpacked):
    feed = unpacked("files")
    assert feed.run("5.zip", force=True)[0].status == "loaded"
    assert read_csv("out/2026-01-05/5.csv")[-1]["amount"] == "11.00"
    feed.undo("5.zip")
    assert not Path("out/2026-01-05/5.csv").exists()

    assert feed.amend("7.zip", edited("files.xlsx", "1O", "12"), "phoned").status == "loaded"
    assert read_csv("out/2026-01-07/7.csv")[-1]["amount"] == "12.00"


def test_the_figures_of_0_2_0_show_what_is_unusual(project, unpacked):
    feed = unpacked("files")
    with zipfile.ZipFile("inbox/8.zip", "w") as archive:
        archive.writestr("north.csv", "id,v,day,amount,fee\n" + "1,a,2026-01-08,99000,9900\n" * 3)
    unusual = " ".join(feed.run("8.zip")[0].warnings)
    assert "amount is typically 99,000, where the last 5 had 10" in unusual
    assert "fee" in unusual


def test_a_later_format_of_a_sheet_is_refused(unpacked):
    with pytest.raises(PipelineError, match="newer etl_assets wrote it, in format 2"):
        unpacked("files").amend("7.zip", edited("files.xlsx", "v1/", "v2/more/"), "phoned")


def test_a_later_format_of_a_stamp_is_refused(unpacked):
    feed, file = unpacked("files"), "out/2026-01-01/1.csv"
    os.setxattr(file, STAMP, b'{"format": 2}')
    assert "newer etl_assets wrote it, in format 2" in feed.run("1.zip", force=True)[0].message
    assert os.getxattr(file, STAMP) == b'{"format": 2}'


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_a_later_format_beside_a_lake_is_refused(unpacked, kind):
    feed = unpacked(kind)
    for books in Path(kind).rglob("_etl/*.json"):
        books.write_text('{"format": 99}')
    assert "newer etl_assets wrote it, in format 99" in feed.run("1.zip", force=True)[0].message
