"""The error for a row that a table does not take."""

from etl_assets.core.errors import Failed


class Refusal(Failed):
    """The reason holds no value."""

    def __init__(self, reason: str, place: str = "a row") -> None:
        super().__init__(f"it refuses {place}: {reason}. Correct the row or change the table")
        self.reason = reason
