"""The keys of an `http` step that say what to ask for, and how. Loading them imports no HTTP library."""

from typing import Annotated

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt

from etl_assets.columns.column import Column
from etl_assets.core.model import Seconds
from etl_assets.sources.http_options import Access


class Calling(Access):
    url: str = Field(repr=False)
    fields: dict[str, Column] = Field(min_length=1)
    allow_missing: bool = False
    concurrency: PositiveInt = 4
    timeout: Seconds = 3
    attempts: PositiveInt = 2
    retry_delay: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.05
    rate: PositiveFloat | None = None
    give_up_after: PositiveInt | None = None
    response_size: ByteSize = ByteSize(16 * 2**20)
