"""Fixed width: finds the lines around the records, and proposes columns from what each position holds."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import polars as pl

from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.formats.headers import free_name
from etl_assets.formats.labels import TOTAL, has_label
from etl_assets.pipeline.draft.control import add_control_pattern, add_control_row, has_room_for_control
from etl_assets.pipeline.draft.gaps import DAY, gap_between
from etl_assets.pipeline.draft.record_types import Lines
from etl_assets.pipeline.draft.retries import scan
from etl_assets.pipeline.draft.sample import Line, Sample

_RULE = r"^[-=_+ ]{3,}$"
_MOST_TITLES = 10
_MOST = 0.5
"""A record may lack a few of the usual digits, as the first ids do."""
_OPEN_END = 999
"""Where a last text column ends if lines end with their text, which a later file may have more of."""
_CHECK = "Does each at below agree with the layout of the sender?"


class Proposal(NamedTuple):
    spans: dict[str, range]
    """By header."""
    doubt: str
    """What to ask, unless the line of names shows where each column ends."""


def find_outer_lines(sample: Sample) -> None:
    """Add titles, the line of names, rules and closing totals to the sample's `control`."""
    rules = sample.lines().filter(pl.col("text").str.contains(_RULE))
    if rules.height:
        add_control_pattern(sample, "rule", _RULE)
    while has_room_for_control(sample) and (found := sample.lines()).height > 2:
        line, text = found.row(-1)
        label = re.split(r"\s\s+|\s(?=[-$€£]?[\d.,]+\s*$)", text.strip())[0]
        is_odd = Lines(found["text"]).differs(text, _middle(found["text"]), _MOST)
        if not (has_label(label, ()) or (is_odd and re.match(r"\W*[^\W\d]+\b", text) and found.height > 4)):
            break
        kind = "total" if has_label(label, (), TOTAL) else "note"
        add_control_row(sample, kind, Line(line, text, {}), sure=has_label(label, ()))
    _find_top_lines(sample, rules)
    scan(sample)


def _middle(texts: pl.Series) -> list[str]:
    """Lines that are taken to be records."""
    return texts[min(len(texts) // 3, _MOST_TITLES) : -1].head(200).to_list()


def _find_top_lines(sample: Sample, rules: pl.DataFrame) -> None:
    found = sample.lines()
    top = [Line(line, text, {}) for line, text in found.head(min(_MOST_TITLES, found.height - 1)).rows()]
    lines, records = Lines(found["text"]), _middle(found["text"]) or [found["text"][-1]]
    worded = [row for row in top if not re.search(r"\d", row.text) and len(row.text.split()) > 1]
    numbered = [each for each in records if re.search(r"\d", each)]
    # A blank where the records have digits shows nothing, since a record's number may be blank too.
    clear = [row for row in worded if lines.differs(row.text.ljust(_OPEN_END).replace(" ", "0"), numbered)]
    above = takewhile(lambda row: row in worded or lines.differs(row.text, numbered), top)
    first = [row for row in top[:1] if row in worded and "head" not in sample.control]
    names = [row for row in above if row in clear][-1:] or clear[:1] or first
    for row in top:
        is_odd = lines.differs(row.text, records, _MOST)
        if row in names:
            sample.names = row.text
            sample.rule = next((text for line, text in rules.rows() if line == row.line + 1), "")
            name = add_control_row(sample, "names", row, sure=bool(clear) or bool(rules.height))
            if found["text"].str.starts_with("\f").any():  # They come again on each page.
                sample.control[name]["matches"] = sample.control[name]["matches"].replace("^", r"^\f?", 1)
            return
        if not (names or (is_odd and len(records) > 2)):
            return
        add_control_row(sample, "top", row, sure=bool(names) and is_odd)


def propose(samples: Sequence[Sample]) -> Proposal:
    """Propose the columns of a fixed-width file. Every character is in some column, so a wrong proposal loses none."""
    texts = pl.concat([sample.lines()["text"] for sample in samples])
    if texts.is_empty():
        raise Held(f"{samples[0].name}: the sample has no records, so nothing shows where its columns are.")
    names, width = samples[0].names, max(texts.str.len_chars().unique())
    if width > Limits().columns:
        raise Limits().exceeded("columns", "the length of a line of fixed width")
    kinds = "".join(_kind(set(texts.str.slice(at, 1).unique())) for at in range(width))
    # Dashes without a break only decorate.
    rule = samples[0].rule if len(samples[0].rule.split()) > 1 else ""
    for sign, line in (("r", rule), ("n", names)):
        kinds = "".join(sign if kind == " " and line[at : at + 1].strip() else kind for at, kind in enumerate(kinds))
    runs = _runs(kinds, names)
    spans = runs if names else [span for run in runs for span in _unpacked(run, kinds, texts)]
    if not names and "head" in samples[0].control and len(spans[0]) > 1 and _is_one_letter(texts):
        spans[:1] = range(1), range(1, spans[0].stop)
    lengths = texts.str.len_chars().unique()
    is_ragged = lengths.is_between(spans[-1].start, width, closed="none").any()
    is_open = is_ragged or ("a" in kinds[spans[-1].start :] and (bool(names) or len(lengths) > 1))
    gaps = [gap_between(left, right, texts, names, rule) for left, right in pairwise(spans)]
    cuts = [0, *(gap.cut for gap in gaps), max(width, _OPEN_END * is_open)]
    found: dict[str, range] = {}
    for number, (span, cut) in enumerate(zip(spans, pairwise(cuts), strict=True), 1):
        name = names[span.start : span.stop if number < len(spans) else None].strip()
        found[free_name(name or f"column_{number}", found)] = range(*cut)
    if not names or any(re.search(r"\s\s", name) for name in found):
        return Proposal(found, f"{_CHECK} Then write fixed.")
    doubts = [
        f"where {left} ends and {right} starts"
        for (left, right), gap in zip(pairwise(found), gaps, strict=True)
        if not gap.sure
    ]
    return Proposal(
        found, f"The sample does not show {', nor '.join(doubts)}. {_CHECK} Then write fixed." * bool(doubts)
    )


def _is_one_letter(texts: pl.Series) -> bool:
    return texts.str.head(1).n_unique() == 1 and texts[0][0].isalpha()


def _kind(characters: set[str]) -> str:
    """One sign for what a position holds in all lines: blank, 0, 9 for any digit, a point, a sign, or a letter."""
    filled = characters - {"", " "}
    if not filled:
        return " "
    if filled == characters and all(map(str.isdecimal, filled)):
        return "0" if filled == {"0"} else "9"
    if characters in ({"."}, {","}):
        return "."
    if filled <= {"+", "-"}:
        return "-"
    return "a" if any(map(str.isalpha, filled)) else "?"


def _runs(kinds: str, names: str) -> list[range]:
    """What stands between positions that are always blank. One such blank may be a space in every line's text."""
    runs: list[range] = []
    for run in re.finditer(r"\S+", kinds):
        follows_closely = bool(runs) and run.start() - runs[-1].stop == 1
        if names:
            # A word with nothing below it belongs to the heading that is one space away.
            is_word = follows_closely and {"n"} in (set(run[0]), set(kinds[runs[-1].start : runs[-1].stop]))
            is_rest = is_word or not names[run.start() : run.end()].strip()
        else:
            is_rest = follows_closely and "a" in run[0] and "a" in kinds[runs[-1].start : runs[-1].stop][-2:]
        runs.append(range(runs.pop().start if runs and is_rest else run.start(), run.end()))
    return runs


def _unpacked(run: range, kinds: str, texts: pl.Series) -> Iterator[range]:
    """Values with nothing between them: they change from letters to digits, are dates, or start with zeros."""
    own = kinds[run.start : run.stop]
    if "a" not in own and not re.search("[09]{9}", own):
        yield run
        return
    own = re.sub(r"[09]{4}-[09]{2}-[09]{2}", "d" * 10, own)
    cuts = {run.start, run.stop} | {run.start + at for day in re.finditer("d{10}", own) for at in day.span()}
    for digits in re.finditer(r"(?:-|(?<![a?])\?+)?[09]+(?:\.[09]+)?", own):
        if len(digits[0]) > 2:
            start, stop = (run.start + at for at in digits.span())
            cuts |= {start, stop, *_among_digits(range(start, stop), kinds, texts)}
    yield from (range(*cut) for cut in pairwise(sorted(cuts)))


def _among_digits(digits: range, kinds: str, texts: pl.Series) -> Iterator[int]:
    at = digits.start
    while at < digits.stop:
        if at + 8 <= digits.stop and texts.str.slice(at, 8).str.contains(DAY).all():
            yield from (at, at + 8)
            at += 8
            continue
        if at > digits.start and re.match("900+9", kinds[at - 1 : digits.stop]):
            yield at
        at += 1
