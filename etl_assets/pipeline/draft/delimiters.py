"""Tells from a text sample's first lines whether a rare delimiter splits it, or nothing but fixed widths."""

import re
from collections import Counter

from etl_assets.formats.csv_start import Head
from etl_assets.formats.headers import SAMPLED
from etl_assets.formats.kinds import DELIMITERS

_SELDOM_IN_VALUES = "^~¦§¬þ\x01\x1e\x1f"
_MOST = 0.8
_SHORT = 20
"""Lines shorter than this, under a plain name, are the values of one column."""


def rare_delimiter(head: Head) -> str | None:
    """The sample's delimiter, if it is none of the usual ones.

    A sign that values can hold too, such as # or a colon, counts only if a first line of names has it.
    """
    lines = _lines(head)
    if several := _several_signs(lines):
        return several
    first = next(iter(lines), "")
    in_names = "" if re.search(r"\d", first) else "".join(each for each in "!#*:`\\" if each in first)
    rare = [each for each in _SELDOM_IN_VALUES + in_names if each in head.text]
    best, _ = head.steadiest(DELIMITERS + "".join(rare))
    if best not in rare:
        return None
    rows = head.sample(best)
    return best if sum(row.filled > 1 for row in rows) * 2 > len(rows) else None


def _several_signs(lines: list[str]) -> str | None:
    """A delimiter such as ~|~ or ||, which most lines have equally often, and whose signs they have nowhere else."""
    runs = Counter(run for line in lines for run in re.findall(r"[|~^:;#*!@$%&<>]+", line))
    if not runs or len(best := runs.most_common(1)[0][0]) < 2:
        return None
    # Blank fields make a run of a plain delimiter too, but then the header has it alone.
    rows = [line for line in lines if best in line]
    if len(rows) * 2 <= len(lines) or any(sign in rows[0].replace(best, "") for sign in set(best) & set(DELIMITERS)):
        return None
    steady = Counter(line.count(best) for line in rows).most_common(1)[0][1] >= _MOST * len(rows)
    return best if steady and not _is_delimited([line.replace(best, " ") for line in lines]) else None


def is_split_by_spaces(head: Head) -> bool:
    """Whether single spaces cut every row alike, with a name over a number. Two words alone may be one value."""
    lines, rows = _lines(head), head.sample(" ")
    if len(rows) < 2 or _is_delimited(lines) or any(row.filled != len(rows[0].cells) for row in rows):
        return False
    if len(rows[0].cells) < 2 or re.search(r"\d", rows[0].text) or any(row.filled < row.width for row in rows):
        return False
    columns = zip(*(row.cells for row in rows[1:]), strict=False)
    numbers = sum(all(re.fullmatch(r"[-+]?\d[\d.]*", cell) for cell in column) for column in columns)
    return numbers >= (1 if rows[0].text.islower() or rows[0].filled > 2 else 2)


def is_fixed_width(head: Head) -> bool:
    lines = _lines(head)
    body = lines[1:-1] if len(lines) > 3 else lines  # A head and a trailer have layouts of their own.
    body = [line for line in body if not line.startswith("\f")] or body
    if len(lines) < 2 or _is_delimited(lines):
        return False
    length, alike = Counter(map(len, body)).most_common(1)[0]
    one_length = alike >= _MOST * len(body)
    named = re.fullmatch(r"(?!.*  )\D{1,30}", lines[0])
    if any(re.search(r"\S  +\S", line) for line in body):
        return (one_length or _is_aligned(body)) and not (named and length < _SHORT)
    # Packed fields look like one long value, such as a hash.
    return one_length and length >= _SHORT and not (named or re.fullmatch(r"[-0-9]*[a-f][-0-9a-f]*", lines[0]))


def _lines(head: Head) -> list[str]:
    return [line for line in re.split("[\r\n]+", head.text, maxsplit=SAMPLED)[:SAMPLED] if line.strip()]


def _is_delimited(lines: list[str]) -> bool:
    """Whether most lines have a delimiter equally often.

    A lone comma, as in "Lee, Ann" or 1,50, counts only if the header has one too.
    """
    for delimiter in DELIMITERS:
        pattern = r",(?! [^ ])(?!(?<=\d,)\d)" if delimiter == "," and "," not in lines[0] else re.escape(delimiter)
        counts = Counter(len(re.findall(pattern, line)) for line in lines)
        if any(count and rows * 2 >= len(lines) for count, rows in counts.items()):
            return True
    return False


def _is_aligned(lines: list[str]) -> bool:
    """Whether most lines are padded, and have a value that starts, or ends, at the same place."""
    gaps = [gap for line in lines for gap in re.finditer(r"(?<=\S) +(?=\S)", line[:1_000])]
    starts, ends = Counter(gap.end() for gap in gaps), Counter(gap.start() for gap in gaps)
    padded = sum("  " in line.strip() for line in lines)
    return padded * 2 > len(lines) and max([*starts.values(), *ends.values()], default=0) >= _MOST * len(lines)
