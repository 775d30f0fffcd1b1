"""The load stage: the rows that every destination can take are shaped for each, staged, and counted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from etl_assets.core.counts import Counts
from etl_assets.core.errors import Failed, Held
from etl_assets.core.names import LINE, PART
from etl_assets.core.notices import CONFIRM, Notice
from etl_assets.core.places import Places
from etl_assets.core.spool import Spool
from etl_assets.destinations.contract import Payload, Receipt, Written
from etl_assets.destinations.publisher import Publisher
from etl_assets.pipeline.sections import Load, Section
from etl_assets.steps.base import Context, Frames, Step, Tally
from etl_assets.steps.loop import apply_steps

_KEY = "key"


class Loading:
    """Takes one batch into the entries of `load`. Its rows go through `screened`, and then into `stage`."""

    def __init__(self, loads: Sequence[Load], context: Context, blanks: Sequence[Payload] = ()) -> None:
        self._loads, self._context = loads, context
        self._blanks = [replace(blank, scope=context.scope) for blank in blanks or [Payload(())] * len(loads)]
        self._shaped: dict[int, Payload] = {}

    @property
    def is_direct(self) -> bool:
        """Whether the rows can be staged as they come: they are needed once, and go to the run's own folder."""
        return len(self._loads) == 1 and self._loads[0].takes_all and not self._loads[0].target.remote

    def screened(self, frames: Frames) -> Iterator[pl.DataFrame]:
        """The rows less those that lack a table's key, and less the records that fail in any preprocess."""
        frames = _with_keys(frames, _keys(self._loads), self._context)
        if not all(load.takes_all for load in self._loads):
            frames = Spool(self._context.scratch).fill(frames)
            while (found := self._preprocess(frames)).height:
                frames = self._without(found, frames)
        yield from frames

    def _preprocess(self, rows: Spool) -> Spool:
        """Shape the rows for each destination, up to the first that meets problems. Return those."""
        found, tally = Spool(self._context.scratch), Tally()
        context = replace(self._context, report=found.append, in_preprocess=True, tally=tally)

        def section_rows(section: Section, own: Frames) -> Spool:
            if section.input is None:
                return _through(section.preprocess, own, context)
            shaped = apply_steps(section.preprocess, [context.input(section.input)], replace(context, report=_hold))
            # An input's lines are not the batch's, so `lineage` must not show them.
            return Spool(context.scratch).fill(frame.drop(LINE, PART, strict=False) for frame in shaped)

        for at, load in enumerate(self._loads):
            if not load.takes_all and not found.height:
                shaped = _with_keys(apply_steps(load.preprocess, rows, context), _keys([load]), context, "preprocess")
                own = Spool(context.scratch).fill(shaped)
                sections = {name: section_rows(each, own) for name, each in (load.sections or {}).items()}
                self._shaped[at] = replace(
                    self._blanks[at], rows=own, sections=None if load.sections is None else sections
                )
        self._context.tally.notes, self._context.tally.incomplete = tally.notes, tally.incomplete
        return found

    def _without(self, found: Spool, rows: Spool) -> Spool:
        """Reject the records that failed in a preprocess. It then runs again, so that no total counts them."""
        places, context = Places(found), self._context
        left = Spool(context.scratch).fill(frame.filter(~places.has(frame)) for frame in rows)
        nowhere = next((frame.sort("line") for frame in found if frame["line"].has_nulls()), None)
        if nowhere is not None or left.height == rows.height:
            _hold(found.frame(0) if nowhere is None else nowhere)
        context.count(rejected=rows.height - left.height)
        report = context.report or _hold
        for frame in found:
            # Which column of a preprocess holds a sensitive value is not followed.
            report(frame.with_columns(value=pl.lit(None, pl.String)) if context.hide_values else frame)
        return left

    def stage(
        self,
        rows: Frames,
        receipt: Receipt,
        publisher: Publisher,
        summary: Callable[[], dict[str, Any]] = dict,
        at_end: Callable[[], Receipt] | None = None,
    ) -> list[Written]:
        """Stage every destination, for the caller to commit. Raises Failed if one's count of rows differs."""
        blanks = enumerate(self._blanks)
        payloads = (self._shaped.get(at, replace(blank, rows=rows, at_end=at_end)) for at, blank in blanks)
        return [
            _stage(
                load, replace(payload, summary=summary()) if load.sections is not None else payload, receipt, publisher
            )
            for load, payload in zip(self._loads, payloads, strict=True)
        ]


def summary_of(batch: str, total: Counts, inputs: object, *, complete: bool) -> dict[str, Any]:
    """What a JSON document says before its sections."""
    return {"ok": complete, "batch": batch, "counts": asdict(replace(total, loaded=total.remaining)), "inputs": inputs}


def as_loaded(frames: Frames, loads: Sequence[Load], problems: Spool) -> Iterator[pl.DataFrame]:
    """What `screened` gave, from the problems that it found then, and without running a preprocess again."""
    places = Places(frame.filter(frame["rule"] != _KEY) for frame in problems)
    keyed = _with_keys(frames, _keys(loads), Context(report=lambda _: None))
    return (frame.filter(~places.has(frame)) for frame in keyed)


def _keys(loads: Sequence[Load]) -> list[str]:
    return list(dict.fromkeys(name for load in loads for name in load.target.never_null))


def _with_keys(frames: Frames, names: Sequence[str], context: Context, rule: str = _KEY) -> Iterator[pl.DataFrame]:
    for frame in frames:
        for name in [name for name in names if name in frame.schema]:
            frame = context.reject(frame, frame[name].is_null(), rule, "the table needs a value here.", name)
        yield frame


def _through(steps: Sequence[Step], frames: Frames, context: Context) -> Spool:
    return Spool(context.scratch).fill(apply_steps(steps, frames, context))


def _hold(found: pl.DataFrame) -> None:
    first = found.row(0, named=True)
    where = f"A preprocess failed on a row that is no one record of the file ({first['column'] or 'row'}"
    notice = Notice("We could not work out a figure from several records together.", CONFIRM)
    raise Held(f"{where}, {first['message'].rstrip('.')}).", brief=f"{where}, {first['rule']}).", for_sender=notice)


def _stage(load: Load, payload: Payload, receipt: Receipt, publisher: Publisher) -> Written:
    handed, again = 0, payload

    def counted(frames: Frames) -> Iterator[pl.DataFrame]:
        nonlocal handed
        for frame in frames:
            handed += frame.height
            yield frame

    if payload.sections is None:
        payload = replace(payload, rows=counted(payload.rows))
    else:
        payload = replace(payload, sections={name: counted(frames) for name, frames in payload.sections.items()})
    if publisher.dry_run and load.target.keeps_list:
        from etl_assets.engine.dry_tables import stage_in_dry_run  # A run to files loads no table code.

        written = stage_in_dry_run(load.target, receipt, payload, again, publisher)
    else:
        written = load.target.stage(receipt, payload, publisher)
    if written.rows != handed:
        raise Failed(
            f"{written.destination} counted {written.rows:,} rows, but was handed {handed:,}. Nothing changed."
        )
    return written
