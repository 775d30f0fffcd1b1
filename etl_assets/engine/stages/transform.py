"""The transform stage: the steps that reshape the valid rows."""

from collections.abc import Iterator

import polars as pl

from etl_assets.pipeline.declaration import Pipeline
from etl_assets.steps.base import Context, Frames
from etl_assets.steps.loop import apply_steps


def transform(frames: Frames, pipeline: Pipeline, context: Context) -> Iterator[pl.DataFrame]:
    return apply_steps(pipeline.transform, frames, context)
