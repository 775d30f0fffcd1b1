"""The keys of an `http` step that say what to ask for, and how. Loading them imports no HTTP library."""

from typing import Annotated

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt

from etl_assets.columns.column import Column
from etl_assets.core.model import Seconds
from etl_assets.sources.http_options import HeaderOptions


class CallOptions(HeaderOptions):
    url: str = Field(repr=False)
    """The URL to ask for each row. `{column}` stands for the row's value, which is escaped. It may stand in the path
    and the query only."""
    fields: dict[str, Column] = Field(min_length=1)
    """The fields to take from the answer: a list of names for text, or columns as under `validate`. A field without a
    `default` must be in the answer and not blank."""
    allow_missing: bool = False
    """With `true`, a 404 or a blank value in the row is not a failure. The row goes on with `enriched` false."""
    concurrency: PositiveInt = 4
    """How many requests are made at a time."""
    timeout: Seconds = 3
    """The seconds that a whole request may take."""
    attempts: PositiveInt = 2
    """How many times each URL is asked in all, after a connection error, a timeout, a partial answer, or status 408,
    429 or 5xx."""
    retry_delay: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.05
    """The seconds to wait before the first retry. The wait doubles for each later one."""
    rate: PositiveFloat | None = None
    """The most requests in a second. Without it, there is no such limit."""
    give_up_after: PositiveInt | None = None
    """How many failures in a row end the step, so that the other URLs are not asked. By default it is 10 for each
    concurrent request, and at least 40."""
    response_size: ByteSize = ByteSize(16 * 2**20)
    """The largest size of one answer."""
