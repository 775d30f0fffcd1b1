"""Adds advice for the engineer to the problems of a file.

The file is read again for it, so the advice does not depend on chunks. That happens only if a change of the pipeline
would read some rejected value, and stops once every such change is ruled out.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat

import polars as pl

from etl_assets.columns.advice import Reading, Trials, has_a_digit, reads
from etl_assets.columns.column import MOMENTS, NUMBERS
from etl_assets.columns.cure import Cure
from etl_assets.core.errors import EtlError
from etl_assets.formats.contract import Chunk, Layout

Read = Callable[[Layout], Iterable[Chunk]]
_SAMPLED = 1_000
_OF_TYPE = (pl.col("rule") == "type") & (pl.col("stage").fill_null("validate") == "validate")


def cures_for(problems: Iterable[pl.DataFrame], layout: Layout, read: Read) -> dict[str, Cure]:
    """For each column with rejected values, a change to the pipeline that would read them.

    A file that cannot be read again gets none.
    """
    with suppress(EtlError, OSError):
        trials = list(_proposed(problems, layout, read))
        _try_out(trials, layout, read)
        return {one.name: cure for one in trials if (cure := one.best())}
    return {}


def advised(problems: pl.DataFrame, cures: Mapping[str, Cure]) -> pl.DataFrame:
    """The problems, with each cure in the messages that it applies to.

    A sensitive value is not among the problems, so it gets the advice for its column.
    """
    for name, cure in cures.items():
        value = pl.when(_OF_TYPE, pl.col("column") == name).then("value")
        is_cured = pl.lit(reads(cure, problems.select(value).to_series())) | pl.col("value").is_null()
        message = pl.when(_OF_TYPE, pl.col("column") == name, is_cured).then(pl.lit(f"type: {cure.message}"))
        problems = problems.with_columns(message=message.otherwise("message"))
    return problems


def _proposed(problems: Iterable[pl.DataFrame], layout: Layout, read: Read) -> Iterator[Trials]:
    samples = {
        name: pl.Series(dtype=pl.String) for name, one in layout.columns.items() if one.type in NUMBERS + MOMENTS
    }
    counts = dict.fromkeys(samples, 0)
    for frame in problems:
        by_column = frame.filter(_OF_TYPE)["column", "value"].partition_by("column", as_dict=True)
        for (name,), found in by_column.items():
            if name in samples:
                counts[name] += found.height
                samples[name] = _with_more(
                    samples[name], found["value"].filter(has_a_digit(found["value"]).fill_null(True))
                )
    for name, texts in samples.items():
        if texts.is_empty():
            continue
        trials = Trials(name, counts[name])
        if texts.has_nulls():
            texts = _from_the_file(name, len(texts), layout, read)
        trials.propose(texts, layout.columns[name], layout.spelling)
        yield trials


def _with_more(sample: pl.Series, texts: pl.Series) -> pl.Series:
    return pl.concat([sample, texts.head(_SAMPLED - len(sample))])


def _from_the_file(name: str, most: int, layout: Layout, read: Read) -> pl.Series:
    """The first rejected texts of a sensitive column."""
    sample = pl.Series(dtype=pl.String)
    for chunk in read(layout):
        rejected = Reading((chunk.rows, chunk.known), layout.columns, layout.spelling).rejected(name)
        if len(sample := _with_more(sample, chunk.rows[name].gather(rejected))) >= most:
            break
    return sample


def _try_out(trials: list[Trials], layout: Layout, read: Read) -> None:
    if not any(one.decimal_marks for one in trials):
        return
    other = layout.spelling.with_other_mark
    with_other = chain(_until_refused(read, replace(layout, spelling=other)), repeat(None))
    for chunk in read(layout):
        by_mark = {layout.decimal_mark: (chunk.rows, chunk.known)}
        twin = next(with_other) if any(other.decimal_mark in one.decimal_marks for one in trials) else None
        if twin and twin.rows.height == chunk.rows.height:
            by_mark[other.decimal_mark] = twin.rows, twin.known
        now = Reading(by_mark[layout.decimal_mark], layout.columns, layout.spelling)
        for one in trials:
            one.add(now, by_mark)
        if not (trials := [one for one in trials if one.decimal_marks]):
            return


def _until_refused(read: Read, layout: Layout) -> Iterator[Chunk]:
    with suppress(EtlError):
        yield from read(layout)
