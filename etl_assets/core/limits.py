"""Bounds on input, set well above real use."""

from pydantic import ByteSize, PositiveInt

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.model import Model


class PastLimit(Held):
    """The input is larger than one of the `Limits`, though it may be sound."""


class Limits(Model):
    """Bounds the size of what is read, so that a broken file cannot use up the memory or the disk.

    Past a limit the batch is held, and the message names the limit to raise.

    Example:
        extract: {source: inbox/*.json, limits: {record_size: 64MiB}}
    """

    record_size: ByteSize = ByteSize(16 * 2**20)
    """The largest size of one CSV or JSON record."""
    columns: PositiveInt = 5_000
    """The most columns, or distinct JSON keys, that a file may have. It also bounds the fields of any one row."""
    nesting: PositiveInt = 100
    """The greatest depth of a JSON record."""
    unpacked_size: ByteSize = ByteSize(20 * 2**30)
    """The largest size of an archive's content, in each layer and over all [parts](parts.md). A workbook is loaded
    whole, so it may take a tenth of this."""
    response_size: ByteSize = ByteSize(2**30)
    """The largest size of one HTTP answer, once it is unpacked."""
    pages: PositiveInt = 10_000
    """The most pages that one fetch of a URL may have."""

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
