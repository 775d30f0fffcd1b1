"""Unpacks the samples, and finds the sheets or members in them that have the same columns."""

import os
import pkgutil
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any

from etl_assets.core.errors import Held
from etl_assets.formats.archives import Zip
from etl_assets.formats.books import DAMAGED
from etl_assets.formats.content import Format
from etl_assets.formats.kinds import Workbook
from etl_assets.formats.layers import Allowance, Packed, unpacked
from etl_assets.formats.reading import FORMATS, Reading
from etl_assets.pipeline.draft.guess import names_a_month
from etl_assets.pipeline.draft.opening import settle_format
from etl_assets.pipeline.draft.sample import Sample, blaming
from etl_assets.pipeline.draft.shape import find_shape
from etl_assets.pipeline.yaml_text import QUESTION

_NEEDS_KEY = (
    "the file is encrypted with OpenPGP. Give your secret key with --key, and the sender's key with --signed-by. "
    "If your key has a passphrase, put it in the variable KEY_PASSPHRASE."
)


@dataclass
class _Part:
    file: Path
    name: str
    sample: Sample
    hidden: bool = False
    refusal: Held | None = None


@dataclass
class Choice:
    """The tables to draft from."""

    samples: list[Sample]
    key: str = ""
    """`sheet` or `members`, if the files have several."""
    value: str | list[str] = ""
    several: bool = False
    left_out: list[str] = field(default_factory=list)


def choose(files: Sequence[Path], reading: Reading, folder: Path) -> Choice:
    """`reading` has what it takes to decrypt the files, which are unpacked into `folder`."""
    parts: list[_Part] = []
    keys = set()
    for file in files:
        with blaming(file.name):
            key, found = _parts(file, reading, folder)
        parts += found
        keys |= {key} if len(found) > 1 else set()
    for part in parts:
        try:
            with blaming(part.sample.name):
                find_shape(part.sample)
        except Held as held:
            if not keys:
                raise
            part.refusal = held
    return _chosen(parts, min(keys)) if keys else Choice([part.sample for part in parts])


def _parts(file: Path, reading: Reading, folder: Path) -> tuple[str, list[_Part]]:
    layers = [layer for layer in reading.layers if not isinstance(layer, Zip)]
    suffixes = [suffix for kind in FORMATS.classes() if issubclass(kind, Format) for suffix in kind.suffixes]
    with file.open("rb") as stream, tempfile.TemporaryDirectory(dir=folder) as scratch:
        packed = Packed(stream, file.name.lower(), Allowance(reading.limits), Path(scratch))
        try:
            with unpacked(packed, layers, suffixes) as inner:
                path = _copied(inner, inner.stream, inner.name, folder) if inner.depth else file
        except Held as held:
            raise Held(_NEEDS_KEY) if '"decrypt"' in str(held) else held from None
    if path.suffix.lower() == ".zip" and len(members := list(_members(path, packed, folder))) > 1:
        return "members", [_Part(file, name, Sample(each, f"{file.name}, {name}")) for name, each in members]
    sheets = _sheets(Sample(path, file.name))
    parts = [
        _Part(file, name, Sample(path, f"{file.name}, {name}", own={"sheet": name}), not shown)
        for name, shown in sheets.items()
    ]
    return "sheet", parts if len(parts) > 1 else [_Part(file, min(sheets, default=""), Sample(path, file.name))]


def _copied(packed: Packed, stream: IO[bytes], name: str, folder: Path) -> Path:
    """Each copy has a folder of its own, so that it keeps the name that tells its format."""
    path = Path(tempfile.mkdtemp(dir=folder), "part" + "".join(PurePosixPath(name).suffixes)[-50:])
    with path.open("wb") as file:
        file.writelines(packed.within_limit(stream))
    return path


def _members(path: Path, packed: Packed, folder: Path) -> Iterator[tuple[str, Path]]:
    """None of an archive that cannot be opened: the reader will say why."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                each for each in archive.infolist() if not re.search(r"(?:^|/)(?:__MACOSX/|\.|$)", each.filename)
            ]
            if sum(each.file_size for each in members) > packed.limits.unpacked_size:
                raise packed.limits.exceeded("unpacked_size", "the archive's content")
            for member in members if len(members) > 1 else ():
                with archive.open(member) as stream:
                    yield member.filename, _copied(packed, stream, member.filename, folder)
    except (*Zip.damage, RuntimeError, ValueError):
        raise Held("the archive is cut off, is damaged or has a password. Have it sent again as a plain zip.") from None


def _sheets(sample: Sample) -> dict[str, bool]:
    """By name, whether each is shown."""
    settle_format(sample)
    with sample.opened() as content:
        if not isinstance(reading := content.reading, Workbook):
            return {}
        opened: Any = pkgutil.resolve_name(f"etl_assets.formats.{reading.opener}:opened")
        try:
            with content.on_disk() as path, opened(path, lambda _: False, reading.limits, content.scratch) as book:
                return dict(book.visible)
        except Held:
            raise
        except Exception:
            raise Held(DAMAGED) from None


def _chosen(parts: list[_Part], key: str) -> Choice:
    readable = [part for part in parts if not part.refusal]
    if not (candidates := [part for part in readable if not part.hidden] or readable):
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
    samples = [part.sample for part in first]
    return Choice(samples, key, value, several, list(dict.fromkeys(part.name for part in left_out)))


def _groups(parts: list[_Part]) -> list[list[_Part]]:
    """Parts that have most columns in common. Groups of several come first, and then the widest."""
    groups: list[list[_Part]] = []
    for part in parts:
        if group := next((group for group in groups if group[0].sample.is_like(part.sample)), None):
            group.append(part)
        else:
            groups.append([part])
    return sorted(groups, key=lambda group: (-len(group), -len(group[0].sample.headers)))


def _series(name: str) -> str:
    """What a name has in common with those of other numbers, days or months."""
    return re.sub(r"\d+|[^\W\d_]+", lambda word: "#" if word[0].isdigit() or names_a_month(word[0]) else word[0], name)


def _spelled(group: list[_Part], parts: list[_Part]) -> str | list[str]:
    """A glob if one takes just this group, since the next file will have other parts. Otherwise the names."""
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
