"""A user's query in DuckDB: one statement, on a file that is attached read-only, with no other file in reach."""

from etl_assets.core.errors import Failed
from etl_assets.destinations.tables.sql.duckdb import DuckDb
from etl_assets.destinations.tables.sql.duckdb_errors import translated
from etl_assets.destinations.tables.sql.query import Reader


class DuckDbReader(Reader, DuckDb):
    def _described(self, select: str) -> list[tuple[str, str]]:
        self.run("set enable_external_access = false")
        with translated():
            if len(self._file.connection().extract_statements(select)) > 1:
                raise Failed("it has more than one statement")
        return [(name, kind) for name, kind, *_ in self.rows(f"describe {select}")]
