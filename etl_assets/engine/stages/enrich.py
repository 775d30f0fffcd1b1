"""The enrich stage: the steps that add to the rows from lookups, functions and remote calls."""

from collections.abc import Iterator

import polars as pl

from etl_assets.pipeline.declaration import Pipeline
from etl_assets.steps.base import Context, Frames
from etl_assets.steps.loop import apply_steps


def enrich(frames: Frames, pipeline: Pipeline, context: Context) -> Iterator[pl.DataFrame]:
    return apply_steps(pipeline.enrich, frames, context)
