"""Keeps the definitions that `etl ui` shows in step with the pipeline files.

A run reads its pipeline afresh, but which assets there are, and which partitions are stale, Dagster learns only when it
loads the definitions.
"""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from etl_assets.core.errors import EtlError
from etl_assets.engine.feed import Feed
from etl_assets.pipeline.families import split_address
from etl_assets.pipeline.loader import pipeline_files

REQUESTS = "ETL_UI_RELOAD_REQUESTS"
"""The variable in which `etl ui` names a folder to its sensors. A file that is written there causes a reload."""
_SECONDS_BETWEEN_LOOKS = 2


def versions_of(feed: Feed) -> Mapping[str, str]:
    """The stages' versions, or none while an input cannot be read. A run will say why."""
    with suppress(EtlError, OSError):
        return feed.versions()
    return {}


def ask_for_reload(pipeline: str, versions: Mapping[str, str]) -> str:
    """Have `etl ui` reload for a change that no pipeline file shows. Returns what a user has to do, if anything."""
    if REQUESTS not in os.environ:
        return "The pipeline has changed. Reload the definitions to see which batches are stale."
    request, text = Path(os.environ[REQUESTS], pipeline), " ".join(versions.values())
    if not request.exists() or request.read_text() != text:
        request.write_text(text)
    return ""


def keep_reloading(url: str, pipelines: Path, after_loading: Callable[[], None]) -> NoReturn:
    """Reload the webserver at `url` whenever a pipeline file changes, or a sensor asks."""
    loaded, answered = _changes(pipelines), False
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        with suppress(OSError):  # The webserver is not up yet, or an editor is replacing a file.
            if (found := _changes(pipelines)) != loaded:
                ask(url, "mutation {reloadWorkspace {__typename}}")
                loaded, answered = found, False
            if not answered:
                after_loading()
                answered = True


def _changes(pipelines: Path) -> dict[Path, int]:
    files = [*pipeline_files(pipelines), *Path(os.environ[REQUESTS]).iterdir()]
    return {file: split_address(file)[0].stat().st_mtime_ns for file in files}


def ask(url: str, query: str) -> Any:
    """The data that the webserver's GraphQL gives. Raises OSError if it gives none."""
    import httpx

    try:
        answer = httpx.post(f"{url}/graphql", json={"query": query}, timeout=300, trust_env=False)
        return answer.raise_for_status().json()["data"]
    except httpx.HTTPError as error:
        raise OSError(error) from None
