"""Writes the regular expressions that tell control rows from records."""

import re

_LONGEST_START = 40
ONLY_NUMBERS = r"\PL*$"
"""The end of a pattern for a label that nothing but numbers follow."""


def start_pattern(text: str) -> str:
    """A pattern for the row's text up to its first number, which the next file will have another of."""
    start = re.split(r"""["'(+\-$€£\s]*(?<![^\W\d])\d""", text.replace("\t", "\0"))[0].replace("\0", "\t")
    if start == text or not re.search(r"\w", start):
        whole = text.rstrip(",;|\t")
        pattern = literal(whole[:_LONGEST_START]) + (r"\W*$" if len(whole) <= _LONGEST_START else "")
        return "^" + re.sub(r"\d+(?= (?:rows?|records?)\b)", r"\\d+", pattern).replace(" rows ", " rows? ")
    if not re.search(r"[^\W\d]", text.removeprefix(start)):
        return f"^{literal(start)}{ONLY_NUMBERS}"
    # Such as "Total (4 sites),,47": the blank cells after the label tell it from a record.
    blanks = re.search(r"[,;|\t]{2,}(?=[\W\d]*\d)", text.removeprefix(start))
    return rf"^{literal(start)}[^\w,;|\t]*\d" + (f".*{literal(blanks[0])}" if blanks else "")


def with_group(pattern: str, name: str) -> str:
    """A start pattern in which the row's first number is a named group. Any other pattern stays as it is."""
    group = rf"(?P<{name}>\d+)"
    if pattern.endswith(ONLY_NUMBERS):
        return rf"{pattern.removesuffix(ONLY_NUMBERS)}\W*{group}{ONLY_NUMBERS}"
    return re.sub(r"(?<!\\)\\d\+?", lambda _: group, pattern, count=1)


def literal(text: str) -> str:
    escaped = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
    return escaped.replace("\t", r"\t").replace("\n", r"\n").replace("\r", r"\r")
