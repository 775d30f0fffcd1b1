"""The two ways in which a cell's number format changes what it means: zeros that pad a code, and a percent sign."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]?|[\\_*].|general|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?[0-9]+(?:\.[0-9]+)?)\s*\]")
_COMPARE: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_Condition = tuple[str, float] | None
_BY_SIGN: dict[int, list[_Condition]] = {1: [None], 2: [(">=", 0), None], 3: [(">", 0), ("<", 0), None]}
"""By the count of sections, the numbers that each is for unless it has a condition of its own."""
_DIGIT_PLACES = ("0", "#", "?")
_IN_A_MOMENT = frozenset("dDmMyYhHsS")
_NOT_IN_A_CODE = _IN_A_MOMENT.union(",%/@eE")
"""Unquoted, these make an amount, a fraction, a power of ten or a date."""


@dataclass(frozen=True)
class _Section:
    """The part of a format that is for some of the numbers, such as the negative ones."""

    tokens: tuple[str, ...]
    condition: _Condition

    @property
    def whole(self) -> tuple[str, ...]:
        return self.tokens[: self.tokens.index(".")] if "." in self.tokens else self.tokens

    @property
    def pads(self) -> bool:
        """A zero before the last digit's place pads, whether it is a place itself or is written out in front."""
        places = [at for at, token in enumerate(self.whole) if token in _DIGIT_PLACES]
        if not places or not _NOT_IN_A_CODE.isdisjoint(self.tokens):
            return False
        front = "".join(map(_literal, self.whole[: places[0]]))
        return "0" in self.whole[: places[-1]] or bool(re.search("(?<![0-9])0", front))

    def padded(self, value: float) -> str | None:
        fraction = self.tokens[len(self.whole) :]
        before, _, after = format(Decimal(repr(value)).normalize(), "f").partition(".")
        if len(after) > sum(token in _DIGIT_PLACES for token in fraction):
            return None
        return "".join(_filled(self.whole[::-1], before[::-1])[::-1] + _filled(fraction, after))


def _filled(tokens: tuple[str, ...], digits: str) -> list[str]:
    """The digits in their places, outwards from the point. The last place takes all that are left."""
    places = [at for at, token in enumerate(tokens) if token in _DIGIT_PLACES]
    shown = [_literal(token) for token in tokens]
    for count, at in enumerate(places):
        own = digits[count:][::-1] if at == places[-1] else digits[count : count + 1]
        shown[at] = own or ("0" if tokens[at] == "0" else "")
    return shown


def _literal(token: str) -> str:
    """Colours, locales and spacing show nothing."""
    return (
        token.strip('"') if token[0] == '"' else token[1:] if token[0] == "\\" else "" if token[0] in "[_*" else token
    )


class NumberFormat:
    """A format code as Excel spells it, such as `00000` or `0.0%;(0.0%)`."""

    def __init__(self, code: str) -> None:
        parts: list[list[str]] = [[]]
        for token in _TOKEN.findall(code):
            if token == ";":
                parts.append([])
            else:
                parts[-1].append(token)
        parts = [part for part in parts[:3] if "@" not in part] or [[]]
        self._sections = [
            _Section(tuple(part), _condition(part) or usual)
            for part, usual in zip(parts, _BY_SIGN[len(parts)], strict=True)
        ]
        self.pads = any(section.pads for section in self._sections)
        self.has_percent = any("%" in section.tokens for section in self._sections)
        self.is_duration = any(re.fullmatch(r"(?i)\[(h+|m+|s+)\]", token) for token in parts[0])
        self.is_moment = not _IN_A_MOMENT.isdisjoint(parts[0])

    def _section(self, value: float) -> _Section:
        for section in self._sections:
            if not section.condition or _COMPARE[section.condition[0]](value, section.condition[1]):
                return section
        return _Section((), None)

    def is_percent(self, value: float) -> bool:
        """Whether the sheet shows a hundred times the value. A % in quotes is only a label."""
        return "%" in self._section(value).tokens

    def padded(self, value: float) -> str | None:
        """The code as the sheet shows it. None if it is not padded, or if that would hide a digit or a sign."""
        section = self._section(value)
        return section.padded(value) if value >= 0 and section.pads else None


BUILT_IN = {9: "0%", 10: "0.00%", 67: "0%", 68: "0.00%"} | dict.fromkeys([*range(14, 23), 45, 47], "d")
"""Excel's numbered formats that show a percentage, a date or a time. None pads, and any date stands for all."""


def _condition(tokens: list[str]) -> _Condition:
    return next(((found[1], float(found[2])) for token in tokens if (found := _CONDITION.fullmatch(token))), None)
