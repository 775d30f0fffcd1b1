"""A newcomer's way through the README, with the built wheel and the newest dependencies that it allows."""

import shutil
import subprocess
import sys

import psycopg
import pytest

from etl_assets_tests.manual import blocks, shell
from etl_assets_tests.project import REPOSITORY
from etl_assets_tests.unattended.services import etl_ui, wait_for

pytestmark = pytest.mark.journey


def test_from_the_wheel_to_a_row_in_postgres(project, postgres_url, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("installed")
    programs = elsewhere / "bin"
    subprocess.run([sys.executable, "-m", "venv", elsewhere], check=True)
    subprocess.run(
        [programs / "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", elsewhere, REPOSITORY], check=True
    )
    subprocess.run([programs / "pip", "install", "--quiet", *elsewhere.glob("*.whl")], check=True)
    assert list(elsewhere.glob("lib/*/site-packages/etl_assets/py.typed"))

    def etl(line):
        return shell(line, project.folder, programs, WAREHOUSE_URL=postgres_url)

    def rows():
        with psycopg.connect(postgres_url) as database:
            return database.execute("select count(*) from orders").fetchone()[0]

    shutil.copy(REPOSITORY / "pipelines/inbox/orders/2026-01.csv", project.folder / "inbox/sample.csv")
    init, run, _ = blocks("README.md", "sh")[1].text.splitlines()
    assert [etl(line).returncode for line in (init, run)] == [0, 0]
    draft, example = (project.folder / "orders.yaml").read_text(), blocks("README.md", "yaml")[0].text
    project.write("orders.yaml", draft[: draft.index("load:")] + example[example.index("load:") :])
    assert (etl("etl run orders.yaml --stale").returncode, rows()) == (0, 100)

    with etl_ui(project, {"WAREHOUSE_URL": postgres_url}, programs / "etl") as ui:
        project.deliver("ID,Email,Amount,Order Date,Category\n1,a@b,2.50,01/02/2026,A\n", "next.csv")
        wait_for("both partitions", lambda: ui.partitions("orders", "load")[0] == ["next.csv", "sample.csv"])
    assert rows() == 101

    project.write("remote.yaml", draft.replace("inbox/", "s3://bucket/"))
    refusal = etl("etl run remote.yaml")
    assert (refusal.returncode, 'pip install ".[s3]"' in refusal.stderr) == (2, True)
