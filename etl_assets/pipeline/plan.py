"""Tries a declaration on no rows, to learn its columns and to refuse what cannot work."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.columns.expression import columns_of, holds
from etl_assets.core.errors import PipelineError, as_pipeline_error
from etl_assets.core.names import PLACE, unknown
from etl_assets.destinations.contract import Payload, Repeats, UniqueColumns
from etl_assets.formats.contract import Layout
from etl_assets.pipeline.beyond_the_row import refuse_elsewhere, unique_in_tables
from etl_assets.pipeline.checks import check_files, check_input, check_origin, check_totals, dtypes_of
from etl_assets.pipeline.deletes import deletes_of
from etl_assets.pipeline.sections import Extract, Input, Load, Section, Validate
from etl_assets.pipeline.sensitive import sensitive_columns
from etl_assets.steps.base import Context, Step, layout_for
from etl_assets.steps.columns import Rename, Timestamp
from etl_assets.steps.shape import Shape

_USING_INPUTS = ("validate", "transform", "enrich", "load")


def check_validation(validation: Validate, *, parts: bool) -> tuple[Checks, Shape]:
    """Try the columns and conditions of `validate` on no rows.

    Returns their checks, and the shape of the valid rows.
    """
    with as_pipeline_error("validate.columns"):
        checks = Checks(validation.columns, validation.spelling)
    dtypes = dtypes_of(validation.columns)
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


@dataclass
class Plan:
    """What can be worked out from a pipeline's declaration alone. Making one raises PipelineError if it cannot work."""

    validation: Validate
    extract: Extract
    transform: Sequence[Step]
    enrich: Sequence[Step]
    load: Sequence[Load]
    inputs: Mapping[str, Input]
    root: Path

    def __post_init__(self) -> None:
        self.checks, self._validated = check_validation(self.validation, parts=self.extract.has_parts)
        check_origin("extract", self.extract, "validate.columns", self.validation.columns, self.validation.spelling)
        self._check_steps()
        for name, source in self.inputs.items():
            check_input(name, source, self.validation)
        self.shapes = self.follow(None)
        check_files(self.load, self.extract, self.root, hides=self.hides, is_read=self.is_read)
        self.totals = check_totals(self.validation, self.extract, self.sensitive)
        loaded = [self.shapes[f"load[{number}]"] for number, _ in enumerate(self.load, 1)]
        self.unique_in_tables = unique_in_tables(
            self.validation.columns, (*self.transform, *self.enrich), self.load, loaded
        )
        self.deletes = deletes_of(self.validation.columns, (*self.transform, *self.enrich), self.load, loaded)

    def steps(self, stage: str) -> list[Step]:
        """A stage's steps. Those of `load` are the preprocesses of all its destinations and sections."""
        if stage == "load":
            lists = [load.preprocess for load in self.load] + [section.preprocess for section in self._sections]
            return [step for steps in lists for step in steps]
        return list({"transform": self.transform, "enrich": self.enrich}.get(stage, ()))

    @property
    def _sections(self) -> list[Section]:
        return [section for load in self.load for section in (load.sections or {}).values()]

    @property
    def _all_steps(self) -> list[Step]:
        return [*self.transform, *self.enrich, *self.steps("load")]

    @property
    def layout(self) -> Layout:
        """What the file's reader must know of the declared columns."""
        return layout_for(self._all_steps, self.validation.layout)

    def inputs_of(self, stage: str) -> list[str]:
        if stage == "validate":
            return list(dict.fromkeys(column.referenced[0] for column in self.validation.references.values()))
        sections = self._sections if stage == "load" else []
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
        steps = self._all_steps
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
        if not self.sensitive:
            return False
        shape = self.shape(stage)
        if column not in shape.origins:
            return column not in PLACE
        return not self.sensitive.isdisjoint(shape.sources([column]) | {column})

    def descriptions(self, steps: Iterable[Step]) -> dict[str, str]:
        """The description of each column after `steps`. A declared one keeps its description through a rename."""
        found = {name: column.description for name, column in self.validation.columns.items()}
        for step in steps:
            renamed = step.names if isinstance(step, Rename) else {}
            found |= dict.fromkeys(step.creates, "") | {new: found.get(old, "") for old, new in renamed.items()}
        return found

    def blank_payloads(self, on_repeats: Callable[[Sequence[Repeats]], None] = lambda _: None) -> list[Payload]:
        """For each destination, a payload without rows that has what the declaration tells about its columns."""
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

    def _check_steps(self) -> None:
        """Refuse a step or a key that cannot stand where it does, and the name of an input that is not declared."""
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

    def is_read(self, file: str) -> bool:
        """Whether the source or an input would take the file at this full path or URL."""
        return any(each.location.takes(file, self.root) for each in (self.extract, *self.inputs.values()))
