"""Makes up an example for a regular expression. It is a guess, so the caller must test that it matches."""

import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import count
from re import _parser  # type: ignore[attr-defined]  # Python has no public parser of regular expressions.
from typing import Any

_LETTERS = ("ABCDEFGH", "123456789", "abcdefgh", "0", " ", "-")
_CLASSES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w", "NOT_DIGIT": r"\D", "NOT_SPACE": r"\S", "NOT_WORD": r"\W"}
_USUAL_REPEATS, _LONGEST = 3, 200


def text_matching(pattern: str) -> str | None:
    for theirs, ours in ((r"\\p\{?N\w*\}|\\pN", r"\\d"), (r"\\p\{\w+\}|\\pL", r"\\w"), (r"\(\?<(?=\w)", "(?P<")):
        pattern = re.sub(theirs, ours, pattern)  # Polars knows these, and Python does not.
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _parser.parse(pattern)
    except re.error:
        return None
    text = ""
    for letter in _letters(tree, count()):
        if len(text := text + letter) > _LONGEST:
            return None
    return text


def text_found_by(pattern: str) -> str | None:
    """For a pattern that Python searches for, as in a file's name. This one has been held against it."""
    text = text_matching(pattern)
    return text if text and re.search(pattern, text) else None


def _letters(tree: Iterable[tuple[Any, Any]], turn: Iterator[int]) -> Iterator[str]:
    for kind, detail in tree:
        match kind.name:
            case "LITERAL":
                yield chr(detail)
            case "ANY" | "NOT_LITERAL":
                yield _LETTERS[0][next(turn) % len(_LETTERS[0])]
            case "IN":
                yield _one_of(detail, next(turn))
            case "BRANCH":
                yield from _letters(detail[1][0], turn)
            case "SUBPATTERN":
                yield from _letters(detail[-1], turn)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, inner = detail
                own = count()
                for _ in range(least and max(least, min(most, _USUAL_REPEATS))):
                    yield from _letters(inner, own)


def _one_of(members: list[tuple[Any, Any]], turn: int) -> str:
    """A letter of a class such as [A-Z0-9]: a familiar one if there is any, and another at each turn."""
    spelled, own = "", ""
    for kind, detail in members:
        if kind.name == "NEGATE":
            spelled += "^"
        elif kind.name == "CATEGORY":
            spelled += _CLASSES[detail.name.removeprefix("CATEGORY_")]
        else:
            ends = [chr(end) for end in (detail if kind.name == "RANGE" else [detail])]
            spelled, own = spelled + "-".join(map(re.escape, ends)), own + ends[0]
    fitting = next(filter(None, (re.findall(f"[{spelled}]", letters) for letters in (*_LETTERS, own))), [""])
    return str(fitting[turn % len(fitting)])
