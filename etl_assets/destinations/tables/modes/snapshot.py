"""`mode: snapshot`: the table shows the rows of the newest batch."""

from typing import ClassVar

from etl_assets.destinations.tables.modes.base import Mode


class Snapshot(Mode):
    """Shows only the newest batch, for files that each hold everything, such as a price list."""

    needs: ClassVar[tuple[str, ...]] = ("newest_by",)

    @property
    def lists_everything(self) -> bool:
        return True
