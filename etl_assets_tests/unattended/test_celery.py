import os
import shutil
import signal
from contextlib import ExitStack

import psycopg
import pytest

from etl_assets_tests.unattended.services import QUICK, etl_ui, started, wait_for
from etl_assets_tests.webhook import free_port

pytestmark = pytest.mark.slow

STALL = """
import os
import time
from pathlib import Path


def stall_once(frame):
    mark = Path(__file__).with_name("stalled")
    if "stall" in set(frame["v"]) and not mark.exists():
        mark.write_text(str(os.getpgid(0)))
        time.sleep(600)
    return frame
"""


def test_a_worker_is_killed_mid_batch_and_the_table_ends_right(project, postgres_url):
    if not (shutil.which("redis-server") or os.environ.get("CI")):
        pytest.skip("needs redis-server")

    def table():
        with psycopg.connect(postgres_url) as database:
            if database.execute("select to_regclass('t')").fetchone()[0]:
                return database.execute("select id, v from t order by id").fetchall()
        return []

    project.write("stall.py", STALL)
    # The stall comes after the first table has taken the rows, and before its transaction commits.
    second = "{destination: 'out/{stem}.csv', preprocess: [{python: 'stall:stall_once'}]}"
    project.declare(load=f"{{destination: '${{ETL_POSTGRES_URL}}', table: t}}, {second}", more=QUICK)
    port, home = free_port(), project.folder / "dagster"
    env = {"ETL_POSTGRES_URL": postgres_url, "ETL_CELERY_URL": f"redis://127.0.0.1:{port}", "DAGSTER_HOME": str(home)}
    worker = ("celery", "-A", "etl_assets.orchestration.worker", "worker", "--concurrency", "1", "-n")
    with ExitStack() as services:
        services.enter_context(started("redis-server", "--bind", "127.0.0.1", "--port", str(port), cwd=project.folder))
        ui = services.enter_context(etl_ui(project, env))
        workers = [services.enter_context(started(*worker, name, cwd=project.folder, env=env)) for name in "ab"]
        project.deliver("id,v\n1,stall\n2,stall\n", "1.csv")
        group = int(wait_for("a worker", lambda: (mark := project.folder / "stalled").exists() and mark.read_text()))
        assert (group in [process.pid for process in workers], table()) == (True, [])
        os.killpg(group, signal.SIGKILL)
        project.deliver("id,v\n3,plain\n", "2.csv")

        wait_for("both batches", lambda: ui.partitions("p", "load")[0] == ["1.csv", "2.csv"])
        wait_for("every run to end", lambda: set(ui.runs()) <= {"SUCCESS", "FAILURE", "CANCELED"})
        assert table() == [(1, "stall"), (2, "stall"), (3, "plain")]
        assert len(project.rows()) == 3
