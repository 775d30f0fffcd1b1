"""`mode: snapshot`: the table shows the rows of the newest batch."""

from typing import ClassVar

from etl_assets.core.names import BATCH
from etl_assets.destinations.tables.modes.base import Mode


class Snapshot(Mode):
    lists_everything: ClassVar[bool] = True

    def shown_batches(self, newest_first: list[str]) -> list[str]:
        return newest_first[:1]

    def check_keys(self) -> None:
        if self.newest_by != BATCH:
            raise ValueError('"mode: snapshot" needs "newest_by: _batch", the order of batch names.')
        super().check_keys()
