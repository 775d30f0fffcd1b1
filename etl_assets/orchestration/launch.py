"""Starts Dagster's webserver and daemon for a project folder."""

import logging
import os
import runpy
import shutil
import signal
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import dagster as dg

from etl_assets.core.errors import PipelineError
from etl_assets.orchestration import reloading
from etl_assets.orchestration.settings import dagster_home, pipelines_folder
from etl_assets.orchestration.specs import job_name
from etl_assets.pipeline.loader import load_pipeline, pipeline_files

_LOOPBACK = "127.0.0.1"
_WORKSPACE, _DEFINITIONS = Path("workspace.yaml"), Path("definitions.py")


def launch(pipelines: Path | None, port: int, beside: Callable[[Path, str], None]) -> None:
    """A dagster.yaml or workspace.yaml in this folder is used in place of ours.

    `beside` starts what runs along with Dagster, and is told the pipelines and Dagster's address.
    """
    os.environ["ETL_PIPELINES"] = str(folder := pipelines.resolve() if pipelines else pipelines_folder())
    code, url = _code_options(folder), f"http://{_LOOPBACK}:{port}"
    with socket.socket() as probe:
        if probe.connect_ex((_LOOPBACK, port)) == 0:
            raise PipelineError(f"Port {port} is in use. Stop what listens there, or choose another with --port.")
    _prepare_home()
    print(f"Starting Dagster at {url}. Stop it with Ctrl-C.", flush=True)
    beside(folder, url)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it, and would not stop.
    warnings.simplefilter("ignore", dg.SupersessionWarning)  # It recommends `dg dev`, which needs another layout.
    sys.argv = ["dagster", "dev", *code, "-h", _LOOPBACK, "-p", str(port), "--log-level", "warning"]
    with tempfile.TemporaryDirectory(prefix="etl-ui-") as os.environ[reloading.REQUESTS]:
        arguments = (url, folder, lambda: _name_left_out(url, folder))
        threading.Thread(target=reloading.keep_reloading, args=arguments, daemon=True).start()
        runpy.run_module("dagster", run_name="__main__")


def _code_options(pipelines: Path) -> list[str]:
    if _WORKSPACE.exists():
        return ["-w", str(_WORKSPACE)]
    if pipeline_files(pipelines):
        return ["-m", "etl_assets.definitions"]
    if _DEFINITIONS.exists():
        return ["-f", str(_DEFINITIONS)]
    raise PipelineError(
        f'No pipeline file is in {pipelines}. Draft one: "etl init SAMPLE > NAME.yaml". '
        f"For ops and assets of your own, put them in {_DEFINITIONS}, or name their file in a {_WORKSPACE}."
    )


def _prepare_home() -> None:
    home, own = dagster_home(), Path("dagster.yaml")
    if "DAGSTER_HOME" not in os.environ or not (home / own).exists():
        home.mkdir(0o700, parents=True, exist_ok=True)
        shutil.copyfile(own if own.exists() else Path(__file__).with_name(own.name), home / own)
        # Dagster would say that the file in this folder is not used.
        logging.getLogger("dagster").addFilter(lambda record: "file will not be used" not in record.getMessage())
    os.environ.update(DAGSTER_HOME=str(home), DAGSTER_DISABLE_TELEMETRY="1")


def _name_left_out(url: str, pipelines: Path) -> None:
    """Say which of the folder's pipelines a workspace.yaml does not load."""
    if not _WORKSPACE.exists():
        return
    found = reloading.ask(url, "{repositoriesOrError {... on RepositoryConnection {nodes {jobs {name}}}}}")
    jobs = {job["name"] for node in found["repositoriesOrError"].get("nodes", ()) for job in node["jobs"]}
    for file in pipeline_files(pipelines):
        with suppress(PipelineError):
            if job_name(load_pipeline(file).name) not in jobs:
                cure = 'Give it to build_definitions there, or add "- python_module: etl_assets.definitions" for all.'
                print(f"{file.name} is not running, because {_WORKSPACE} does not load it. {cure}", file=sys.stderr)
