"""Bounds on input, set well above real use."""

from pydantic import ByteSize, PositiveInt

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.model import Model


class PastLimit(Held):
    """The input may be sound, and is too large."""


class Limits(Model):
    record_size: ByteSize = ByteSize(16 * 2**20)
    columns: PositiveInt = 5_000
    nesting: PositiveInt = 100
    unpacked_size: ByteSize = ByteSize(20 * 2**30)
    response_size: ByteSize = ByteSize(2**30)
    pages: PositiveInt = 10_000

    def exceeded(self, key: str, what: str) -> Held:
        """The refusal for `what` having passed the limit named `key`."""
        limit = getattr(self, key)
        shown = limit.human_readable() if isinstance(limit, ByteSize) else f"{limit:,}"
        return PastLimit(
            f'{what} is past the limit of {shown}. If that is expected, raise "{key}" under extract.limits.',
            for_sender=notices.TOO_LARGE,
        )

    def too_wide(self, line: int) -> Held:
        return self.exceeded("columns", f"line {line}: the number of fields")
