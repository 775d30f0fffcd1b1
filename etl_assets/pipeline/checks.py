"""Refuses the sources, inputs, totals and output files of a pipeline that could not work, before any data is read."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.columns.column import Column, Spelling
from etl_assets.core.errors import PipelineError, as_pipeline_error
from etl_assets.destinations.files.base import File
from etl_assets.formats.carried import check_sources
from etl_assets.formats.common_keys import CommonKeys
from etl_assets.formats.positions import check_positions
from etl_assets.pipeline.beyond_the_row import referenced, refuse_elsewhere
from etl_assets.pipeline.sections import Extract, Input, Load, Validate
from etl_assets.pipeline.sensitive import sensitive_columns
from etl_assets.sources.origin import Origin
from etl_assets.sources.pattern import Pattern
from etl_assets.steps.base import Context
from etl_assets.steps.shape import Shape

if TYPE_CHECKING:
    from etl_assets.columns.totals import Total

_SUMMARY_KEYS = ("ok", "batch", "counts", "inputs")


def dtypes_of(columns: Mapping[str, Column]) -> dict[str, pl.DataType]:
    return {name: column.dtype for name, column in columns.items()}


def check_origin(section: str, origin: Origin, place: str, columns: Mapping[str, Column], spelling: Spelling) -> None:
    """Check the glob and the control rows of `extract` or an input, and the `at` and `from` of its `columns`."""
    if origin.location.listable:
        with as_pipeline_error(f"{section}.source"):
            Pattern(origin.file_names)
    fixed = origin.format == "fixed"
    with as_pipeline_error(place):
        check_positions(columns, fixed=fixed)
        check_sources(columns, origin)
    for name, row in origin.control.items():
        with as_pipeline_error(f"{section}.control.{name}.columns"):
            check_positions({key: column for key, column in row.columns.items() if column.at}, fixed=fixed)
            Checks(row.columns, spelling)


def check_input(name: str, source: Input, validation: Validate) -> None:
    """Check an input's columns and steps, and that it has the columns that `references` names."""
    section = f"inputs.{name}"
    if any(list(step.inputs) for step in source.preprocess):
        raise PipelineError(f"{section}: the preprocess of an input cannot use an input.")
    with as_pipeline_error(section):
        Checks(source.columns, source.spelling)
    check_origin(section, source, f"{section}.columns", source.columns, source.spelling)
    shape = Shape.of(dtypes_of(source.columns), open_ended=not source.columns, parts=source.has_parts)
    shape = shape.through(source.preprocess, f"{section}.preprocess", Context(spelling=source.spelling), ())
    refuse_elsewhere(section, source)
    for key, column in validation.references.items():
        if column.referenced[0] == name and not shape.open_ended:
            referenced(key, column, shape.dtypes)


def check_totals(validation: Validate, reading: CommonKeys, sensitive: Collection[str] = ()) -> list["Total"]:
    """Compile each of `totals`, and try it on no rows."""
    if not validation.totals:
        return []
    # Only a pipeline with expressions loads sqlglot.
    from etl_assets.columns.totalling import Totalling
    from etl_assets.columns.totals import Names, Total

    control = {name: dtypes_of(row.columns) for name, row in reading.control.items()}
    repeating = [name for name, row in reading.control.items() if row.repeats]
    sensitive = {*sensitive, *sensitive_columns(validation.columns, reading)}
    names, totals = Names(dtypes_of(validation.columns), control, repeating, sensitive), []
    for name, text in validation.totals.items():
        with as_pipeline_error(f"validate.totals.{name}"):
            totals.append(Total(name, text, names))
            Totalling(totals[-1:], Context(spelling=validation.spelling).scope).try_out()
    return totals


def check_files(
    loads: Sequence[Load],
    extract: Extract,
    root: Path,
    *,
    hides: Callable[[str, str], bool],
    is_read: Callable[[str], bool],
) -> None:
    """Refuse an output file that would be overwritten or read again, or whose path would show a sensitive value.

    `hides` and `is_read` are those of the `Plan`.
    """
    pattern = extract.location.pattern(root)
    sample = pattern.example if pattern else "a"
    one_batch = pattern and pattern.single and not extract.by_arrival
    written: set[str] = set()
    for number, load in enumerate(loads, 1):
        with as_pipeline_error(f"load[{number}]"):
            if load.sections is not None and (load.target.kind != "json" or load.sections.keys() & _SUMMARY_KEYS):
                raise ValueError(f'"sections" are for a .json file, and none can be named {", ".join(_SUMMARY_KEYS)}.')
            if not isinstance(load.target, File):
                continue
            for name in load.target.named_columns:
                if hides(f"load[{number}]", name):
                    raise ValueError(f'"{name}" may hold a sensitive value, and a path is shown everywhere.')
            if is_read(path := load.target.label(root, sample)):
                raise ValueError("the destination is also a source, so it would be read again. Choose another folder.")
            same = path == load.target.label(root, f"other{sample}") and not load.target.named_columns
            if same and not one_batch:
                raise ValueError("every batch would overwrite this one file. Put {stem} or {batch} in its path.")
            # Two paths that differ only in their columns could not tell each other's files apart.
            form = re.sub(r"\{[^{}]*\}", "{}", path)
            if form in written:
                raise ValueError("an earlier destination writes the same file, or may. Choose another folder.")
            written.add(form)
