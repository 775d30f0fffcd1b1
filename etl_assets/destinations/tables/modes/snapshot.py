"""`mode: snapshot`: the table shows the rows of the newest batch."""

from typing import ClassVar

from etl_assets.destinations.tables.modes.base import Mode


class Snapshot(Mode):
    needs: ClassVar[tuple[str, ...]] = ("newest_by",)

    @property
    def lists_everything(self) -> bool:
        return True
