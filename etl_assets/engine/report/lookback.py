"""Looks up in the kept file what the report's examples need and the stored problems do not have."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from etl_assets.core.errors import EtlError
from etl_assets.core.names import LINE
from etl_assets.core.places import Places, place_columns, place_in_words, places_in
from etl_assets.engine import stored
from etl_assets.engine.session import Session
from etl_assets.engine.stages.extract import KeptFile
from etl_assets.engine.stages.rejects import Group, example_places
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.store.batch import Batch
from etl_assets.store.records import Delivery


@dataclass
class Lookback:
    """What was looked up, by the place of each rejected record in words."""

    cells: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Its texts, where the problem has no record because some column is sensitive."""
    earlier: dict[tuple[str, str | None], str] = field(default_factory=dict)
    """With the problem's column too: the place of the record that it repeats."""


def look_back(session: Session, batch: Batch, delivery: Delivery, groups: Sequence[Group]) -> Lookback:
    """Look up the examples' cells and the records that they repeat. The file is read only as far as is needed."""
    pipeline, found = session.pipeline, Lookback()
    repeats = [group for group in groups if (group.stage, group.rule) == ("validate", "unique")]
    unshown = [
        group for group in groups if pipeline.plan.sensitive and group.stage != "extract" and lacks_values(group)
    ]

    def valid_rows() -> Iterator[pl.DataFrame]:
        return stored.replay(session, batch, delivery, "validate", delivery.stages)

    with suppress(EtlError, OSError):
        if rows := _rows_of([*repeats, *unshown], session.kept_file(batch, delivery), pipeline):
            texts, typed = rows
            found.cells = dict(zip(_in_words(texts), texts.iter_rows(named=True), strict=True))
            found.earlier = _repeated(repeats, typed, pipeline, valid_rows)
    return found


def lacks_values(group: Group) -> bool:
    """Whether its problems are about more than one cell of the file."""
    return group.column is None or group.stage != "validate"


def _in_words(rows: pl.DataFrame) -> list[str]:
    return [place_in_words(place) for place in places_in(rows).iter_rows(named=True)]


def _places(groups: Iterable[Group]) -> Places:
    return Places(pl.DataFrame([place]) for place in example_places(groups))


def _rows_of(groups: Sequence[Group], file: KeptFile, pipeline: Pipeline) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """The examples' records as texts and as values."""
    places, texts, typed = _places(groups), [], []
    for chunk in file.chunks() if len(places) else ():
        rows = chunk.rows.filter(places.has(chunk.rows))[[*place_columns(chunk.rows), *pipeline.validation.columns]]
        if rows.height:
            texts.append(rows)
            typed.append(pipeline.plan.checks.apply(rows, chunk.known)[0])
        if sum(map(len, texts)) == len(places):
            break
    return (pl.concat(texts), pl.concat(typed)) if texts else None


def _repeated(
    groups: Sequence[Group], typed: pl.DataFrame, pipeline: Pipeline, valid_rows: Callable[[], Iterable[pl.DataFrame]]
) -> dict[tuple[str, str | None], str]:
    """For each example of a repeat, the place of the first valid record that has the same value."""
    found: dict[tuple[str, str | None], str] = {}
    waiting = {group.column: typed.filter(_places([group]).has(typed)) for group in groups}
    together = [list(names) for names in pipeline.validation.unique if len(names) > 1]
    for rows in valid_rows() if waiting else ():
        for column, repeats in waiting.items():
            for names in [[column]] if column else together:
                own = repeats.select(*names, pl.Series("\0repeat", _in_words(repeats), pl.String))
                both = rows[list(dict.fromkeys([*place_columns(rows), *names]))].join(own, on=names).sort(LINE)
                for repeat, first in zip(both["\0repeat"], _in_words(both), strict=True):
                    found.setdefault((repeat, column), first)
        if len(found) == sum(map(len, waiting.values())):
            break
    return found
