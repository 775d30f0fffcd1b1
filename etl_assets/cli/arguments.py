"""The arguments and options that several commands share, and the feeds that they name."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeGuard

import click

from etl_assets.cli import display
from etl_assets.core.errors import PipelineError, cause_of

if TYPE_CHECKING:
    from etl_assets.engine.feed import Feed

pipeline_argument = click.argument("pipeline", type=click.Path(path_type=Path))
pipelines_argument = click.argument("pipelines", required=False, type=click.Path(path_type=Path))
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=display.reserve_output, help="Print one line of JSON for each result."
)
reason_option = click.option("--reason", required=True, help="Why. It is kept in the ledger.")
by_option = click.option("--by", help="Who. By default, your user name.")


def open_feed(pipeline: Path) -> "Feed":
    from etl_assets.engine.feed import Feed

    return Feed(pipeline)


def is_one_feed(pipelines: Path | None) -> TypeGuard[Path]:
    return pipelines is not None and not pipelines.is_dir()


def or_default(pipelines: Path | None) -> Path:
    from etl_assets.orchestration.settings import pipelines_folder

    if pipelines is None and not pipelines_folder().exists():
        raise PipelineError(f"ETL_PIPELINES is {pipelines_folder()}, which does not exist. Correct it.")
    return pipelines or pipelines_folder()


def for_each_feed(
    pipelines: Path | None, act: Callable[["Feed", Path], bool], stopped: Callable[[str, str], None]
) -> NoReturn:
    """Call `act` for each feed, and exit with the worst status.

    `act` returns whether all went well, and `stopped` is told a feed's name and its error.
    """
    from etl_assets.engine.folder import feeds_in
    from etl_assets.pipeline.loader import name_for

    worst = 0
    for file, feed in feeds_in(or_default(pipelines)):
        try:
            if isinstance(feed, PipelineError):
                raise feed
            worst = max(worst, 0 if act(feed, file) else 1)
        except BrokenPipeError:
            raise
        except Exception as error:
            stopped(name_for(file) if isinstance(feed, PipelineError) else feed.pipeline.name, cause_of(error))
            worst = max(worst, 2 if isinstance(error, PipelineError) else 1)
    raise SystemExit(worst)
