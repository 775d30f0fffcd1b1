"""Starts Dagster's webserver and daemon for a project folder."""

import os
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

from etl_assets.core.errors import PipelineError
from etl_assets.orchestration.settings import dagster_home, pipelines_folder
from etl_assets.pipeline.loader import pipeline_files

_LOOPBACK = "127.0.0.1"


def launch(pipelines: Path | None, port: int) -> NoReturn:
    """A dagster.yaml or workspace.yaml in this folder is used in place of ours."""
    os.environ["ETL_PIPELINES"] = str(pipelines.resolve() if pipelines else pipelines_folder())
    if not pipeline_files(pipelines_folder()):
        raise PipelineError(f'No pipeline file is in {pipelines_folder()}. Draft one: "etl init SAMPLE > NAME.yaml".')
    with socket.socket() as probe:
        if probe.connect_ex((_LOOPBACK, port)) == 0:
            raise PipelineError(f"Port {port} is in use. Stop what listens there, or choose another with --port.")
    home = dagster_home()
    if "DAGSTER_HOME" not in os.environ or not (home / "dagster.yaml").exists():
        own = Path("dagster.yaml")
        home.mkdir(0o700, parents=True, exist_ok=True)
        shutil.copyfile(own if own.exists() else Path(__file__).with_name("dagster.yaml"), home / "dagster.yaml")
    os.environ.update(DAGSTER_HOME=str(home), DAGSTER_DISABLE_TELEMETRY="1")
    code = ["-w", "workspace.yaml"] if Path("workspace.yaml").exists() else ["-m", "etl_assets.definitions"]
    print(f"Starting Dagster at http://{_LOOPBACK}:{port}. Stop it with Ctrl-C.", flush=True)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job ignores it, and Dagster would never stop.
    options = ["-h", _LOOPBACK, "-p", str(port), "--log-level", "warning"]
    os.execv(sys.executable, [sys.executable, "-m", "dagster", "dev", *code, *options])
