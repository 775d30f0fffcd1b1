"""Where a project's pipelines and its Dagster state are."""

import os
from pathlib import Path

from etl_assets.pipeline.families import split_address
from etl_assets.store.home import create_home, home_for


def pipelines_folder() -> Path:
    """ETL_PIPELINES, or ./pipelines if there is one, or this folder."""
    return Path(os.environ.get("ETL_PIPELINES") or ("pipelines" if Path("pipelines").is_dir() else ".")).resolve()


def dagster_home() -> Path:
    """DAGSTER_HOME, or a private folder in the pipelines' own state folder, so that runs and cursors last."""
    if given := os.environ.get("DAGSTER_HOME"):
        return Path(given).expanduser().resolve()
    pipelines, _ = split_address(pipelines_folder())
    home = home_for(pipelines.parent if pipelines.is_file() else pipelines)
    create_home(home)
    (home / "dagster").mkdir(0o700, exist_ok=True)
    return home / "dagster"
