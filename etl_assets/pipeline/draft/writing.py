"""Writes the findings as a short, commented pipeline file."""

import glob
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from etl_assets.core.errors import Held, PipelineError
from etl_assets.core.names import fold, stem
from etl_assets.formats.headers import free_name
from etl_assets.pipeline.draft.findings import Findings, examine
from etl_assets.pipeline.draft.sample import Sample
from etl_assets.pipeline.yaml_text import QUESTION

_INBOXES = ("inbox", "incoming")
_NOTES = {
    "encoding": "a guess: check the accented letters and currency signs in the output",
    "header": "the first row looks like data; give the columns their names below",
    "skip_footer": "closing totals; a record in their place holds the batch",
    "long_rows": "if a value holds the delimiter, have the sender quote it",
    "other_columns": "some headers are blank or repeated, so their columns cannot be declared",
}


def draft(sample: Path) -> str:
    """A pipeline that loads `sample`, once each value that starts with ??? is answered."""
    found = Sample(sample)
    try:
        findings = examine(found)
    except Held as held:
        raise Held(f"{sample.name}: {held}") from None
    except OSError as error:
        raise PipelineError(f"{sample}: cannot be read ({error.strerror}).") from None
    load = f"  - destination: out/{_folder(found)}/{{stem}}.parquet"
    body = "\n".join((*_extract(found), *_validate(found, findings), "load:", load))
    faults = f" {found.faults:,} more could not be read, and will be rejected." if found.faults else ""
    asks = f"# Replace each value that starts with {QUESTION} by its answer.\n" if QUESTION in body else ""
    return f'# Drafted from {found.rows:,} records.{faults} Try it with "etl run --dry-run".\n{asks}{body}\n'


def _extract(sample: Sample) -> Iterator[str]:
    yield "extract:"
    yield _entry("source", _source(sample.path), "a file or a glob, from the folder of this file")
    settings = dict(sample.settings)
    footers = sample.footers - sample.questions.keys()
    control = {name: keys for name, keys in settings.pop("control", {}).items() if name not in footers}
    settings |= {"skip_footer": len(footers)} if footers else {}
    if "long_rows" in settings:
        settings["long_rows"] = f"{QUESTION} Do the rows only end in spare delimiters? Then write trim."
    for key, value in settings.items():
        choices = " or ".join(sample.choices.get(key, ()))
        question = f"{QUESTION} Which one: {choices}? The columns below are those of {value}."
        yield _entry(key, question if choices else value, _NOTES.get(key, ""))
    if control:
        yield "  control:  # rows that are not records; the report lists them"
    for name, keys in control.items():
        if asked := sample.questions.get(name):
            question = f"{QUESTION} {asked} Then write that pattern."
            yield "  " + _entry(name, keys | {"matches": question}, "to load it as a record, remove this entry")
        else:
            yield "  " + _entry(name, keys, "")


def _in_an_inbox(sample: Path) -> bool:
    return any(folder.lower().startswith(_INBOXES) for folder in sample.parent.parts[-2:])


def _folder(sample: Sample) -> str:
    """A name for the output that tells this source from others: by its folders, its own name and its format."""
    path = sample.path.resolve()
    folders = path.parent.relative_to(Path.cwd()).parts if path.is_relative_to(Path.cwd()) else path.parent.parts[-1:]
    words = [folder for folder in folders if folder.lower() not in _INBOXES]
    if not (_in_an_inbox(sample.path) and words and words[-1] == path.parent.name):
        words.append(stem(path.name))
    suffix = path.name.removeprefix(stem(path.name))
    return re.sub(r"[\W_]+", "_", "_".join([*words, suffix if suffix != ".csv" else ""])).strip("_") or "sample"


def _source(sample: Path) -> str:
    """In an inbox, all files like the sample. Elsewhere its neighbours may be anything, so the sample alone."""
    name = "*" + sample.name.removeprefix(stem(sample.name)) if _in_an_inbox(sample) else glob.escape(sample.name)
    return (Path(glob.escape(str(sample.parent))) / name).as_posix()


def _validate(sample: Sample, findings: Findings) -> Iterator[str]:
    yield "validate:"
    yield from (_entry(key, value, _NOTES.get(key, "")) for key, value in findings.settings.items())
    if any(found.keys["type"] == "timestamp" for found in findings.columns.values()):
        yield _entry("timezone", "UTC", "of the times that have no offset")
    yield "  columns:  # add required, unique, min, max, one_of or matches where they hold"
    names: set[str] = set()
    alike = Counter(map(fold, findings.columns))
    for header, found in findings.columns.items():
        name = free_name(_name(header), names)
        names.add(name)
        keys = found.keys | ({} if fold(name) == fold(header) and alike[fold(header)] == 1 else {"header": header})
        yield "  " + _entry(name, keys if len(keys) > 1 else keys["type"], found.note)


def _name(header: str) -> str:
    name = re.sub(r"[\W_]+", "_", fold(header)).strip("_")[:55] or "column"
    return f"_{name}" if name[0].isdigit() else name


def _entry(key: str, value: Any, note: str) -> str:
    return f"  {_yaml(key)}: {_yaml(value)}" + (f"  # {note}" if note else "")


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    text = re.sub(r"\$(?=\{[A-Za-z_])", "$$", value)  # The sample's own text must not read the environment.
    if re.fullmatch(r"[\w/][\w./ -]*(?<! )", text) and text.lower() != "null":
        return text
    return "'" + text.replace("'", "''") + "'" if text.isprintable() else json.dumps(text, ensure_ascii=False)
