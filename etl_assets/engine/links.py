"""The addresses of the desk's pages."""

import os
from urllib.parse import quote

DESK_URL = "ETL_DESK_URL"


def desk_path(pipeline: str, batch: str | None = None) -> str:
    """A batch's name is one segment, whatever it holds."""
    return "".join(f"/{quote(name, safe='', errors='replace')}" for name in (pipeline, batch) if name)


def desk_url(pipeline: str, batch: str | None = None) -> str | None:
    """None unless it is known where the desk is."""
    base = os.environ.get(DESK_URL, "").rstrip("/")
    return base + desk_path(pipeline, batch) if base else None
