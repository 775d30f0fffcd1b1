"""Pipelines that share a declaration: YAML files that extend another, and Python files that build several."""

import os
import re
from collections import Counter
from pathlib import Path
from types import ModuleType
from typing import Any, get_args, get_origin

from etl_assets.core.errors import PipelineError
from etl_assets.core.model import Model, listed
from etl_assets.core.names import unknown
from etl_assets.pipeline import yaml_text
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.variables import filled

EXTENDS = "extends"


def is_base(file: Path) -> bool:
    """Whether the file is there only for others to extend or import."""
    return file.name.startswith("_")


def from_yaml(file: Path, name: str) -> Pipeline:
    """The pipeline of a file and of all that it extends. `name` is for a file that states none."""
    *children, declared = _lineage(file)
    for child in reversed(children):
        declared = _merged({key: value for key, value in declared.items() if key != "name"}, child, Pipeline)
    try:
        return Pipeline(**{"name": name, **declared})
    except PipelineError as error:
        raise PipelineError("\n".join(_place_of(line, declared) + line for line in str(error).splitlines())) from None


def _lineage(file: Path) -> list[dict[str, Any]]:
    """The keys of the file, then those of each file that the one before extends."""
    files, lineage = [file], [yaml_text.read(file)]
    while key := next((key for key in lineage[-1] if key == EXTENDS), None):
        place, named = f"{getattr(key, 'place', '')}{EXTENDS}: ", filled(lineage[-1].pop(key))
        if not isinstance(named, str):
            raise PipelineError(f"{place}expected the path of one file, such as _sales.yaml.")
        base = files[-1].parent / named
        if not base.is_file():
            raise PipelineError(f"{place}there is no file {base}.")
        if any(map(base.samefile, files)):
            circle = " extends ".join(each.name for each in (*files, base))
            raise PipelineError(f"{place}the files go in a circle: {circle}. Remove one of these.")
        files.append(base)
        lineage.append(yaml_text.read(base, f"{os.path.relpath(base, file.parent)}: "))
    return lineage


def _merged(base: Any, own: Any, annotation: Any) -> Any:
    """Lay an extending file's value over its base's.

    `annotation` is the type that is declared at this place. If that is a model, short forms are expanded first.
    """
    model = _model_in(annotation)
    below, above = (model.expand(side) if model and not isinstance(side, dict) else side for side in (base, own))
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return own
    own_keys = {key: key for key in above}  # Equal to the base's, but they stand in the extending file.
    merged = {own_keys.get(key, key): value for key, value in below.items()} | {
        key: _merged(below[key], value, _annotation_of(key, annotation)) if key in below else value
        for key, value in above.items()
    }
    # A key that is just left blank may be a slip, so it removes nothing. As a column's `default`, null is a value.
    nulls = {key for key in above if key in below and merged[key] is None and not getattr(key, "left_blank", False)}
    return {key: value for key, value in merged.items() if key not in nulls or (model and key == "default")}


def _model_in(annotation: Any) -> type[Model] | None:
    choices = get_args(annotation) if type(None) in get_args(annotation) else [annotation]
    return next((each for each in choices if isinstance(each, type) and issubclass(each, Model)), None)


def _annotation_of(key: str, around: Any) -> Any:
    if model := _model_in(around):
        return {field.alias or name: field.annotation for name, field in model.model_fields.items()}.get(key)
    return get_args(around)[1] if get_origin(around) is dict else None


def _place_of(message: str, declared: Any) -> str:
    """The file and line that a message such as `validate.columns.id: unknown key "requierd"` leads to."""
    if re.match(r"([^:]+: )?line \d+: ", message):
        return ""
    place, rest = "", re.sub(r"^(\S+), step (\d+) \((\w+)\)", r"\1[\2].\3", message)
    while isinstance(declared, dict | list):
        rest = re.sub(r'^[.: ]*((unknown \w+ )?")?', "", rest)
        if entry := re.match(r"\[(\d+)\]", rest):
            rest, entries = rest[entry.end() :], listed(declared)
            if int(entry[1]) <= len(entries):
                declared = entries[int(entry[1]) - 1]
        elif keys := [
            key
            for key in (declared if isinstance(declared, dict) else ())
            if re.match(rf'{re.escape(key)}[.:\["]', rest)
        ]:
            key = max(keys, key=len)
            place, declared, rest = getattr(key, "place", place), declared[key], rest[len(key) :]
        else:
            break
    return getattr(declared, "place", place)


def built_by(module: ModuleType) -> list[Pipeline]:
    """The pipelines that a module has under a name, alone or in a list, a tuple or a dict."""
    held = (item for value in vars(module).values() for item in _items(value))
    pipelines = list({id(item): item for item in held if isinstance(item, Pipeline)}.values())
    if not pipelines:
        raise PipelineError("it builds 0 pipelines. Assign a Pipeline(...), or a list of them, to a name in it.")
    ((name, count),) = Counter(pipeline.name for pipeline in pipelines).most_common(1)
    if count > 1:
        raise PipelineError(f'it builds {count} pipelines named "{name}". Give each its own "name".')
    return pipelines


def _items(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]


def address(file: Path, pipeline: Pipeline) -> str:
    """What names this pipeline of the file to `load_pipeline`, and so to `Feed` and to commands."""
    return f"{file}:{pipeline.name}" if file.suffix == ".py" else str(file)


def split_address(path: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file, and the name after its colon if there is one."""
    found = re.fullmatch(r"(.+\.py):([^/]*)", os.fspath(path))
    return (Path(found[1]), found[2]) if found else (Path(path), None)


def chosen(pipelines: list[Pipeline], name: str | None) -> list[Pipeline]:
    """The pipeline of that name, or all without a name."""
    if named := [pipeline for pipeline in pipelines if name in (None, pipeline.name)]:
        return named
    raise PipelineError(unknown("pipeline", name or "", [pipeline.name for pipeline in pipelines]))


def only(pipelines: list[Pipeline], file: Path) -> Pipeline:
    """The file's one pipeline. Raises PipelineError if it builds several."""
    first, *others = pipelines
    if others:
        names = ", ".join(pipeline.name for pipeline in pipelines)
        raise PipelineError(f"{file}: it builds the pipelines {names}. Name one, as in {address(file, first)}.")
    return first
