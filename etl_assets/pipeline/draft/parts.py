"""Chooses the tables to draft from: of several sheets or members, those that have the same columns."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from etl_assets.core.errors import Held
from etl_assets.pipeline.draft.detection import detect_reading
from etl_assets.pipeline.draft.dialect import detect_format
from etl_assets.pipeline.draft.guess import names_a_month
from etl_assets.pipeline.draft.sample import Sample, said_of
from etl_assets.pipeline.draft.unpacking import Part, parts_of
from etl_assets.pipeline.draft.xml_records import has_standard_records
from etl_assets.pipeline.yaml_text import QUESTION


@dataclass
class Choice:
    """The tables to draft from."""

    samples: list[Sample]
    key: str = ""
    """`sheet` or `members`, if the files have several."""
    value: str | list[str] = ""
    several: bool = False
    left_out: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)
    """The names of the files that have no records, where others have some."""


def choose(files: Sequence[Path], decrypt: dict[str, str], records: str | None, folder: Path) -> Choice:
    """Unpack the files into `folder`, and choose their tables.

    `records` is the user's own choice of a record's path.
    """
    parts: list[Part] = []
    keys = set()
    for file in files:
        with said_of(file.name):
            key, found = parts_of(file, decrypt, folder)
        parts += found
        keys |= {key} if len(found) > 1 else set()
    unpacked = [part for part in parts if not part.refusal]
    for part in unpacked:
        try:
            with said_of(part.sample.name):
                detect_reading(part.sample, records)
        except Held as held:
            part.refusal = held
    _reread_empty_ones(unpacked)
    if not keys and (refusal := next((part.refusal for part in parts if part.refusal), None)):
        raise refusal
    choice = _chosen(parts, min(keys)) if keys else Choice([part.sample for part in parts])
    if filled := [sample for sample in choice.samples if sample.rows or sample.faults]:
        with_records = {part.file for part in parts if part.sample in filled}
        choice.samples, choice.empty = filled, [file.name for file in files if file not in with_records]
    return choice


def _reread_empty_ones(parts: list[Part]) -> None:
    """Read each sample without records as the fullest one is read. By itself, its trailer would pass for a record."""
    readable = (part.sample for part in parts if not part.refusal)
    model = max(readable, key=lambda each: (has_standard_records(each), each.rows + len(each.control)), default=None)
    if not (model and model.rows):
        return
    for part in parts:
        own = part.sample
        if own is not model and (own.rows <= len(model.control) or has_standard_records(model)):
            trial = model.copy(path=own.path, name=own.name, own=own.own, rows=0, faults=0)
            with suppress(Held):
                detect_format(trial)
                chunks = trial.chunks(trial.declaring([] if model.format == "fixed" else model.headers))
                if trial.format == model.format and not any(each.rows.height or each.faults.height for each in chunks):
                    part.sample, part.refusal = trial, None


def _chosen(parts: list[Part], key: str) -> Choice:
    readable = [part for part in parts if not part.refusal]
    if not (candidates := [part for part in readable if not part.hidden] or readable):
        from etl_assets.formats.books import DAMAGED  # It loads calamine.

        raise parts[0].refusal or Held(DAMAGED)
    first, *others = groups = _groups(candidates)
    names = list(dict.fromkeys(part.name for part in first))
    left_out = [part for part in parts if part not in first]
    for part in left_out:
        # An empty sheet is not delivered data, but a damaged member of the series is.
        if part.refusal and key == "members" and _series(part.name) in map(_series, names):
            raise part.refusal
    if lacking := {part.file for part in parts} - {part.file for part in first}:
        raise Held(f"{min(lacking).name}: no part of it has the columns of {first[0].sample.name}. Draft it alone.")
    several = len(first) > len({part.file for part in first})
    value = _spelled(first, parts)
    rivals = [group for group in others if len(group[0].sample.headers) > 1 and (len(group) > 1 or not several)]
    if len(first[0].sample.headers) == 1:
        rivals = others
    if rivals or any(_series(part.name) in map(_series, names) for group in others for part in group):
        choices = " or ".join(_shown(_spelled(group, parts)) for group in groups)
        value = f"{QUESTION} Which one: {choices}? The columns below are those of {_shown(value)}."
    elif several and len(set(map(_series, names))) > 1:
        value = (
            f"{QUESTION} Are {', '.join(names)} parts of one batch, none of which repeats or sums up the others? "
            f"Then write {_shown(value)}, or else the names to load."
        )
    elif isinstance(value, list):
        value = (
            f"{QUESTION} Can a later file have other such parts, such as another month? If not, write {_shown(value)}. "
            'Or else add a glob for each, such as "Mar*", which a file may lack.'
        )
    samples = [part.sample for part in first]
    return Choice(samples, key, value, several, list(dict.fromkeys(part.name for part in left_out)))


def _groups(parts: list[Part]) -> list[list[Part]]:
    """Parts that have most columns in common. Groups of several come first, and then the widest."""
    groups: list[list[Part]] = []
    for part in parts:
        if group := next((group for group in groups if group[0].sample.is_like(part.sample)), None):
            group.append(part)
        else:
            groups.append([part])
    return sorted(groups, key=lambda group: (-len(group), -len(group[0].sample.headers)))


def _series(name: str) -> str:
    """What a name has in common with those of other numbers, days or months."""
    return re.sub(r"\d+|[^\W\d_]+", lambda word: "#" if word[0].isdigit() or names_a_month(word[0]) else word[0], name)


def _spelled(group: list[Part], parts: list[Part]) -> str | list[str]:
    """The value of `sheet` or `members` for a group: a glob if one takes just these parts, or else their names."""
    names = list(dict.fromkeys(part.name for part in group))
    if len(names) == 1:
        return names[0]
    start = re.sub(r"[\d\W_]*\d[\d\W_]*$", "", os.path.commonprefix(names))  # noqa: RUF071
    end = re.search(r"\.[^.\d]\w*$|$", os.path.commonprefix([name[::-1] for name in names])[::-1])  # noqa: RUF071
    suffix = end[0] if end else ""
    word = start if all(not name[len(start) :][:1].isalpha() for name in names) else re.sub(r"[^\W\d_]+$", "", start)
    for glob in (f"{word}*{suffix}", f"{word}*[0-9]{suffix}"):
        if all(fnmatchcase(part.name.lower(), glob.lower()) == (part in group) for part in parts):
            return glob
    return names


def _shown(value: str | list[str]) -> str:
    """As it is written in YAML."""
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return value if re.fullmatch(r"\w[\w./ -]*", value) else f'"{value}"'
