"""`upsert` mode: a contest for each key that the batch has or had, and for no other."""

import polars as pl

from etl_assets.core.errors import Failed, Held
from etl_assets.core.names import BATCH, natural_key
from etl_assets.destinations.tables.database import listing, quoted
from etl_assets.destinations.tables.modes import Change, Rows, Tally

_CONTENDERS, _SEATS = "_etl_contenders", "_etl_seats"
_DIGEST, _SEATED = "_etl_digest", "_etl_seated"


def upsert(change: Change) -> Tally:
    book, contest = change.book, _Contest(change)
    for name in (book.name, book.outranked_name):
        book.database.ensure_statistics(book.schema, name, change.rule.key)
    if change.rows:
        contest.enter(change.rows)
        contest.refuse_ties()
    removed = change.delete_from(book.outranked) + contest.vacate()
    # If the user deleted rows of this batch, their keys are unknown, and any outranked row may be due back.
    contest.recall(everything=bool(change.previous and change.previous.rows != removed))
    contest.enter_seated()
    outranked = contest.retire_losers()
    return Tally(contest.seat_winners() + outranked, removed, outranked)


class _Contest:
    """The contenders are rows. A seat is a key that has a row in the table."""

    def __init__(self, change: Change) -> None:
        self.change, self.book, self.database = change, change.book, change.book.database
        self.key, self.columns = listing(change.rule.key), listing(change.moving)
        self.ours = self.book.of_pipeline(change.receipt.pipeline)
        self.batch = self.database.literal(change.receipt.batch)
        intake, marks = change.intake, {_DIGEST: self.database.own_type(pl.Int64()), _SEATED: "integer"}
        self.contenders = intake.temporary(_CONTENDERS, {name: intake.kinds[name] for name in change.moving} | marks)
        self.seats = intake.temporary(_SEATS, {name: intake.kinds[name] for name in change.rule.key})

    def enter(self, rows: Rows) -> None:
        frames = map(self._with_digest, rows.frames)
        self.change.intake.fill(self.contenders, pl.Schema(rows.schema | {_DIGEST: pl.Int64()}), frames)

    def _with_digest(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name in self._ranking_columns():
            if frame[name].has_nulls():
                raise Failed(f'"{name}" is blank in a row that its preprocess made, and "upsert" needs a value there')
        return frame.with_columns(frame.drop("_line").hash_rows().reinterpret(signed=True).alias(_DIGEST))

    def _ranking_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.change.rule.key, self.change.rule.newest_by or BATCH]))

    def refuse_ties(self) -> None:
        rank = listing(self._ranking_columns())
        if not self.database.rows(
            f"select 1 from {self.contenders} group by {rank} having min({_DIGEST}) <> max({_DIGEST}) limit 1"
        ):
            return
        [(first, last)] = self.database.rows(f"""select min(_line), max(_line)
            from (select {rank}, min(_line) as _line from {self.contenders} group by {rank}, {_DIGEST}) as versions
            group by {rank} having count(*) > 1 order by 1 limit 1""")
        rows = f"Lines {first} and {last}" if first != last else f"Two rows from line {first}" if first else "Two rows"
        names = ", ".join(name for name in self._ranking_columns() if name != BATCH)
        raise Held(
            f'{rows} differ, but have the same {names}, so table "{self.book.name}" could show only one. '
            'Add a column to "key", or choose between them with a "dedupe" step.'
        )

    def vacate(self) -> int:
        """Note the seats of the batch's previous delivery."""
        return self.database.run(
            f"insert into {self.seats} select {self.key} from {self.book.table} where {self.change.of_batch}"
        )

    def recall(self, *, everything: bool) -> None:
        """Enter the best outranked row of each vacated seat."""
        self.database.prepare_for_joins(_SEATS, self.change.rule.key)
        due = self.ours if everything else f"{self.ours} and ({self.key}) in (select {self.key} from {self.seats})"
        best = self._placed(self.book.outranked, due, "= 1")
        self.change.intake.move(self.book.outranked, self.contenders, self.change.moving, best)

    def enter_seated(self) -> None:
        """Enter the rows of other batches that the table shows for the contested keys."""
        self.database.prepare_for_joins(_CONTENDERS, self.change.rule.key)
        self.database.run(f"""insert into {self.contenders} ({self.columns}, {_SEATED})
            select {self.columns}, 1 from {self.book.table}
            where ({self.key}) in (select {self.key} from {self.contenders})
            and {self.ours} and _batch <> {self.batch}""")
        self.database.run(f"insert into {self.seats} select {self.key} from {self.contenders} where {_SEATED} = 1")

    def retire_losers(self) -> int:
        """Move all but the winners to the outranked rows, and return how many of those are this batch's."""
        losers = self._placed(self.contenders, "true", "> 1")
        self.change.intake.move(self.contenders, self.book.outranked, self.change.moving, losers)
        return self.book.count(self.book.outranked, self.change.receipt.pipeline, self.change.receipt.batch)

    def _placed(self, store: str, condition: str, place: str) -> str:
        """A condition for the rows of `store` whose place among those of their key is `place`."""
        database, rule, receipt = self.database, self.change.rule, self.change.receipt
        listed = f"""(select sort_key from {self.book.deliveries} as _etl_list
            where pipeline = {database.literal(receipt.pipeline)} and batch = _batch)"""
        later = f"case _batch when {self.batch} then {database.literal(natural_key(receipt.batch))} else {listed} end"
        order = [database.ordered(f"({later})", "text")]
        if rule.newest_by and rule.newest_by != BATCH:
            kind = self.change.intake.kinds[rule.newest_by]
            order.insert(0, database.ordered(quoted(rule.newest_by), kind, decimal=rule.newest_by in rule.decimals))
        ranking = f"partition by {self.key} order by {' desc nulls last, '.join(order)} desc nulls last, _line"
        name = f"_etl_placed {place}"
        chosen = self.change.intake.temporary(name, {"id": database.row_id_type})
        database.run(f"""insert into {chosen} select _etl_id from (
            select {database.row_id} as _etl_id, row_number() over ({ranking}) as _etl_place
            from {store} where {condition}) as ranked where _etl_place {place}""")
        database.prepare_for_joins(name, ["id"])
        return f"{database.row_id} in (select id from {chosen})"

    def seat_winners(self) -> int:
        """Change rows in place, so that the user's own columns and foreign keys stay. Return how many are ours."""
        database, table = self.database, self.book.table
        database.prepare_for_joins(_SEATS, self.change.rule.key)
        database.run(f"""delete from {table} where {self.ours} and ({self.key}) in
            (select {self.key} from {self.seats} as seat where not {self._has_key_of(self.contenders, "seat")})""")
        self.change.intake.naming_the_line(self.contenders, self._write)
        return self.book.count(table, self.change.receipt.pipeline, self.change.receipt.batch)

    def _write(self, lines: str) -> int:
        database, table, contenders = self.database, self.book.table, self.contenders
        names = (quoted(name) for name in self.change.moving if name not in self.change.rule.key)
        ours = self.book.of_pipeline(self.change.receipt.pipeline, "shown._pipeline")
        updated = database.run(f"""{database.update} {table} as shown
            set {", ".join(f"{name} = {contenders}.{name}" for name in names)} from {contenders}
            where {self._same_key("shown", contenders)} and {ours} and {_SEATED} is null and {lines}""")
        return updated + database.run(f"""{database.insert} into {table} ({self.columns})
            select {self.columns} from {contenders} where not {self._has_key_of(self.seats, contenders)} and {lines}""")

    def _has_key_of(self, store: str, row: str) -> str:
        return f"exists (select 1 from {store} as other where {self._same_key('other', row)})"

    def _same_key(self, one: str, other: str) -> str:
        return " and ".join(f"{one}.{name} = {other}.{name}" for name in map(quoted, self.change.rule.key))
