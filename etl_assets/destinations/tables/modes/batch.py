"""`mode: batch`: the table shows the rows of every batch."""

from typing import ClassVar

from etl_assets.destinations.tables.modes.base import Mode


class Batch(Mode):
    keeps_aside: ClassVar[bool] = False
