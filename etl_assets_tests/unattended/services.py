"""The real webserver and daemon, started as a user starts them."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from etl_assets_tests.project import BIN
from etl_assets_tests.webhook import free_port

QUICK = "sensor: {interval: 1s, quiet: 6s, retry_after: 1s}"


def wait_for(what, condition, seconds=180):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if found := condition():
            return found
        time.sleep(0.5)
    raise AssertionError(f"Waited in vain for {what}.")


@contextmanager
def started(*words, cwd, env=None):
    """In a process group of its own, which ends with the block."""
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **(env or {})}
    with (cwd / "services.log").open("a") as log:
        process = subprocess.Popen(words, cwd=cwd, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


class Ui:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def query(self, text, **variables):
        try:
            answer = httpx.post(f"{self.url}/graphql", json={"query": text, "variables": variables}, timeout=120).json()
        except httpx.TransportError:
            return None
        assert "errors" not in answer, answer
        return answer["data"]

    def partitions(self, *key):
        """The materialized and the failed partitions of an asset."""
        path = ", ".join(f'"{part}"' for part in key)
        fields = "... on DefaultPartitionStatuses {materializedPartitions failedPartitions}"
        node = f"... on AssetNode {{assetPartitionStatuses {{{fields}}}}}"
        data = self.query(f"{{assetNodeOrError(assetKey: {{path: [{path}]}}) {{{node}}}}}")
        states = data["assetNodeOrError"]["assetPartitionStatuses"]
        return sorted(states["materializedPartitions"]), sorted(states["failedPartitions"])

    def runs(self):
        return [
            run["status"]
            for run in self.query("{runsOrError {... on Runs {results {status}}}}")["runsOrError"]["results"]
        ]


@contextmanager
def etl_ui(project, env=None, etl="etl", pipelines=()):
    ui = Ui(port := free_port())
    with started(etl, "ui", *pipelines, "--port", str(port), cwd=project.folder, env=env):
        wait_for("the UI", lambda: (ui.query("{assetNodes {id}}") or {}).get("assetNodes"))
        yield ui
