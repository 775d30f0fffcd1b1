"""What a release has stored opens in every later one. Never write the folders in stored/ again: add one per format."""

import shutil
from pathlib import Path

import psycopg
import pytest

import etl_assets
from etl_assets_tests.project import Project

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name
)
ROWS = "select id, v, cast(amount as text) from t order by id"


@pytest.fixture
def project(stored, tmp_path, monkeypatch):
    project = Project(tmp_path)
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("ETL_HOME", str(tmp_path / "state"))
    return project


def test_the_state_folder_and_an_sqlite_table(project):
    states = [(batch["state"], batch["loaded"], batch["deliveries"]) for batch in project.json("status", "p.yaml")]
    assert states == [("loaded", 2, 1), ("loaded", 2, 2), ("held", 0, 1)]
    assert [result.status for result in project.run("1.csv", "2.csv")] == ["unchanged", "unchanged"]
    fates = [
        found["fate"].split()[-1] for value in ("v=SECOND", "v=bad") for found in project.json("trace", "p.yaml", value)
    ]
    assert fates == ["loaded", "rejected", "rejected"]

    assert etl_assets.release(project.file, "3.csv", "agreed").ok
    assert etl_assets.undo(project.file, "2.csv").ok
    assert project.query(ROWS) == [(1, "A", "1.10"), (2, "FIRST", "3.00"), (4, "D", "7.00")]
    assert etl_assets.undo(project.file, "2.csv").ok
    assert project.query(ROWS)[1] == (2, "B", "2.20")


def test_a_postgres_table(project, postgres_url, monkeypatch):
    with psycopg.connect(postgres_url, autocommit=True) as database:
        database.execute((project.folder / "postgres.sql").read_text())
        monkeypatch.setenv("WAREHOUSE", postgres_url)
        monkeypatch.setenv("ETL_HOME", str(project.folder / "new"))
        assert project.load("id,v,amount\n3,new,9\n", "2.csv").outputs[0].removed == 2
        assert database.execute(ROWS).fetchall() == [(1, "A", "1.10"), (2, "B", "2.20"), (3, "NEW", "9.00")]
