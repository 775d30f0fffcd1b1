"""Gives a stage's rows to a user's own asset."""

from collections.abc import Callable
from typing import Any

import dagster as dg
import polars as pl

from etl_assets.core.errors import EtlError
from etl_assets.core.frames import for_users
from etl_assets.engine.job import Job
from etl_assets.engine.selection import Selection
from etl_assets.engine.stored import stage_frame
from etl_assets.orchestration.partitions import NEW, target_for


class StageReader(dg.IOManager):
    """One frame for all partitions asked for, with `_batch`: Polars if the input is annotated so, and pandas if not."""

    def __init__(self, open_job: Callable[[], Job]) -> None:
        self._open_job = open_job

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """The engine has stored the stage already."""

    def load_input(self, context: dg.InputContext) -> Any:
        keys = [key for key in context.asset_partition_keys if key != NEW]
        try:
            with self._open_job() as job:
                selection = Selection(job)
                batches = [str(target_for(job, selection, key).batch) for key in keys]
                frame = stage_frame(job, batches, context.asset_key.path[-1])
        except EtlError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        wanted = context.dagster_type.typing_type
        if wanted is pl.LazyFrame:
            return for_users(frame, "polars").lazy()
        return for_users(frame, "polars" if wanted is pl.DataFrame else "pandas")
