"""A delivery's problems by kind, each with its first few records. They are kept, so that showing them reads no file."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import msgspec
import polars as pl

from etl_assets.core.errors import EtlError
from etl_assets.core.names import PART
from etl_assets.core.places import place_in_words
from etl_assets.core.secrets import MASK
from etl_assets.engine.rejected_records import Place, Record, cells_of, hidden_columns, problems_to_show
from etl_assets.engine.report.problem_words import Problem, ProblemWording
from etl_assets.engine.report.refused import refused, refused_line
from etl_assets.engine.session import Session
from etl_assets.engine.stages.rejects import Group, Groups, example_places
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.store.batch import Batch
from etl_assets.store.home import replace_file
from etl_assets.store.records import Delivery

MANY = 100_000
"""Fewer problems than this are grouped in a moment, when somebody first looks."""
_LONGEST = 300


class Example(msgspec.Struct):
    place: str
    message: str
    cells: dict[str, str | None]
    """The text of each declared column, with sensitive ones masked. Empty if the record could not be split."""
    text: str | None
    """The record's text if it could not be split, or the value if the record cannot be read again."""


class Kind(msgspec.Struct):
    column: str | None
    rule: str
    count: int
    problem: Problem
    """As the sender's report tells it, with the declared columns that are at fault."""
    examples: list[Example]


class _Kept(msgspec.Struct):
    version: str
    kinds: list[Kind]


def problem_kinds(session: Session, batch: Batch, delivery: Delivery) -> list[Kind]:
    """The delivery's kinds of problem with their examples, most frequent first."""
    if not (delivery.outcome.problems or refused_line(batch, delivery)):
        return []
    with suppress(OSError, msgspec.DecodeError):
        kept = msgspec.json.decode(batch.examples(delivery).read_bytes(), type=_Kept)
        if kept.version == _version(session, delivery):
            return kept.kinds
    groups = Groups()
    for frame in problems_to_show(session, batch, delivery).collect_batches():
        groups.add(frame)
    return _keep(session, batch, delivery, groups.most_frequent())


def keep_if_many(session: Session, batch: Batch, delivery: Delivery, groups: Sequence[Group]) -> None:
    """Store the examples during a run, if there are many problems. With few, it is spared a second reading."""
    if not session.dry_run and sum(group.count for group in groups) >= MANY:
        _keep(session, batch, delivery, groups)


def _version(session: Session, delivery: Delivery) -> str:
    return fingerprint((str(delivery.outcome.at), session.versions.load))


def _keep(session: Session, batch: Batch, delivery: Delivery, groups: Sequence[Group]) -> list[Kind]:
    groups = [*groups, *refused(session, batch, delivery)]
    records, masks = _records(session, batch, delivery, groups), dict.fromkeys(hidden_columns(session), MASK)
    wording = ProblemWording(session.pipeline, delivery.stages.get("extract"))

    def example(problem: dict[str, str], record: Record | None) -> Example:
        cells = record.cells | masks if record and record.unsplit is None else {}
        text = record.unsplit if record else problem["value"]
        place = wording.place(place_in_words(problem)) if problem["line"] else ""
        return Example(place, problem["message"], {name: _short(cell) for name, cell in cells.items()}, _short(text))

    kinds = [
        Kind(
            group.column,
            group.rule,
            group.count,
            wording.problem(group.stage, group.column, group.rule),
            [example(one, records.get((one.get(PART), one["line"]))) for one in group.examples],
        )
        for group in groups
    ]
    with suppress(OSError), session.store.lock("examples", batch.name):
        replace_file(batch.examples(delivery), msgspec.json.encode(_Kept(_version(session, delivery), kinds)))
    return kinds


def _records(session: Session, batch: Batch, delivery: Delivery, groups: Sequence[Group]) -> dict[Place, Record]:
    """The examples' records. The file is read only as far as the last of them."""
    wanted = pl.DataFrame(example_places(groups)).unique()
    with suppress(EtlError, OSError):
        found = cells_of(session, session.kept_file(batch, delivery), wanted)
        return {record.place: record for record in islice(found, wanted.height)}
    return {}


def _short(text: str | None) -> str | None:
    return text if text is None or len(text) <= _LONGEST else text[:_LONGEST] + "…"
