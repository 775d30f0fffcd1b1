"""From a value, or a batch and line, back to the record as it arrived and on to what became of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import islice

import polars as pl

from etl_assets.columns.convert import column_for, convert
from etl_assets.core.dtypes import as_text
from etl_assets.core.errors import EtlError, PipelineError, SetupFault
from etl_assets.core.names import BATCH, LINE, PART, natural_key, unknown
from etl_assets.core.places import Places, places_in
from etl_assets.core.secrets import MASK
from etl_assets.engine.rejected_records import Place, cells_of, hidden_columns, in_words, place_list, problems_to_show
from etl_assets.engine.report.problem_words import ProblemWording
from etl_assets.engine.session import Session
from etl_assets.engine.stored import replay, stage_rows
from etl_assets.store.batch import Batch
from etl_assets.store.records import Amendment, Delivery

_SHAPED = ("validate", "transform", "enrich")
_SEARCHED = ("extract", "validate", "enrich")
Wanted = Callable[[pl.DataFrame], pl.Series]


@dataclass(frozen=True)
class Trace:
    batch: str
    line: int
    file: str
    hash: str
    arrived: datetime
    copy: str
    """The path of the delivery as it arrived."""
    record: str | None
    """None if the pipeline has a sensitive column."""
    fate: str
    problems: list[str]
    part: str | None = None
    """The sheet or member that `line` is in, if the pipeline has parts."""
    amended: dict[str, str | None] | None = None
    """The columns as amended, with sensitive ones masked. None unless it was changed and is not dropped."""
    amendments: list[Amendment] = field(default_factory=list)
    """Those that changed or dropped it."""
    place: str = ""
    """Its part and line in the file's own terms, such as a sheet's row."""
    cells: dict[str, str | None] = field(default_factory=dict)
    """Its texts under the sender's headers, with sensitive ones masked. Empty if it was amended or cannot be split."""
    explained: list[str] = field(default_factory=list)
    """Its `problems` as the sender's report tells them."""


def open_columns(session: Session) -> list[str]:
    """The columns that can be searched. To find a record by a sensitive value would give that value away."""
    plan = session.pipeline.plan
    return [name for name in plan.shapes["enrich"].origins if not any(plan.hides(at, name) for at in _SHAPED)]


def trace(session: Session, where: Mapping[str, str]) -> Iterator[Trace]:
    """The records that match every entry, as they were read, validated or loaded, in loaded and current deliveries."""
    shapes = session.pipeline.plan.shapes
    known = [*shapes["enrich"].origins, BATCH, *shapes["enrich"].place]
    for name in where:
        if name not in known and (name == PART or not shapes["enrich"].open_ended):
            raise PipelineError(unknown("column", name, known))
    values = {name: value for name, value in where.items() if name != BATCH}
    if not values or not values.get(LINE, "0").isdecimal():
        raise PipelineError(f"Give a column and its value, as in id=7, or {BATCH}=jan.csv {LINE}=14.")
    manifests = [session.store.read(where[BATCH])] if BATCH in where else session.store.summaries()
    for name in sorted((manifest.batch for manifest in manifests if manifest.deliveries), key=natural_key):
        batch = Batch.to_read(session.store, name)
        for delivery in batch.manifest.deliveries:
            if delivery is batch.manifest.live or delivery is batch.manifest.current:
                try:
                    yield from _traces(session, batch, delivery, values)
                except EtlError as error:  # An unreadable delivery has no records.
                    if isinstance(error, SetupFault):
                        raise


def _traces(session: Session, batch: Batch, delivery: Delivery, values: Mapping[str, str]) -> Iterator[Trace]:
    wanted = _on_line(values) if values.keys() - {PART} == {LINE} else _search(session, batch, delivery, values)
    file = session.kept_file(batch, delivery)
    if not wanted or (records := pl.concat(file.records(wanted))).is_empty():
        return
    edits = {edit.place: edit for edit in file.edits()} if file.edits else {}
    aside, extracted = _not_shown(session, batch, delivery, records), delivery.stages.get("extract")
    wording, masks = ProblemWording(session.pipeline, extracted), dict.fromkeys(hidden_columns(session), MASK)
    split = {one.place: one for one in islice(cells_of(session, file, records), records.height)}
    problems, explained = _problems(session, batch, delivery, records, wording)
    loaded = _loaded(batch, delivery, Places([records]))
    for at, (place, record) in enumerate(zip(place_list(records), records["record"], strict=True)):
        part, line = place
        fate = _fate(batch, delivery, place in problems, None if loaded is None else place in loaded)
        edit = edits.get(place)
        fate = "filtered" if edit and edit.drop else fate
        fate += "".join(f", {why[at]} in {label}" for label, why in aside.items() if why[at])
        if extracted and (part or "") not in (extracted.parts or [""]):
            fate = "unknown until the batch is run again"  # "sheet" or "members" has changed since.
        shown = None if session.pipeline.plan.sensitive else record
        source = delivery.file, delivery.sent_hash, delivery.arrived, str(batch.copy_of(delivery))
        amendments = [one for one in delivery.amendments if edit and one.number in edit.amendments]
        cells = split[place].cells | masks if place in split else {}
        as_sent = cells if cells and not edit and split[place].unsplit is None else {}
        yield Trace(
            batch.name,
            line,
            *source,
            shown,
            fate,
            problems.get(place, []),
            part,
            amended=cells if edit and cells else None,
            amendments=amendments,
            place=wording.place(in_words(place)),
            cells={wording.label(name): cell for name, cell in as_sent.items()},
            explained=explained.get(place, []),
        )


def _on_line(values: Mapping[str, str]) -> Wanted:
    """Select the record on a line. Without `_part`, that is the line of each part."""

    def wanted(frame: pl.DataFrame) -> pl.Series:
        here = places_in(frame)["line"] == int(values[LINE])
        return here & (frame[PART] == values[PART]) if PART in values else here

    return wanted


def _search(session: Session, batch: Batch, delivery: Delivery, values: Mapping[str, str]) -> Wanted | None:
    found: list[pl.DataFrame] = []
    if delivery.amendments:
        found += _matching(
            session, (chunk.rows for chunk in session.kept_file(batch, delivery).as_sent().chunks()), values
        )

    def search(rows: Callable[..., Iterator[pl.DataFrame]], stage: str) -> set[str]:
        """Search a stage, and the earlier ones on the way. Gives those that were searched to their end."""
        passed = set()

        def seen(stage: str, frame: pl.DataFrame) -> None:
            passed.add(stage)
            found.extend(_matching(session, [frame], values) if stage in _SEARCHED else ())

        for frame in rows(session, batch, delivery, stage, seen=seen):
            if not values.keys() <= frame.schema.keys():
                return set()
            seen(stage, frame)
        return passed

    searched = set[str]()
    with suppress(EtlError):  # A held or stale batch has no result that stands.
        searched = search(stage_rows, "enrich")
    if session.pipeline.plan.is_external("validate"):  # The records that an input rejected have typed values too.
        searched.discard("validate")
    for stage in ("validate", "extract"):
        searched |= set() if stage in searched else search(replay, stage)
    return places.has if (places := Places(found)) else None


def _matching(session: Session, frames: Iterable[pl.DataFrame], values: Mapping[str, str]) -> Iterator[pl.DataFrame]:
    for frame in frames:
        if not values.keys() <= frame.schema.keys():
            break
        yield places_in(frame.filter(_equals(session, frame[name], value) for name, value in values.items()))


def _equals(session: Session, values: pl.Series, wanted: str) -> pl.Expr:
    same = as_text(pl.lit(values), values.dtype).str.strip_chars().fill_null("") == wanted.strip()
    with suppress(PipelineError):
        typed = convert(pl.Series([wanted]), column_for(values.dtype), session.pipeline.validation.spelling).values
        return same | pl.lit(values == typed).fill_null(False)
    return same


def _problems(
    session: Session, batch: Batch, delivery: Delivery, records: pl.DataFrame, wording: ProblemWording
) -> tuple[dict[Place, list[str]], dict[Place, list[str]]]:
    """Each record's problems, in words for the engineer and for the sender."""
    found, explained, explain = dict[Place, list[str]](), dict[Place, list[str]](), cache(wording.problem)
    rows = problems_to_show(session, batch, delivery).filter(pl.col("line").is_in(records["line"].implode())).collect()
    kinds = rows["stage", "column", "rule", "message"].iter_rows()
    for place, (stage, column, rule, message) in zip(place_list(rows), kinds, strict=True):
        found.setdefault(place, []).append(f"{column}: {message}" if column else message)
        problem = explain(stage, column, rule)
        explained.setdefault(place, []).append(": ".join(filter(None, (problem.header, problem.what))))
    return found, explained


def _loaded(batch: Batch, delivery: Delivery, places: Places) -> set[Place] | None:
    """Those of `places` that were handed to load, if the pipeline could filter and they are still stored."""
    record = delivery.stages.get("load")
    if record is None or not record.stored or record.pruned:
        return None
    return {place for frame in batch.rows(delivery, record) for place in place_list(frame.filter(places.has(frame)))}


def _not_shown(session: Session, batch: Batch, delivery: Delivery, records: pl.DataFrame) -> dict[str, list[str]]:
    """For each destination, why it keeps each record aside."""
    if delivery is not batch.manifest.live:
        return {}
    pipeline, places = session.pipeline, places_in(records).rename({"line": LINE})
    return {
        target.label(pipeline.root, batch.name): target.not_shown(pipeline.name, batch.name, places, session.publisher)
        for target in session.destinations
    }


def _fate(batch: Batch, delivery: Delivery, has_problems: bool, handed: bool | None) -> str:
    published = delivery is batch.manifest.live and delivery.outcome.published
    if has_problems:
        return "partly loaded" if handed and published else "rejected"
    if handed is False:
        return "filtered"
    if delivery is not batch.manifest.live:
        return "held"
    by_steps = sum(record.counts.filtered for stage, record in delivery.stages.items() if stage != "extract")
    return "loaded or filtered" if handed is None and (by_steps or not published) else "loaded"
