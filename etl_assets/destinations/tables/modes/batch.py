"""`mode: batch`: the table shows the rows of every batch."""

from typing import ClassVar

from etl_assets.destinations.tables.modes.base import Mode


class Batch(Mode):
    keeps_outranked: ClassVar[bool] = False

    def check_keys(self) -> None:
        super().check_keys()
        if self.newest_by:
            raise ValueError('"newest_by" is for "mode: upsert" or "mode: snapshot".')
