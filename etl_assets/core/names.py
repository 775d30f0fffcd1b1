"""How names are compared, ordered and suggested."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePosixPath

LINE = "_line"
PART = "_part"
BATCH = "_batch"
PIPELINE = "_pipeline"
PLACE = (PART, LINE)
"""The columns that lead a row back to its record. Only a pipeline with parts has `_part`."""
RESERVED = (PIPELINE, BATCH, *PLACE)
ARCHIVES = (".gz", ".zip", ".bz2", ".xz", ".pgp", ".gpg", ".asc")
_WRAPPER = f"({'|'.join(re.escape(suffix) for suffix in ARCHIVES if suffix not in ('.gz', '.zip', '.asc'))})"
_BEFORE_ARMOUR = "csv tsv txt dat json jsonl ndjson xml xls xlsx ods parquet gz zip bz2 xz pgp gpg"
_ARMOUR = "|".join(rf"(?<=\.{suffix})\.asc" for suffix in _BEFORE_ARMOUR.split())
_PACKING = re.compile(rf"{_WRAPPER}*(\.gz|\.zip)?{_WRAPPER}*({_ARMOUR})?$", re.IGNORECASE)
"""Stored order depends on this: a second .gz or .zip, and the .asc of plain text, count as the format's suffix."""


def fold(name: str) -> str:
    """The form in which a header equals a column's name: letter case and the choice of space, _ or - do not count."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).replace("\ufeff", "").strip().casefold())


def nearest(name: str, candidates: Iterable[str], cutoff: float = 0.5) -> str | None:
    """The candidate that is most like `name`, for a "Did you mean". None if none is close enough."""
    folded = {fold(candidate): candidate for candidate in candidates}
    return next((folded[found] for found in difflib.get_close_matches(fold(name), folded, 1, cutoff)), None)


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest that does."""
    names = list(valid)
    if kind == "key" and ":" in name:
        return f'unknown key "{name}". Put a space after its colon.'
    if kind == "column" and "," in name:
        return f'unknown column "{name}". Write several as a list: [{name}].'
    if found := nearest(name, names):
        return f'unknown {kind} "{name}". Did you mean "{found}"?'
    return f'unknown {kind} "{name}". ' + (f"Choose from: {', '.join(names)}." if names else "None is declared.")


def natural_key(name: str) -> str:
    """Text whose byte order is the natural order of names, in which day9 comes before day10.

    Tables have ranked their rows and segments by it, so its order is part of the stored format.
    """

    def sized(number: re.Match[str]) -> str:
        digits = number[0].lstrip("0")
        return f"{len(digits):03}{digits}"

    return "\x01".join((re.sub(r"[0-9]+", sized, stem(name).casefold()), name))


def _unpacked(name: str) -> str:
    return _PACKING.sub("", name) if name.lower().endswith(ARCHIVES) else name


def repacked(name: str) -> list[str]:
    """The other names that a file has when it is packed or unpacked."""
    bare = _unpacked(name)
    return [other for other in (bare, *(bare + suffix for suffix in ARCHIVES)) if other != name]


def stem(name: str) -> str:
    """A file name without its suffix, looking through an archive's: 2026/jan.csv.gz gives 2026/jan."""
    name = _unpacked(name)
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if re.fullmatch(r"\.[A-Za-z][A-Za-z0-9]{0,6}", suffix) else name
