"""A delivery's problems, and the records that they are about."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from etl_assets.core.names import LINE, PART, PLACE
from etl_assets.core.places import Places, place_in_words, places_in
from etl_assets.core.problems import no_problems
from etl_assets.engine.session import Session
from etl_assets.engine.sheet.form import DROP, PROBLEMS
from etl_assets.engine.stages import error_report
from etl_assets.engine.stages.amended import to_retype, with_faults_as_rows
from etl_assets.engine.stages.extract import KeptFile
from etl_assets.engine.stages.rejects import as_cell
from etl_assets.formats.contract import Chunk
from etl_assets.store.batch import Batch
from etl_assets.store.records import Delivery, DeliverySummary

Place = tuple[str | None, int]
"""A record's part, if the pipeline has parts, and its line."""


class Record(NamedTuple):
    place: Place
    cells: dict[str, str | None]
    """The text of each column that can be amended. That of a sensitive one is None."""
    unsplit: str | None
    """If it could not be split into fields, its text, which is empty if a column is sensitive."""
    lost: Sequence[str]
    """If so, the columns that it has no value in."""


def place_list(frame: pl.DataFrame) -> list[Place]:
    """The part and line of each row."""
    return [(place.get(PART), place["line"]) for place in places_in(frame).iter_rows(named=True)]


def in_words(place: Place) -> str:
    return place_in_words({PART: place[0], "line": place[1]})


def hidden_columns(session: Session) -> list[str]:
    return [name for name in session.pipeline.validation.columns if session.pipeline.plan.hides("validate", name)]


def sheet_columns(session: Session, file: KeptFile) -> list[str]:
    """The columns that can be amended, in any part of the file."""
    kept = (name for chunk in file.chunks() for name in _amendable(session, chunk)) if file.layout.keep_others else ()
    return list(dict.fromkeys([*session.pipeline.validation.columns, *kept]))


def _amendable(session: Session, chunk: Chunk) -> list[str]:
    """The declared columns, and the kept ones that are text. Where values are sensitive, even a header may be."""
    pipeline, ours = session.pipeline, (*PLACE, PROBLEMS, DROP)
    texts = [name for name, dtype in chunk.rows.schema.items() if dtype == pl.String and name not in ours]
    return list(pipeline.validation.columns) if pipeline.plan.sensitive else [*pipeline.validation.columns, *texts]


def rejects_of(batch: Batch, delivery: Delivery) -> pl.LazyFrame:
    """The delivery's problems, from its rejects CSV, which outlasts pruning. Escaped names are restored."""
    parts = [part for record in delivery.stages.values() for part in record.parts]
    if not (path := batch.folder_of(delivery) / error_report.REJECTS).exists():
        return no_problems(parts=bool(parts)).lazy()
    rejects = pl.scan_csv(path, infer_schema=False, glob=False).cast({"line": pl.Int64})
    columns = list({name for record in delivery.stages.values() for name in record.schema})
    for key, names in ((PART, parts), ("column", columns)):
        if names and key in rejects.collect_schema():
            own = pl.Series(names).unique()
            rejects = rejects.with_columns(pl.col(key).replace(as_cell(own), own))
    return rejects


def may_show_sensitive(session: Session, delivery: DeliverySummary) -> bool:
    """Whether what its run wrote may hold values that are sensitive now, and were not then."""
    return bool(session.pipeline.plan.sensitive) and session.is_stale(delivery)


def problems_to_show(session: Session, batch: Batch, delivery: Delivery) -> pl.LazyFrame:
    """The delivery's problems, without values that have been made sensitive since it ran."""
    problems = rejects_of(batch, delivery).drop("record")
    if may_show_sensitive(session, delivery):
        is_ours = pl.col("stage").is_in(["extract", "validate"])  # Only a step's own words could quote a value.
        return problems.with_columns(
            value=pl.lit(None, pl.String), message=pl.when(is_ours).then("message").otherwise("rule")
        )
    return problems


def cells_of(session: Session, file: KeptFile, wanted: pl.DataFrame) -> Iterator[Record]:
    """The records at the places of `wanted`, in the file's order."""
    pipeline, places, blanks = session.pipeline, Places([wanted]), dict.fromkeys(hidden_columns(session))
    for chunk in file.chunks():
        faults = chunk.faults.filter(places.has(chunk.faults))
        texts = {line: "" if pipeline.plan.sensitive else text or "" for line, text in faults["line", "record"].rows()}
        rows = with_faults_as_rows(chunk, faults["line"]).rows
        names, lost = _amendable(session, chunk), to_retype(chunk, file.layout)
        for row in rows.filter(places.has(rows)).iter_rows(named=True):
            cells = {name: row[name] for name in names} | blanks
            yield Record((row.get(PART), row[LINE]), cells, texts.get(row[LINE]), lost if row[LINE] in texts else ())
