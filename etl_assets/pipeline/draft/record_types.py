"""Finds the head and the trailer of a text file by the record type that starts each line, such as H, D and T."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from etl_assets.pipeline.draft.patterns import literal

_TAGS = {
    "head": r"(?P<clear>H|HD|FH|HDR|HEAD|HEADER)|A|0{1,3}|0{0,2}1|10",
    "tail": r"(?P<clear>T|TR|FT|TRL|TLR|TRLR|TRAILER|TAIL|FTR|FOOTER|EOF)|END|F|Z|9[09]{0,2}|0?[39]",
}
"""A tag that is not clear may be a record's value, unless the records have a type too."""
_LONGEST_TAG = 7
_MOST_TYPES = 6
_COMPARED = 200
_PADDING = r"^9{20,}\s*$"


class ControlPattern(NamedTuple):
    """Rows that are not records."""

    kind: str
    pattern: str
    sure: bool


@dataclass(frozen=True)
class Lines:
    """Lines that are not blank."""

    texts: pl.Series
    delimiter: str = ""
    """Empty in fixed width, where each character counts as a cell."""
    quote: str = '"'

    def tags(self, length: int) -> pl.Series:
        """Each line's record type: its first field or, in fixed width, its first `length` characters."""
        if self.delimiter:
            return self.texts.str.split(self.delimiter).list.first().str.strip_chars(f" {self.quote}")
        return self.texts.str.head(length)

    def pattern(self, tag: str) -> str:
        if not self.delimiter:
            return f"^{literal(tag)}"
        quote = f"{self.quote}?" if self.texts.str.starts_with(self.quote).any() else ""
        space = " *" if self.texts.str.contains(f"^(?: |{self.quote}?{literal(tag)} )").any() else ""
        return f"^{space}{quote}{literal(tag)}{quote}{space}(?:{literal(self.delimiter)}|$)"

    def differs(self, text: str, records: Sequence[str], share: float = 0) -> bool:
        """Whether a line has a number where no record has one, or lacks more than `share` of those that all have."""
        own, others = self.numbers(text), [self.numbers(record) for record in records[:_COMPARED]]
        if not others:
            return False
        usual = set.intersection(*others)
        return len(usual - own) > share * len(usual) or bool(self.delimiter and own - set.union(*others))

    def numbers(self, text: str) -> set[int]:
        """The positions of the line's cells that are numbers."""
        quoted = f"{self.quote}[^{self.quote}]*{self.quote}"
        cells = re.sub(quoted, self._unquoted, text).split(self.delimiter) if self.delimiter else text
        return {at for at, cell in enumerate(cells) if re.fullmatch(r"\W*\d[\W\d]*", cell)}

    def _unquoted(self, quoted: re.Match[str]) -> str:
        return quoted[0].replace(self.delimiter, "")


def control_patterns(lines: Lines) -> list[ControlPattern]:
    """The rows that their record type marks as no records, in the order in which their patterns must be tried."""
    is_padding = lines.texts.str.contains(_PADDING)
    lines = replace(lines, texts=lines.texts.filter(~is_padding))
    if len(lines.texts) < 3:
        return []
    ends = {kind: found for kind, at in (("head", 0), ("tail", -1)) if (found := _end(lines, kind, at))}
    marked = [ControlPattern(kind, lines.pattern(tag), sure or len(ends) == 2) for kind, (tag, sure) in ends.items()]
    if len(ends) == 2:
        marked += _between(lines, max(_type_length(tag) for tag, _ in ends.values()))
    return [ControlPattern("padding", _PADDING, sure=True)] * (is_padding.any() and bool(marked)) + marked


def lacks_header(lines: Lines) -> bool:
    """Whether the line below the head is a record: it has the records' type, or is the only one and has a number."""
    tags = lines.tags(1)[1:-1]
    return bool(tags[0] == _record_type(tags) or (len(tags) == 1 and lines.numbers(lines.texts[1])))


def _end(lines: Lines, kind: str, at: int) -> tuple[str, bool] | None:
    """The tag of the first or the last line if it marks that kind of row, and whether it cannot be a record."""
    text = lines.texts[at]
    starts = {replace(lines, texts=pl.Series([text])).tags(length + 1)[0] for length in range(_LONGEST_TAG)}
    # Digits after a type's own are the start of a value, and letters are the rest of a word.
    for tag in sorted(starts, key=len, reverse=not text[0].isdigit()):
        if not (known := re.fullmatch(_TAGS[kind], tag, re.IGNORECASE if len(tag) > 2 else 0)):
            continue
        if (lines.tags(len(tag)) == tag).sum() > 1 or (at == 0 and lines.delimiter and _has_names(lines)):
            continue
        inner, types = lines.texts[1:-1], lines.tags(_type_length(tag))[1:-1]
        record_type = _record_type(types)
        records = (inner.filter(types == record_type) if record_type else inner).tail(_COMPARED).to_list()
        is_word = bool(known["clear"]) and len(tag) > 2
        if lines.differs(text, records) and (record_type or known["clear"]):
            return tag, is_word or bool(record_type and (known["clear"] or not lines.delimiter))
        if is_word or (known["clear"] and record_type and types.n_unique() == 1):
            return tag, False
    return None


def _has_names(lines: Lines) -> bool:
    """Whether the first line is a header: it has no number, and as many fields as the second."""
    first, second = (text.split(lines.delimiter) for text in lines.texts[:2])
    return len(first) == len(second) and not any(re.fullmatch(r"[\W\d]*\d\W*", cell) for cell in first)


def _type_length(tag: str) -> int:
    return len(tag) if tag.isdigit() else 1


def _record_type(tags: pl.Series) -> str | None:
    """The most common tag, if there are just a few."""
    tag, count = tags.value_counts().sort("count", tags.name, descending=[True, False]).row(0)
    return str(tag) if count > 1 and tags.n_unique() <= min(_MOST_TYPES, len(tags) - 1) else None


def _between(lines: Lines, length: int) -> Iterator[ControlPattern]:
    """The types with a layout of their own, such as the head and the total of a section."""
    inner, tags = lines.texts[1:-1], lines.tags(length)[1:-1]
    if record_type := _record_type(tags):
        records = inner.filter(tags == record_type).head(_COMPARED).to_list()
        for tag in tags.unique(maintain_order=True):
            texts = inner.filter(tags == tag).head(_COMPARED)
            if tag != record_type and re.fullmatch(r"\w{1,7}", tag) and all(lines.differs(t, records) for t in texts):
                yield ControlPattern(f"type_{tag.lower()}", lines.pattern(tag), sure=False)
