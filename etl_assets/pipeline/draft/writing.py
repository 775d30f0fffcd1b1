"""Writes what the samples have shown as a short, commented pipeline file."""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import fold, stem
from etl_assets.core.scratch import private_folder
from etl_assets.formats.headers import free_name
from etl_assets.formats.open_books import last_book_kept_open
from etl_assets.pipeline.draft.control import REQUIRED
from etl_assets.pipeline.draft.parts import Choice, choose
from etl_assets.pipeline.draft.patterns import ONLY_NUMBERS
from etl_assets.pipeline.draft.sample import Sample
from etl_assets.pipeline.draft.validation import Validation, draft_validation
from etl_assets.pipeline.yaml_text import QUESTION

_INBOXES = ("inbox", "incoming")
_NOTES = {
    "encoding": "a guess: check the accented letters and currency signs in the output",
    "header": "the first row looks like data; give the columns their names below",
    "skip_footer": "closing totals; a record in their place holds the batch",
    "long_rows": "if a value holds the delimiter, have the sender quote it",
    "language": "of the names of months",
}
_OTHER_COLUMNS = {
    "keep": "some headers are blank or repeated, so their columns cannot be declared",
    "hold": "text past the last column may be the rest of its value",
}
_QUESTIONS = {
    "long_rows": "Do the rows only end in spare delimiters? Then write trim.",
    "short_rows": "Does the sender leave blank last fields out? Then write pad, or else reject.",
}
_PLAIN_SQL = r'\w[\w ()*+"<>=.]*'
_PASSPHRASE = "KEY_PASSPHRASE"


def draft(*files: Path, key: Path | None = None, signed_by: Path | None = None, records: str | None = None) -> str:
    """A pipeline that loads the samples, once each value that starts with ??? is answered."""
    decrypt = {name: path.as_posix() for name, path in (("key", key), ("signed_by", signed_by)) if path}
    decrypt |= {"passphrase": os.environ[_PASSPHRASE]} if key and os.environ.get(_PASSPHRASE) else {}
    source = _source(files)
    try:
        with private_folder() as folder, last_book_kept_open():
            choice = choose(files, decrypt, records, folder)
            validation = draft_validation(choice.samples)
    except OSError as error:
        raise PipelineError(f"{error.filename or files[0]}: cannot be read ({error.strerror}).") from None
    extract = ["extract:", _entry("source", source, "a file or a glob, from the folder of this file")]
    extract += [*_decrypt(decrypt), *_extract(choice), *_control(choice.samples[0])]
    load = f"  - destination: out/{_folder(files)}/{{stem}}.parquet"
    body = "\n".join((*extract, *_validate(choice, validation), "load:", load))
    rows, unread = sum(each.rows for each in choice.samples), sum(each.faults for each in choice.samples)
    faults = f" {unread:,} more could not be read, and will be rejected." if unread else ""
    asks = f"# Replace each value that starts with {QUESTION} by its answer.\n" if QUESTION in body else ""
    return f'# Drafted from {rows:,} records.{faults} Try it with "etl run --dry-run".\n{asks}{body}\n'


def _decrypt(keys: dict[str, str]) -> Iterator[str]:
    if keys:
        yield "  decrypt:" + ("" if "signed_by" in keys else "  # add signed_by, or no signature is checked")
    for key, value in keys.items():
        yield f"    {key}: ${{{_PASSPHRASE}}}" if key == "passphrase" else "  " + _entry(key, value, "")


def _extract(choice: Choice) -> Iterator[str]:
    sample = choice.samples[0]
    if choice.key:
        left_out = " ".join(", ".join(choice.left_out).split())
        yield _entry(choice.key, choice.value, left_out and f"left out: {left_out}")
    settings = {key: value for key, value in sample.settings.items() if key != "control"}
    if footers := min(len(sample.footers - sample.questions.keys()), sample.footer_count):
        settings["skip_footer"] = footers
    for key, value in settings.items():
        question = sample.doubts.get(key) or _QUESTIONS.get(key)
        if choices := " or ".join(sample.choices.get(key, ())):
            question = f"Which one: {choices}? The columns below are those of {value}."
            question += " For another, draft again with --records and its path." * (key == "records")
        yield _entry(key, f"{QUESTION} {question}" if question else value, _NOTES.get(key, ""))


def _control(sample: Sample) -> Iterator[str]:
    footers = sample.footers - sample.questions.keys()
    control = {name: keys for name, keys in sample.control.items() if name not in footers}
    if control:
        yield "  control:  # rows that are not records; the report lists them"
    for name, keys in control.items():
        note = ""
        if asked := sample.questions.get(name):
            if "element" in keys:
                keys["element"], note = (
                    f"{QUESTION} {asked} Then write that path.",
                    "to load them, draft with --records",
                )
            else:
                keys["matches"] = f"{QUESTION} {asked} Then write that pattern."
                note = "to load it as a record, remove this entry"
        elif name.startswith(("total", "tail")) and "columns" not in keys:
            note = "not checked: it has no count or sum that holds in every sample"
        if name in sample.lacking and ("columns" in keys or name.startswith(REQUIRED)):
            keys["required"] = (
                f"{QUESTION} There is no such row in {', '.join(sample.lacking[name])}. "
                "Is a file without it cut off? Then write true, or else false."
            )
        if "columns" not in keys:
            yield "  " + _entry(name, keys, note)
            continue
        yield f"    {name}:"
        notes = {"matches": r"\PL is any character but a letter"} if ONLY_NUMBERS in keys.get("matches", "") else {}
        yield from ("    " + _entry(key, value, notes.get(key, "")) for key, value in keys.items() if key != "columns")
        yield "      columns:"
        yield from ("      " + _entry(key, value, "") for key, value in keys["columns"].items())


def _in_an_inbox(sample: Path) -> bool:
    return any(folder.lower().startswith(_INBOXES) for folder in sample.parent.parts[-2:])


def _folder(files: Sequence[Path]) -> str:
    """A name for the output that tells this source from others: by its folders, its own name and its format."""
    path = files[0].resolve()
    folders = path.parent.relative_to(Path.cwd()).parts if path.is_relative_to(Path.cwd()) else path.parent.parts[-1:]
    words = [folder for folder in folders if folder.lower() not in _INBOXES]
    name = stem(path.name) if len(files) == 1 else _common_start(files)
    if not _in_an_inbox(files[0]):
        words.append(name)
    elif not (words and words[-1] == path.parent.name):
        words.append(re.sub(r"(?:19|20)\d\d.*", "", name) or name)  # The source takes files of other dates too.
    suffix = path.name.removeprefix(stem(path.name))
    return re.sub(r"[\W_]+", "_", "_".join([*words, suffix if suffix != ".csv" else ""])).strip("_") or "sample"


def _common_start(files: Sequence[Path]) -> str:
    """The start that the files' names share, without a part of a word or a date, which the next file may not share."""
    start = os.path.commonprefix([stem(file.name) for file in files])  # noqa: RUF071
    if any(file.name[len(start) :][:1].isalpha() for file in files):
        start = re.sub(r"[^\W\d_]+$", "", start)
    return re.sub(r"\d[\W\d_]*$", "", start)


def _source(files: Sequence[Path]) -> str:
    """The `source` that finds the samples.

    In an inbox, it takes all files with their suffix. Elsewhere the neighbours may be anything, so it goes by name.
    """
    first = files[0]
    if len({file.resolve().parent for file in files}) > 1:
        return (
            f"{QUESTION} The samples are in several folders. Which glob finds the files, such as inbox/*{first.suffix}?"
        )
    suffixes = {file.name.removeprefix(stem(file.name)) for file in files}
    suffix = suffixes.pop() if len(suffixes) == 1 else ""
    if _in_an_inbox(first):
        name = f"*{suffix}"
    else:
        name = glob.escape(first.name) if len(set(files)) == 1 else f"{glob.escape(_common_start(files))}*{suffix}"
    return (Path(glob.escape(str(first.parent))) / name).as_posix()


def _validate(choice: Choice, validation: Validation) -> Iterator[str]:
    yield "validate:"
    notes = _NOTES | {"other_columns": _OTHER_COLUMNS.get(validation.settings.get("other_columns", ""), "")}
    yield from (_entry(key, value, notes.get(key, "")) for key, value in validation.settings.items())
    if any(found.keys["type"] == "timestamp" for found in validation.columns.values()):
        yield _entry("timezone", "UTC", "of the times that have no offset")
    yield "  columns:  # add required, unique, min, max, one_of or matches where they hold"
    alike = Counter(map(fold, validation.columns))
    for header, found in validation.columns.items():
        name, place = validation.names[header], choice.samples[0].place_of(header)
        if isinstance(headers := place.get("header"), list):
            place["header"] = (
                f"{QUESTION} Are these one column that the sender renamed? If not, declare each with default: null. "
                f"If so, write {_yaml(headers)}."
            )
        is_named = place.get("header") == header and fold(name) == fold(header) and alike[fold(header)] == 1
        keys = found.keys | ({} if is_named else place)
        yield "  " + _entry(name, keys if len(keys) > 1 else keys["type"], found.note)
    if choice.several:
        name = free_name(choice.key.removesuffix("s"), validation.names.values())
        yield "  " + _entry(name, {"from": "_part"}, "")
    if validation.totals:
        yield "  totals:  # each holds in the samples, and a file in which one does not is held"
    yield from (f"    {_yaml(name)}: {_yaml(total, _PLAIN_SQL)}" for name, total in validation.totals.items())
    if choice.empty:
        question = f"There are no records in {', '.join(choice.empty)}. Is such a file sound? Then write 0, or else 1."
        yield _entry("gate", {"min_rows": f"{QUESTION} {question}"}, "")


def _entry(key: str, value: Any, note: str) -> str:
    return f"  {_yaml(key)}: {_yaml(value)}" + (f"  # {note}" if note else "")


def _yaml(value: Any, plain: str = r"[\w/][\w./ -]*(?<! )") -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    text = re.sub(r"\$(?=\{[A-Za-z_])", "$$", value)  # The sample's own text must not read the environment.
    if re.fullmatch(plain, text) and text.lower() != "null":
        return text
    return "'" + text.replace("'", "''") + "'" if text.isprintable() else json.dumps(text, ensure_ascii=False)
