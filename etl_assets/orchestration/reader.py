"""Gives a stage's rows to a user's own asset."""

from collections.abc import Callable
from typing import Any

import dagster as dg
import polars as pl

from etl_assets.core.errors import EtlError
from etl_assets.core.frames import for_users
from etl_assets.engine.feed import Feed
from etl_assets.orchestration.partitions import NEW, batches_for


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
            frame = feed.rows(batches_for(feed, keys), context.asset_key.path[-1])
        except EtlError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        wanted = context.dagster_type.typing_type
        if wanted is pl.LazyFrame:
            return for_users(frame, "polars").lazy()
        return for_users(frame, "polars" if wanted is pl.DataFrame else "pandas")
