"""The feeds of a folder. One that is broken stops no other."""

import os
from collections.abc import Iterator
from pathlib import Path

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import natural_key
from etl_assets.engine.feed import Feed
from etl_assets.engine.operate.summary import STATES, FeedSummary
from etl_assets.pipeline.families import address, split_address
from etl_assets.pipeline.loader import load_each, name_for, pipeline_files


def feeds_in(folder: Path) -> Iterator[tuple[Path, Feed | PipelineError]]:
    """Each feed with the path that names it, or a file with what is wrong with it. A file stands for itself."""
    if not (files := pipeline_files(folder) if folder.is_dir() else [folder]):
        raise PipelineError(f'No pipeline file is in {folder}. Draft one: "etl init SAMPLE > NAME.yaml".')
    for file, found in load_each(files):
        if isinstance(found, PipelineError):
            yield file, found
        else:
            yield Path(address(split_address(file)[0], found)), Feed(found)


def summaries(folder: str | os.PathLike[str]) -> list[FeedSummary]:
    """A summary of each feed in the folder, worst first."""
    found = (
        feed.summary() if isinstance(feed, Feed) else FeedSummary(name_for(file), "broken", str(feed))
        for file, feed in feeds_in(Path(folder))
    )
    return sorted(found, key=lambda summary: (STATES.index(summary.state), natural_key(summary.pipeline)))
