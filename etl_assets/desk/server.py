"""Serves the desk, by itself or beside Dagster."""

import os
import socket
import threading
from pathlib import Path

import uvicorn

from etl_assets.core.errors import PipelineError
from etl_assets.desk.app import build_app
from etl_assets.desk.site import LOOPBACK, Site
from etl_assets.engine.links import DESK_URL


def server_for(site: Site) -> uvicorn.Server:
    """The desk's server. It keeps no access log, since the address of a search holds a cell value."""
    return uvicorn.Server(uvicorn.Config(build_app(site), log_config=None, access_log=False, ws="none", lifespan="off"))


def serve(pipelines: Path, host: str, port: int, url: str | None, user_header: str | None) -> None:
    if host not in LOOPBACK and not (url and user_header):
        raise PipelineError(
            f"The desk has no login of its own. To listen on {host}, put it behind a login proxy, and give both --url "
            "and --user-header."
        )
    site = Site(pipelines, port, url, user_header, os.environ.get("ETL_DAGSTER_URL"))
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise PipelineError(f"Cannot listen on port {port} of {host}: {error.strerror}. Try another --port.") from None
    address = url or f"http://{host}:{port}"
    os.environ.setdefault(DESK_URL, address)
    print(f"The desk is at {address}. Stop it with Ctrl-C.", flush=True)
    server_for(site).run([listener])


def serve_beside_dagster(pipelines: Path, dagster_url: str, port: int) -> None:
    """Serve the desk in a thread, on any free port if that one is taken. Dagster's processes inherit its address."""
    try:
        listener = socket.create_server((LOOPBACK[0], port))
    except (OSError, OverflowError):
        listener = socket.create_server((LOOPBACK[0], 0))
    site = Site(pipelines, listener.getsockname()[1], dagster_url=dagster_url)
    address = f"http://{LOOPBACK[0]}:{site.port}"
    os.environ.setdefault(DESK_URL, address)
    print(f"The desk is at {address}.", flush=True)
    threading.Thread(target=server_for(site).run, args=([listener],), daemon=True).start()
