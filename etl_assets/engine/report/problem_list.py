"""Every problem of a file as a CSV for its sender: the report's problems, and not just the first few of each kind."""

from collections.abc import Iterable
from functools import cache
from typing import BinaryIO

import polars as pl

from etl_assets.core.names import PART
from etl_assets.core.notices import quoted
from etl_assets.engine.report.problem_words import HIDDEN, WHOLE_RECORD, ProblemWording, as_sent
from etl_assets.engine.stages.rejects import KIND, as_cell, write_header


def write_problem_list(file: BinaryIO, frames: Iterable[pl.DataFrame], wording: ProblemWording, *, parts: bool) -> None:
    said = ("Column", "Problem", "Example of a good value")
    names = [*["Sheet or file"] * parts, wording.numbering.capitalize(), said[0], "In your file", *said[1:]]
    write_header(names, file)

    @cache
    def in_words(stage: str, column: str | None, rule: str) -> tuple[str | None, ...]:
        problem = wording.problem(stage, column, rule)
        header = problem.header or WHOLE_RECORD
        if as_cell(pl.Series([header]))[0] != header:  # As @id would be, to keep it from being taken for a formula.
            header = quoted(header)
        return stage, column, rule, header, problem.what, problem.example

    for problems in frames:
        frame = problems.with_columns(line=pl.col("line") - wording.offset)
        kinds = [in_words(*kind) for kind in frame[KIND].unique().rows()]
        words = pl.DataFrame(kinds, dict.fromkeys((*KIND, *said), pl.String), orient="row")
        rows = frame.join(words, on=KIND, how="left", nulls_equal=True, maintain_order="left")
        rows = rows.select(*[PART] * parts, "line", said[0], as_sent().fill_null(HIDDEN), *said[1:])
        texts = rows.select(pl.selectors.string())
        rows.with_columns(map(as_cell, texts)).write_csv(file, include_header=False)
