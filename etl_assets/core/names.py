"""How names are compared, ordered and suggested."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePosixPath

LINE = "_line"
BATCH = "_batch"
PIPELINE = "_pipeline"
RESERVED = (PIPELINE, BATCH, LINE)
ARCHIVES = (".gz", ".zip")


def fold(name: str) -> str:
    """The form in which a header equals a column's name: letter case and the choice of space, _ or - do not count."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).replace("\ufeff", "").strip().casefold())


def nearest(name: str, candidates: Iterable[str], cutoff: float = 0.5) -> str | None:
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

    Tables store it, so its form is part of the stored format.
    """

    def sized(number: re.Match[str]) -> str:
        digits = number[0].lstrip("0")
        return f"{len(digits):03}{digits}"

    return "\x01".join((re.sub(r"[0-9]+", sized, stem(name).casefold()), name))


_MONTHS = (
    "jan(?:uary?|vier)?|feb(?:ruary?)?|mar(?:ch|s|z)?|m(?:ä|ae)rz|apr(?:il)?|avril|ma[yi]|jun[ei]?|juin|jul[yi]?|juillet"
    "|aug(?:ust)?|sep(?:t|tember|tembre)?|o[ck]t(?:ober|obre)?|nov(?:ember|embre)?|de[cz](?:ember|embre)?"
)
_YEAR, _MONTH, _DAY, _GAP = r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])", "[-_./ ]"
_DATE = re.compile(
    rf"(?<!\d)(?P<sorts>{_YEAR}{_GAP}?{_MONTH}(?:{_DAY}\d*)?|{_YEAR}{_GAP}\d\d?)(?!\d)"
    rf"|(?<![^\W\d_])(?i:{_MONTHS})(?![a-z])|(?<=[a-z])(?=[A-Z][a-z])(?i:{_MONTHS})(?![a-z])"
    rf"|(?<!\d)(?:(?:\d\d?{_GAP})?(?:{_MONTH}|{_DAY}(?<={_GAP}\d\d)|[1-9](?<={_GAP}\d)){_GAP}{_YEAR}(?!{_GAP}{_MONTH}{_GAP}{_DAY})"
    rf"|(?:{_DAY}{_MONTH}|{_MONTH}{_DAY}?){_YEAR}(?:\d{{4}}|\d{{6}})?|{_DAY}{_GAP}{_DAY}{_GAP}\d\d)(?!\d)"
)


def unsortable_date(name: str) -> str | None:
    """The first date in a name, if it starts with the day or the month, so that such names do not sort by time."""
    found = _DATE.search(name)
    return found[0] if found and not found["sorts"] else None


def stem(name: str) -> str:
    """A file name without its suffix, looking through an archive's: 2026/jan.csv.gz gives 2026/jan."""
    if name.lower().endswith(ARCHIVES):
        name = name.rpartition(".")[0]
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if re.fullmatch(r"\.[A-Za-z][A-Za-z0-9]{0,6}", suffix) else name
