"""`unique: table`: finds the values that a change is about to show for more than one record.

It looks at the rows that enter and leave, and not at the batch, so it holds in every mode: a row that takes the place
of its key's older one is no repeat, and an outranked one that comes back can be.
"""

import hashlib
from collections.abc import Iterable, Iterator

import polars as pl

from etl_assets.core.errors import Held
from etl_assets.core.names import BATCH, LINE, natural_key
from etl_assets.core.places import place_columns, place_in_words, places_in
from etl_assets.core.spool import Spool
from etl_assets.destinations.contract import Repeats
from etl_assets.destinations.tables.adapter import Where
from etl_assets.destinations.tables.modes.history import VALID_TO
from etl_assets.destinations.tables.values import among, spellings
from etl_assets.destinations.tables.work import Work


def screened(work: Work, frames: Iterable[pl.DataFrame] | None) -> Iterable[pl.DataFrame] | None:
    """The same rows, once they are checked as those that take the place of the batch's own."""
    if frames is None or not work.unique:
        return frames
    spool = work.adapter.spool(frames)
    names = _names(work, spool.frame(0).schema)
    narrow = (frame[[*names, BATCH, *place_columns(frame)]] for frame in spool)
    check_repeats(work, work.adapter.spool(work.adapter.as_stored(narrow)), work.own_rows)
    return spool


def check_repeats(work: Work, entering: Spool, leaving: Where) -> None:
    """Tell `work.unique` of any repeats. Of the table, only the rows with an entering value are read."""
    if work.unique and entering.height:
        names = _names(work, entering.frame(0).schema)
        if found := [one for name in names for one in _repeats(work, name, entering, leaving)]:
            work.unique.found(found)


def index(work: Work) -> None:
    for name in _names(work, work.adapter.columns()):
        work.adapter.index([name])


def _names(work: Work, columns: Iterable[str]) -> list[str]:
    """As the table spells them. A user's function may have left one out."""
    wanted, there = list(work.unique.columns if work.unique else ()), list(columns)
    names = [spellings(wanted, there).get(name, name) for name in wanted]
    if absent := [name for name in names if name not in there]:
        raise Held(f'Table "{work.adapter.name}" does not get the column "{absent[0]}", which has "unique: table".')
    return names


def _repeats(work: Work, name: str, entering: Spool, leaving: Where) -> Iterator[Repeats]:
    current = VALID_TO if VALID_TO in work.mode.adds else None
    frames = (frame.filter(frame[current].is_null()) if current else frame for frame in entering)
    new = pl.concat(frame[[name, BATCH, *place_columns(frame)]] for frame in frames)
    new = new.filter(new[name].is_not_null())
    schema = pl.Schema({**({} if leaving.keys is None else leaving.keys.schema), **new.schema})
    where = Where(work.receipt.pipeline, keys=new[name].unique().to_frame(), null=current)
    before = pl.concat([schema.to_frame(), *work.adapter.read(where, schema)])
    goes = before[BATCH] == leaving.batch if leaving.keys is None else among(before, leaving.keys)
    after = _shared(pl.concat([new, before.filter(~goes)[new.columns]]), name)
    if after.height:
        own = new.filter(among(new, after[[name]]), pl.col(BATCH) == work.receipt.batch, pl.col(LINE).is_not_null())
        yield Repeats(
            work.adapter.label,
            name,
            after[name].n_unique(),
            sorted(set(after[BATCH].unique()) - {work.receipt.batch}, key=natural_key),
            place_in_words(places_in(own).row(0, named=True)) if own.height else "",
            is_new=not among(_tallied(after[name]), _tallied(_shared(before[new.columns], name)[name])).all(),
            mark=hashlib.sha256(after.drop(name).sort(pl.all()).write_csv().encode()).hexdigest()[:16],
        )


def _shared(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """Each value that several records have, with each of those. The rows that a step made of one record count once."""
    records = rows.filter(rows[name].is_duplicated()).unique()
    return records.filter(records[name].is_duplicated())


def _tallied(values: pl.Series) -> pl.DataFrame:
    """Each value with a running number, so that its third record differs from its second."""
    return values.to_frame("value").with_columns(number=pl.int_range(pl.len()).over("value"))
