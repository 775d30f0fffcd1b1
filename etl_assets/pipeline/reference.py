"""The reference of a pipeline file's keys, as a Markdown page that is made from the models."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, get_args

from etl_assets.columns.column import Column
from etl_assets.core.limits import Limits
from etl_assets.core.model import Model
from etl_assets.core.registry import Registry
from etl_assets.destinations.catalogue import DESTINATIONS
from etl_assets.destinations.contract import Destination
from etl_assets.destinations.files.base import File
from etl_assets.destinations.tables.base import Table
from etl_assets.destinations.tables.modes import MODES
from etl_assets.formats.common_keys import ControlRow
from etl_assets.formats.content import Format
from etl_assets.formats.reading import FORMATS, LAYERS
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.descriptions import Key, about, keys_of, short_forms
from etl_assets.pipeline.operation import Deadlines, Guards, InDagster, Schedule, Sensor
from etl_assets.pipeline.sections import Extract, Gate, Input, Load, Section, Validate
from etl_assets.pipeline.value_words import default_in_words, in_prose, type_in_words
from etl_assets.sources.contract import Location
from etl_assets.sources.origin import SOURCES
from etl_assets.steps.base import STEPS, Step

_OPENING = """\
<!-- Made from the models' docstrings by: etl schema --markdown > docs/reference.md -->

# Reference: the keys of a pipeline file

This page lists every key that a pipeline file can have. If you are new, start with the [tutorial](tutorial.md).

A *batch* is one unit of input, usually a file. A *reject* is a row that is set aside and reported while the others go
on. When a batch is *held*, none of it is loaded until it is corrected or released.

- Where a list is expected, one item can stand alone: `key: id` is `key: [id]`.
- Any value can read the environment, as `${NAME}` or `${NAME:-default}`.
- A *length of time* is a number with `s`, `m`, `h`, `d` or `w`, such as `90s` or `2d`.
- A *size* is a number of bytes, or has a unit, such as `64MiB`.
- A *time zone* is a name such as `Europe/Oslo`.
- A *value* is a text, a number or a date. One that stands for a column's value is read as that column's type.

Your editor can complete these keys and show their descriptions, with the JSON Schema that `etl schema` prints.
[The pipeline file](pipeline-file.md) says how."""
_TOP = """\
A pipeline needs `extract`, `validate` and `load`. This is a whole one:

```yaml
extract: inbox/*.json
validate:
  columns: {id: integer, email: text}
load: out/{stem}.parquet
```"""
_SOURCES = "The scheme of `source` decides the kind of source. Write its keys directly under `extract`, or in an input."
_FORMATS = """\
A file's suffix decides its format, unless `format` names one. Several formats share `.xls`, since senders give that
name to other files too, and there the content decides. Write a format's keys directly under `extract`, or in an
input."""
_LAYERS = """\
A file of any format can come [packed or encrypted](packed-and-encrypted.md), in up to five layers, such as
`orders.csv.gz.pgp`. Write a layer's keys directly under `extract`, or in an input."""
_STEPS = """\
`transform`, `enrich` and every `preprocess` are lists of [steps](steps.md), which are applied in order. A step that
fails on a row makes that row a reject, and a new column needs a new name.

| step | what it does |
|---|---|"""
_FILES = """\
A [file destination](files.md) writes one file for each batch. Its `destination` is a path from the pipeline file, or
`s3://bucket/path`. In it, `{batch}` is the batch's name, `{stem}` is that name without its suffix, and any other name
in braces is [a column](files.md#a-column-in-the-path)."""
_TABLES = "A [table](destinations.md#tables) takes the rows of all batches. Every kind of table has these keys."
_MODES = "A table's `mode` decides what it shows. [Modes](modes.md) helps you to choose one."


class _Part(NamedTuple):
    """One heading of the page, with what stands under it."""

    level: int
    title: str
    model: Any = None
    text: str = ""
    """In place of the model's docstring, where that is for programmers."""
    base: Any = Model
    """Its keys are listed further up, for all of its kind."""

    @property
    def name(self) -> str:
        """The title without its noun, and without any further names of the same kind."""
        return self.title.rpartition(": ")[2].partition(",")[0]

    @property
    def link(self) -> str:
        anchor = re.sub(r"[^\w -]", "", self.title.lower()).replace(" ", "-")
        return f"[{self.name}](#{anchor})"


def reference() -> str:
    parts = _with_nested(list(_outline()))
    links = {part.model: part.link for part in parts}
    listed_in: dict[tuple[str, str], _Part] = {}
    contents = "Sections: " + ", ".join(part.link for part in parts if part.level == 2) + "."
    blocks = [_OPENING, _wrapped(contents)]
    for part in parts:
        blocks += [f"{'#' * part.level} {part.title}", *_introduction(part), *_keys(part, links, listed_in)]
    return "\n\n".join(filter(None, blocks))


def _outline() -> Iterator[_Part]:
    """In the order of a pipeline file."""
    yield _Part(2, "The top level", Pipeline, _TOP)
    yield from (_Part(2, "extract", Extract), _Part(3, "control", ControlRow), _Part(3, "limits", Limits))
    yield from (_Part(2, "Sources", text=_SOURCES), *_kinds(SOURCES, Location))
    yield from (_Part(2, "Formats", text=_FORMATS), *_kinds(FORMATS, Format))
    yield from (_Part(2, "Layers", text=_LAYERS), *_kinds(LAYERS, Model))
    yield from (_Part(2, "validate", Validate), _Part(3, "columns", Column), _Part(3, "gate", Gate))
    yield _Part(2, "inputs", Input)
    steps = _kinds(STEPS, Step)
    index = "".join(f"\n| {step.link} | {''.join(about(step.model).paragraphs[:1])} |" for step in steps)
    yield from (_Part(2, "Steps", text=_STEPS + index), *steps)
    yield from (_Part(2, "load", Load), _Part(3, "sections", Section))
    files, tables = _kinds(DESTINATIONS, File), _kinds(DESTINATIONS, Table)
    yield from (kind for kind in _kinds(DESTINATIONS, Destination) if not issubclass(kind.model, File | Table))
    yield from (_Part(2, "Files", File, _FILES, Destination), *files)
    yield from (_Part(2, "Tables", Table, _TABLES, Destination), *tables)
    yield from (_Part(2, "Modes", text=_MODES), *_modes())
    operation = {"guards": Guards, "sensor": Sensor, "schedule": Schedule, "expect_by": Deadlines, "dagster": InDagster}
    yield from (_Part(2, title, model) for title, model in operation.items())


def _kinds(registry: Registry[Any], base: type) -> list[_Part]:
    names: dict[type, list[str]] = {}
    for name in registry.names():
        names.setdefault(registry[name], []).append(name)
    noun = registry.noun.capitalize()
    return [_Part(3, f"{noun}: {', '.join(names[kind])}", kind, base=base) for kind in names if issubclass(kind, base)]


def _modes() -> Iterator[_Part]:
    for name, mode in MODES.items():
        uses = {"needs": mode.needs, "can have": mode.allows}
        keys = " ".join(f"It {verb} {_names(keys)}." for verb, keys in uses.items() if keys)
        yield _Part(3, f"Mode: {name}", text=_wrapped(f"{about(mode).paragraphs[0]} {keys}"))


def _with_nested(outline: list[_Part]) -> list[_Part]:
    """A model that the outline does not name, such as that of `paging`, follows the first part that has its key."""
    known = {Step, *(part.model for part in outline)}

    def below(part: _Part) -> Iterator[_Part]:
        yield part
        for key in keys_of(part.model) if part.model else ():
            for model in _models_in(key.field.annotation):
                if model not in known:
                    known.add(model)
                    yield from below(_Part(4, f"{key.name} for {part.name}", model))

    return [each for part in outline for each in below(part)]


def _models_in(annotation: Any) -> Iterator[type[Model]]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for part in get_args(annotation):
        yield from _models_in(part)


def _introduction(part: _Part) -> Iterator[str]:
    if part.text:
        yield part.text
        return
    paragraphs, example = about(part.model)
    suffixes = getattr(part.model, "suffixes", ())
    yield _wrapped(" ".join([*paragraphs, f"Its files end in {_names(suffixes, 'or')}." if suffixes else ""]))
    yield f"```yaml\n{example}\n```" if example else ""


def _keys(part: _Part, links: Mapping[Any, str], listed_in: dict[tuple[str, str], _Part]) -> Iterator[str]:
    """A key that several models inherit is listed once, but a step always has all of its own."""
    if not part.model:
        return
    keys = [key for key in keys_of(part.model) if key.name not in part.base.model_fields]
    entries, elsewhere = [], dict[_Part, list[str]]()
    for key in keys if part.model is Pipeline else sorted(keys, key=_is_required, reverse=True):
        first = part if part.base is Step else listed_in.setdefault((key.name, key.description), part)
        if first is part or not key.description:
            entries.append(_entry(key, links))
        else:
            elsewhere.setdefault(first, []).append(key.name)
    yield "\n".join(entries)
    shared = ", and ".join(f"{_names(names)} as under {first.link}" for first, names in elsewhere.items())
    yield _wrapped(f"It {'also ' if entries else ''}takes {shared}.") if shared else ""
    alone, pair = short_forms(part.model)
    forms = [f"`X` alone stands for `{{{alone}: X}}`"] if alone else []
    forms += [f"`{{X: Y}}` stands for `{{{pair[0]}: X, {pair[1]}: Y}}`"] if pair else []
    yield _wrapped(f"Short form: {', and '.join(forms)}.") if forms else ""


def _is_required(key: Key) -> bool:
    """Whether a pipeline file must have the key. The model needs `name`, but the loader has a default for it."""
    return key.field.is_required() and "By default" not in key.description


def _entry(key: Key, links: Mapping[Any, str]) -> str:
    default = default_in_words(key.field)
    facts = [type_in_words(key.field, links), "required" if _is_required(key) else default and f"default `{default}`"]
    return _wrapped(f"- **`{key.name}`** ({'; '.join(filter(None, facts))}). {key.description}", indent="  ")


def _names(names: Any, last: str = "and") -> str:
    return in_prose([f"`{name}`" for name in names], last)


def _wrapped(text: str, indent: str = "") -> str:
    """Wrap a paragraph. Code and links stay on one line, where a search finds them."""
    glued = re.sub(r"`[^`]*`|\[[^\]]*\]\(", lambda found: found[0].replace(" ", "\0"), text)
    lines = textwrap.fill(glued, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ")
