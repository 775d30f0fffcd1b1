"""`mode: batch`: the table shows the rows of every batch."""

from typing import ClassVar

from etl_assets.destinations.tables.modes.base import Mode


class Batch(Mode):
    """Appends each batch's rows. A correction replaces the rows of its own batch, and no others."""

    keeps_aside: ClassVar[bool] = False
