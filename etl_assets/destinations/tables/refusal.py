"""The error for a row that a table does not take."""

from etl_assets.core.errors import Failed
from etl_assets.core.notices import Notice

_FOR_SENDER = "Our table does not take one of the records.", "Check that record. Correct it, or tell us if it is right."


class Refusal(Failed):
    """The reason holds no value."""

    def __init__(self, reason: str, place: str = "a row") -> None:
        notice = Notice(*_FOR_SENDER, "" if place == "a row" else place)
        super().__init__(f"it refuses {place}: {reason}. Correct the row or change the table", for_sender=notice)
        self.reason = reason
