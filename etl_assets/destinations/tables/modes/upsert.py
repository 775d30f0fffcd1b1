"""`mode: upsert`: the table shows the newest row of each key."""

from etl_assets.core.errors import Held
from etl_assets.destinations.tables.database import Database, listing
from etl_assets.destinations.tables.modes.base import DIGEST, KeyedMode


class Upsert(KeyedMode):
    def shows(self, newest_first: str) -> str:
        return f"row_number() over (partition by {listing(self.key)} order by {newest_first}, _line) = 1"

    def refuse_ties(self, database: Database, rows: str, table: str) -> None:
        rank, arriving = listing(self.ranking), f"{rows} where {DIGEST} is not null"
        if not database.rows(f"select 1 from {arriving} group by {rank} having min({DIGEST}) <> max({DIGEST}) limit 1"):
            return
        [(first, last)] = database.rows(f"""select min(_line), max(_line)
            from (select {rank}, min(_line) as _line from {arriving} group by {rank}, {DIGEST}) as versions
            group by {rank} having count(*) > 1 order by 1 limit 1""")
        tied = f"Lines {first} and {last}" if first != last else f"Two rows from line {first}" if first else "Two rows"
        raise Held(
            f'{tied} differ, but have the same {", ".join(self.ranking)}, so table "{table}" could show only one. '
            'Add a column to "key", or choose between them with a "dedupe" step.'
        )
