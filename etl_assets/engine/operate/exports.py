"""Hands out a batch's rejects: as a list of problems for us or for the sender, and as a sheet that a person can fix."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import BinaryIO

import polars as pl

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import LINE, PART
from etl_assets.core.places import places_in
from etl_assets.engine import stored
from etl_assets.engine.operate.fixed_sheet import may_be_replaced, stamp_for
from etl_assets.engine.rejected_records import (
    cells_of,
    hidden_columns,
    may_show_sensitive,
    place_list,
    problems_to_show,
    rejects_of,
    sheet_columns,
)
from etl_assets.engine.report.problem_list import write_problem_list
from etl_assets.engine.report.problem_words import ProblemWording
from etl_assets.engine.selection import Selection
from etl_assets.engine.session import Session
from etl_assets.engine.sheet.form import PROBLEMS, header_for
from etl_assets.engine.sheet.writing import Row, check_size, write_sheet
from etl_assets.engine.stages import error_report, rejects
from etl_assets.store.batch import Batch
from etl_assets.store.home import replacing
from etl_assets.store.records import Delivery

_RAW_TEXT_SHOWN = 8_000


def offer_rejects(session: Session, word: str, to: Path | BinaryIO | None) -> pl.DataFrame:
    batch, delivery = _checked(session, word)
    problems = problems_to_show(session, batch, delivery).collect()
    if to is not None:
        _write(session, batch, delivery, problems.drop_nulls("line"), to)
    return problems


def open_report(session: Session, word: str) -> BinaryIO:
    batch, delivery = _checked(session, word)
    if may_show_sensitive(session, delivery):
        raise PipelineError(f"The report may show what has been made sensitive since. Run {batch.name} again first.")
    return (batch.folder_of(delivery) / error_report.HTML).open("rb")


def open_rejects(session: Session, word: str) -> BinaryIO:
    batch, delivery = _checked(session, word)
    if not may_show_sensitive(session, delivery):
        return (batch.folder_of(delivery) / error_report.REJECTS).open("rb")
    problems, file = problems_to_show(session, batch, delivery).collect(), io.BytesIO()
    rejects.write_header(problems.columns, file)
    rejects.write_rows(problems, file)
    file.seek(0)
    return file


def open_problem_list(session: Session, word: str) -> BinaryIO:
    batch, delivery = _checked(session, word)
    problems, extracted = rejects_of(batch, delivery), delivery.stages.get("extract")
    if may_show_sensitive(session, delivery):
        problems = problems_to_show(session, batch, delivery).with_columns(record=pl.lit(None, pl.String))
    file = tempfile.TemporaryFile()  # noqa: SIM115  The caller closes it.
    wording, parts = ProblemWording(session.pipeline, extracted), PART in problems.collect_schema()
    write_problem_list(file, problems.collect_batches(), wording, parts=parts)
    file.seek(0)
    return file


def _checked(session: Session, word: str) -> tuple[Batch, Delivery]:
    batch = Batch.to_read(session.store, Selection(session).received(word))
    delivery = delivery_to_amend(batch)
    if not delivery.outcome.at:
        raise PipelineError(f'The latest delivery of {batch.name} has not been checked yet. Use "etl run".')
    return batch, delivery


def delivery_to_amend(batch: Batch) -> Delivery:
    if (delivery := batch.manifest.current) is None:
        raise PipelineError(
            f"{batch.name} has no delivery to amend: it is undone, or was loaded with another state folder."
        )
    return delivery


def _write(session: Session, batch: Batch, delivery: Delivery, problems: pl.DataFrame, to: Path | BinaryIO) -> None:
    pipeline = session.pipeline
    if problems.is_empty():
        raise PipelineError(f"{batch.name} has no rejected records, so there is nothing to fix. See its report.")
    if isinstance(to, Path) and to.suffix.lower() != ".xlsx":
        raise PipelineError(f"The sheet is a workbook, so give it a name such as {to.stem}.xlsx.")
    if isinstance(to, Path) and pipeline.plan.is_read(str(to.resolve())):
        raise PipelineError(f"{to} would be read by the pipeline. Write the sheet to another folder.")
    if isinstance(to, Path) and not to.parent.is_dir():
        raise PipelineError(f"There is no folder {to.parent} to write the sheet in.")
    stored.check_copy(batch, delivery)
    if isinstance(to, Path) and to.exists() and to.stat().st_size and not may_be_replaced(session, batch, delivery, to):
        raise PipelineError(
            f"{to} exists, and may have fixes that were not handed in. Amend with it, delete it, or give another name."
        )
    header = header_for(pipeline, sheet_columns(session, session.kept_file(batch, delivery)))
    check_size(places_in(problems).n_unique(), header)
    about = {"Pipeline": pipeline.name, "Batch": batch.name, "File": delivery.file}
    about["Received"] = f"{delivery.arrived:%Y-%m-%d %H:%M} UTC"
    with replacing(to) if isinstance(to, Path) else nullcontext(to) as file:
        rows = _rows(session, batch, delivery, problems)
        write_sheet(file, header, rows, hidden_columns(session), about, stamp_for(session, batch, delivery))


def _rows(session: Session, batch: Batch, delivery: Delivery, problems: pl.DataFrame) -> Iterator[Row]:
    pipeline, by_place = session.pipeline, defaultdict(list)
    for at, place in enumerate(place_list(problems)):
        by_place[place].append(at)
    kinds, explain = (
        problems["stage", "column", "rule"],
        cache(ProblemWording(pipeline, delivery.stages.get("extract")).problem),
    )
    for (part, line), cells, unsplit, lost in cells_of(session, session.kept_file(batch, delivery), problems):
        own = [explain(*kinds.row(at)) for at in by_place[part, line]]
        said = list(dict.fromkeys(problem.on_the_sheet() for problem in own))
        faulty = {name for problem in own for name in problem.columns}
        # A step that reads kept columns, such as unpivot, names its own column and gives the cell's value.
        values = {problems["value"][at] for at in by_place[part, line]} - {None}
        faulty |= {name for name in cells.keys() - pipeline.validation.columns.keys() if cells[name] in values}
        if unsplit is not None:
            said += ["This record could not be split into columns. Type in all of its values, or drop it."]
            said += [f"It reads: {unsplit[:_RAW_TEXT_SHOWN]}" if unsplit else "Confidential values are not kept here."]
            faulty = set(lost)
        yield Row({**cells, LINE: str(line), PART: part, PROBLEMS: "\n".join(said)}, faulty)
