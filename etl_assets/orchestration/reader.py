"""Gives a stage's rows to a user's own asset."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import dagster as dg
import polars as pl

from etl_assets.core.errors import EtlError
from etl_assets.core.frames import for_users
from etl_assets.engine.feed import Feed
from etl_assets.orchestration.partitions import NEW, batches_for
from etl_assets.orchestration.runs import reader_tag


def stage_of(asset: dg.AssetKey) -> str:
    return asset.path[-1]


class StageReader(dg.IOManager):
    """One frame for all partitions asked for, with `_batch`: Polars if the input is annotated so, and pandas if not."""

    def __init__(self, open_feed: Callable[[], Feed]) -> None:
        self._open_feed = open_feed

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """The engine has stored the stage already."""

    def load_input(self, context: dg.InputContext) -> Any:
        keys = [key for key in context.asset_partition_keys if key != NEW]
        try:
            feed = self._open_feed()
            _mark_as_reader(context, feed)
            frame = feed.rows(batches_for(feed, keys), stage_of(context.asset_key))
        except EtlError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        wanted = context.dagster_type.typing_type
        if wanted is pl.LazyFrame:
            return for_users(frame, "polars").lazy()
        return for_users(frame, "polars" if wanted is pl.DataFrame else "pandas")


def _mark_as_reader(context: dg.InputContext, feed: Feed) -> None:
    with suppress(dg.DagsterInvariantViolationError):  # A value can be loaded outside any run.
        context.instance.add_run_tags(context.step_context.run_id, reader_tag(feed.pipeline.name))
