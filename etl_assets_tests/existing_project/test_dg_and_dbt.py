"""The project of docs/existing-project.md, with the real dg and dbt. `make test-slow` installs them in .venv-dbt."""

import json
import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from etl_assets_tests.manual import follow
from etl_assets_tests.project import REPOSITORY

pytestmark = pytest.mark.slow
BIN = REPOSITORY / ".venv-dbt/bin"
FEED = "shop/defs/feeds"
FILES = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n[tool.dg]\ndirectory_type = "project"\n'
    '[tool.dg.project]\nroot_module = "shop"\n',
    "shop/__init__.py": "",
    "shop/defs/__init__.py": "",
    "shop/definitions.py": "from pathlib import Path\nimport dagster as dg\n"
    "defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)\n",
    "dbt/dbt_project.yml": "name: shop\nprofile: shop\nmodels: {shop: {+materialized: table}}\n",
    "home/dagster.yaml": "telemetry: {enabled: false}\n",
    "home/dg.toml": "[cli.telemetry]\nenabled = false\n",
}
OFFLINE = {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
}


class Shop:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        server = urlsplit(url)
        login = {"host": server.hostname, "port": server.port, "user": server.username, "password": server.password}
        target = {"type": "postgres", **login, "dbname": server.path[1:], "schema": "marts"}
        profiles = {"dbt/profiles.yml": json.dumps({"shop": {"target": "test", "outputs": {"test": target}}})}
        for name, text in (FILES | profiles).items():
            self.write(name, text)
        follow("docs/existing-project.md", folder)
        self.write(f"{FEED}/inbox/jan.csv", "id,amount\n1,10\n2,5\n")
        self.write(f"{FEED}/inbox/feb.csv", "id,amount\n3,100000\n")
        assert self.run("dbt", "parse", "--project-dir", "dbt", "--profiles-dir", "dbt").returncode == 0

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def run(self, program, *words):
        home = self.folder / "home"
        own = {"DAGSTER_HOME": str(home), "DG_CLI_CONFIG": str(home / "dg.toml"), "WAREHOUSE_URL": self.url}
        paths = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(self.folder)}
        env = {**os.environ, **OFFLINE, **own, **paths}
        done = subprocess.run([BIN / program, *words], cwd=self.folder, env=env, capture_output=True, text=True)
        print(done.stdout[-3000:], done.stderr[-3000:]) if done.returncode else None
        return done

    def query(self, sql):
        with psycopg.connect(self.url) as database:
            return database.execute(sql).fetchall()


@pytest.fixture
def shop(tmp_path, postgres_url):
    assert BIN.exists(), "Run: make test-slow"
    return Shop(tmp_path, postgres_url)


def test_dg_checks_the_component_and_launches_a_file_through_to_the_model(shop):
    assert shop.run("dg", "check", "defs").returncode == 0
    launch = ("dg", "launch", "--assets", "group:vendors or key:revenue", "--partition")
    assert shop.run(*launch, "feb.csv").returncode == 1
    assert shop.query("select to_regclass('raw.order_lines'), to_regclass('marts.revenue')") == [(None, None)]
    assert shop.run(*launch, "jan.csv").returncode == 0
    assert shop.query("select total from marts.revenue") == [(15,)]
    assert "orders  ok" in shop.run("etl", "check", FEED).stdout

    shop.write(f"{FEED}/defs.yaml", "type: etl_assets.PipelinesComponent\nattributes: {paht: .}\n")
    done = shop.run("dg", "check", "yaml")
    assert (done.returncode, "paht" in done.stdout + done.stderr) == (1, True)


def test_a_model_runs_after_a_load_and_an_undo_and_not_after_a_held_file(shop):
    shop.write(f"{FEED}/inbox/mar.csv", "id,amount\n4,7\n")
    done = shop.run("python", Path(__file__).with_name("story.py"))
    assert json.loads((shop.folder / "story.json").read_text()) == [
        ["load jan.csv", 15],
        ["hold feb.csv", None],
        ["load mar.csv", 22],
        ["run mar.csv again", None],
        ["undo jan.csv", 7],
    ], done
