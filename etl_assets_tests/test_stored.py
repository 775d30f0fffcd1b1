"""What a release has stored opens in every later one. Never write the folders in stored/ again: add new ones."""

import shutil
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from etl_assets import Feed

ROWS = "select id, v, cast(amount as text) from t order by id"


@pytest.fixture
def opened(project, monkeypatch):
    def copy(name):
        shutil.copytree(Path(__file__).with_name("stored") / name, project.folder, dirs_exist_ok=True)
        monkeypatch.setenv("ETL_HOME", str(project.folder / "state"))
        return Feed(project.file)

    return copy


@pytest.fixture
def database(project, postgres_url, monkeypatch):
    names = {"host": "PGHOST", "port": "PGPORT", "user": "PGUSER", "password": "PGPASSWORD", "dbname": "PGDATABASE"}
    for key, value in conninfo_to_dict(postgres_url).items():
        monkeypatch.setenv(names[key], value)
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
