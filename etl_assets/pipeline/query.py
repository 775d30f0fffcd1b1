"""An input that is a SQL query. It is declared like a source and reached like a destination, so it lies above both."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from pydantic import ValidationError

from etl_assets.core.model import message_of
from etl_assets.destinations import parse_destination
from etl_assets.formats.reading import Reading
from etl_assets.sources.contract import Location, Source

if TYPE_CHECKING:
    from etl_assets.destinations.tables.sql.urls import SqlTable

SCHEMES = ("postgresql://", "postgres://", "sqlite://", "duckdb://")


class Query(Location):
    query: str = ""

    @property
    def file_names(self) -> str:
        return ""

    @property
    def database(self) -> "SqlTable":
        """The URL as a destination takes it, which also has its password masked from then on."""
        try:
            return cast("SqlTable", parse_destination({"destination": self.source, "table": "query"}))
        except ValidationError as error:
            raise ValueError(f"source: {message_of(error.errors()[0])}") from None

    def open(self, root: Path, reading: Reading) -> Source:
        raise TypeError("A query has rows, and no files.")
