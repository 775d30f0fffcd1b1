"""Tries a declaration on no rows, to learn its columns and to refuse what cannot work."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.expression import columns_of, holds
from etl_assets.core.errors import PipelineError, as_pipeline_error
from etl_assets.core.names import PLACE, unknown
from etl_assets.destinations.contract import Payload, Repeats, UniqueColumns
from etl_assets.destinations.files.base import File
from etl_assets.formats.carried import check_sources
from etl_assets.formats.contract import CommonKeys, Layout
from etl_assets.formats.positions import check_positions
from etl_assets.pipeline.beyond_the_row import referenced, refuse_elsewhere, unique_in_tables
from etl_assets.pipeline.sections import Extract, Input, Load, Validate
from etl_assets.pipeline.sensitive import sensitive_columns
from etl_assets.sources.origin import Origin
from etl_assets.sources.pattern import Pattern
from etl_assets.steps.base import Context, Step, layout_for
from etl_assets.steps.columns import Rename, Timestamp
from etl_assets.steps.shape import Shape

if TYPE_CHECKING:
    from etl_assets.columns.totals import Total

_SUMMARY_KEYS = ("ok", "batch", "counts", "inputs")
_USING_INPUTS = ("validate", "transform", "enrich", "load")


def check_validation(validation: Validate, *, parts: bool) -> tuple[Checks, Shape]:
    with as_pipeline_error("validate.columns"):
        checks = Checks(validation.columns, validation.spelling)
    dtypes = _dtypes(validation.columns)
    shape = Shape.of(dtypes, open_ended=validation.other_columns == "keep", parts=parts)

    def check_known(columns: Iterable[str]) -> None:
        for column in columns:
            if column not in shape.dtypes:
                raise PipelineError(unknown("column", column, dtypes))

    for key, conditions in {"rules": validation.rules, "warnings": validation.warnings}.items():
        for name, condition in conditions.items():
            with as_pipeline_error(f"validate.{key}.{name}"):
                check_known(columns_of(condition))
                holds(condition, pl.Schema(shape.dtypes).to_frame(), Context(spelling=validation.spelling).scope)
    with as_pipeline_error("validate.unique"):
        check_known(name for names in validation.unique for name in names)
    return checks, shape


def check_totals(validation: Validate, reading: CommonKeys, sensitive: Collection[str] = ()) -> list["Total"]:
    if not validation.totals:
        return []
    # Only a pipeline with expressions loads sqlglot.
    from etl_assets.columns.totalling import Totalling
    from etl_assets.columns.totals import Names, Total

    control = {name: _dtypes(row.columns) for name, row in reading.control.items()}
    repeating = [name for name, row in reading.control.items() if row.repeats]
    sensitive = {*sensitive, *sensitive_columns(validation.columns, reading)}
    names, totals = Names(_dtypes(validation.columns), control, repeating, sensitive), []
    for name, text in validation.totals.items():
        with as_pipeline_error(f"validate.totals.{name}"):
            totals.append(Total(name, text, names))
            Totalling(totals[-1:], Context(spelling=validation.spelling).scope).try_out()
    return totals


def _dtypes(columns: Mapping[str, Column]) -> dict[str, pl.DataType]:
    return {name: column.dtype for name, column in columns.items()}


def _check_places(section: str, reading: Origin, place: str, columns: Mapping[str, Column], spelling: Spelling) -> None:
    """Each column's `at` and `from`, and the columns of the control rows."""
    if reading.location.listable:
        with as_pipeline_error(f"{section}.source"):
            Pattern(reading.file_names)
    fixed = reading.format == "fixed"
    with as_pipeline_error(place):
        check_positions(columns, fixed=fixed)
        check_sources(columns, reading)
    for name, row in reading.control.items():
        with as_pipeline_error(f"{section}.control.{name}.columns"):
            check_positions({key: column for key, column in row.columns.items() if column.at}, fixed=fixed)
            Checks(row.columns, spelling)


@dataclass
class Plan:
    validation: Validate
    extract: Extract
    transform: Sequence[Step]
    enrich: Sequence[Step]
    load: Sequence[Load]
    inputs: Mapping[str, Input]
    root: Path

    def __post_init__(self) -> None:
        self.checks, self._validated = check_validation(self.validation, parts=self.extract.has_parts)
        _check_places("extract", self.extract, "validate.columns", self.validation.columns, self.validation.spelling)
        self._check_references()
        self.shapes = self.follow(None)
        self._check_files()
        self.totals = check_totals(self.validation, self.extract, self.sensitive)
        loaded = [self.shapes[f"load[{number}]"] for number, _ in enumerate(self.load, 1)]
        self.unique_in_tables = unique_in_tables(
            self.validation.columns, (*self.transform, *self.enrich), self.load, loaded
        )

    def steps(self, stage: str) -> list[Step]:
        if stage == "load":
            sections = [section for load in self.load for section in (load.sections or {}).values()]
            lists = [load.preprocess for load in self.load] + [section.preprocess for section in sections]
            return [step for steps in lists for step in steps]
        return list({"transform": self.transform, "enrich": self.enrich}.get(stage, ()))

    @property
    def layout(self) -> Layout:
        return layout_for((*self.transform, *self.enrich, *self.steps("load")), self.validation.layout)

    def inputs_of(self, stage: str) -> list[str]:
        if stage == "validate":
            return list(dict.fromkeys(column.referenced[0] for column in self.validation.references.values()))
        sections = [section for load in self.load if stage == "load" for section in (load.sections or {}).values()]
        named = [name for step in self.steps(stage) for name in step.inputs]
        return list(dict.fromkeys(named + [section.input for section in sections if section.input]))

    @property
    def used_inputs(self) -> list[str]:
        return list(dict.fromkeys(name for stage in _USING_INPUTS for name in self.inputs_of(stage)))

    def is_external(self, stage: str) -> bool:
        """Whether the stage runs a user's code or makes a remote call."""
        inputs = map(self.is_external_input, self.inputs_of(stage))
        return any(step.external for step in self.steps(stage)) or any(inputs)

    def is_external_input(self, name: str) -> bool:
        return self.inputs[name].location.remote or any(step.external for step in self.inputs[name].preprocess)

    @cached_property
    def sensitive(self) -> frozenset[str]:
        """The names that are declared sensitive, in any section."""
        steps = (*self.transform, *self.enrich, *self.steps("load"))
        private = {name for name, source in self.inputs.items() if sensitive_columns(source.columns, source)}
        in_steps = [name for step in steps for name in step.sensitive]
        from_inputs = [name for step in steps if private.intersection(step.inputs) for name in step.creates]
        names = sensitive_columns(self.validation.columns, self.extract)
        made_of = self.shapes["enrich"].sources(in_steps) if in_steps else ()
        return frozenset(names.union(from_inputs, in_steps, made_of))

    def shape(self, stage: str) -> Shape:
        return self.shapes.get(stage, self.shapes["validate" if stage == "extract" else "enrich"])

    def schema(self, stage: str) -> pl.Schema:
        """The columns that leave a stage, as far as the declaration tells."""
        schema = self.shape(stage).schema
        return pl.Schema(dict.fromkeys(schema, pl.String())) if stage == "extract" else schema

    def hides(self, stage: str, column: str) -> bool:
        """Whether a column of that stage may hold a sensitive value, under whatever name."""
        shape = self.shape(stage)
        if column not in shape.origins:
            return bool(self.sensitive) and column not in PLACE
        return not self.sensitive.isdisjoint(shape.sources([column]) | {column})

    def descriptions(self, steps: Iterable[Step]) -> dict[str, str]:
        """Of the columns that `steps` leave. A declared one keeps its description through a rename."""
        found = {name: column.description for name, column in self.validation.columns.items()}
        for step in steps:
            renamed = step.names if isinstance(step, Rename) else {}
            found |= dict.fromkeys(step.creates, "") | {new: found.get(old, "") for old, new in renamed.items()}
        return found

    def blank_payloads(self, on_repeats: Callable[[Sequence[Repeats]], None] = lambda _: None) -> list[Payload]:
        """What the declaration tells each destination about its columns."""
        payloads = []
        for number, load in enumerate(self.load, 1):
            steps, origins = (*self.transform, *self.enrich, *load.preprocess), self.shapes[f"load[{number}]"].origins
            stamps = {step.into for step in steps if isinstance(step, Timestamp)}
            from_file = {name for name, made_of in origins.items() if made_of & self.validation.columns.keys()}
            stamps |= {name for name, made_of in origins.items() if made_of & stamps} - from_file
            described = {name: text for name, text in self.descriptions(steps).items() if text}
            unique = UniqueColumns(names, on_repeats) if (names := self.unique_in_tables[number - 1]) else None
            payloads.append(Payload((), stamps=stamps, descriptions=described, unique=unique))
        return payloads

    def follow(self, read_input: Callable[[str], pl.DataFrame] | None) -> dict[str, Shape]:
        """The columns that leave each stage, and as `load[1]` and so on those that reach each destination.

        With `read_input`, the steps that use local inputs are tried too.
        """
        context = Context(spelling=self.validation.spelling)
        context = replace(context, input=read_input) if read_input else context
        readable = {name for name in self.inputs if read_input and not self.is_external_input(name)}
        shapes = {"validate": self._validated}
        shapes["transform"] = shapes["validate"].through(self.transform, "transform", context, readable)
        shapes["enrich"] = shapes["transform"].through(self.enrich, "enrich", context, readable)
        for number, load in enumerate(self.load, 1):
            shape = shapes["enrich"].through(load.preprocess, f"load[{number}].preprocess", context, readable)
            shapes[f"load[{number}]"] = shape
            for name, section in (load.sections or {}).items():
                if not section.input:
                    shape.through(section.preprocess, f"load[{number}].sections.{name}", context, readable)
            needed = dict.fromkeys((load.target.named_columns or ["unknown"]) if shape.open_ended else (), pl.Null())
            with as_pipeline_error(f"load[{number}]"):
                load.target.check(pl.Schema(needed | shape.schema), from_url=not self.extract.location.listable)
        return shapes

    def _check_references(self) -> None:
        for stage in ("transform", "enrich"):
            for step in self.steps(stage):
                if step.only_in_preprocess:
                    raise PipelineError(
                        f'{stage}: "{step.name}" can only be in the preprocess of a destination or input.'
                    )
        refuse_elsewhere("extract", self.extract)
        for stage in _USING_INPUTS:
            refuse_elsewhere(stage, self.steps(stage))
            for name in self.inputs_of(stage):
                if name not in self.inputs:
                    raise PipelineError(f"{stage}: {unknown('input', name, self.inputs)}")
        for name, source in self.inputs.items():
            if any(list(step.inputs) for step in source.preprocess):
                raise PipelineError(f"inputs.{name}: the preprocess of an input cannot use an input.")
            with as_pipeline_error(f"inputs.{name}"):
                Checks(source.columns, source.spelling)
            _check_places(f"inputs.{name}", source, f"inputs.{name}.columns", source.columns, source.spelling)
            shape = Shape.of(_dtypes(source.columns), open_ended=not source.columns, parts=source.has_parts)
            shape = shape.through(source.preprocess, f"inputs.{name}.preprocess", Context(spelling=source.spelling), ())
            refuse_elsewhere(f"inputs.{name}", source)
            for key, column in self.validation.references.items():
                if column.referenced[0] == name and not shape.open_ended:
                    referenced(key, column, shape.dtypes)

    def is_read(self, file: str) -> bool:
        """Whether the source or an input would take the file at this full path or URL."""
        return any(each.location.takes(file, self.root) for each in (self.extract, *self.inputs.values()))

    def _check_files(self) -> None:
        pattern = self.extract.location.pattern(self.root)
        sample = pattern.example if pattern else "a"
        written: set[str] = set()
        for number, load in enumerate(self.load, 1):
            with as_pipeline_error(f"load[{number}]"):
                if load.sections is not None and (load.target.kind != "json" or load.sections.keys() & _SUMMARY_KEYS):
                    raise ValueError(
                        f'"sections" are for a .json file, and none can be named {", ".join(_SUMMARY_KEYS)}.'
                    )
                if not isinstance(load.target, File):
                    continue
                for name in load.target.named_columns:
                    if self.hides(f"load[{number}]", name):
                        raise ValueError(f'"{name}" may hold a sensitive value, and a path is shown everywhere.')
                if self.is_read(path := load.target.label(self.root, sample)):
                    raise ValueError(
                        "the destination is also a source, so it would be read again. Choose another folder."
                    )
                one_batch = pattern and pattern.single and not self.extract.by_arrival
                same = path == load.target.label(self.root, f"other{sample}") and not load.target.named_columns
                if same and not one_batch:
                    raise ValueError("every batch would overwrite this one file. Put {stem} or {batch} in its path.")
                # Two paths that differ only in their columns could not tell each other's files apart.
                form = re.sub(r"\{[^{}]*\}", "{}", path)
                if form in written:
                    raise ValueError("an earlier destination writes the same file, or may. Choose another folder.")
                written.add(form)
