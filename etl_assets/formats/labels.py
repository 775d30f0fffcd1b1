"""The labels by which a row shows itself to be a total or a note.

A label is a whole cell of known words, since Total Energies and Colgate Total are the names in records.
"""

import re
from collections.abc import Iterable
from typing import Any

_SUM = "totals?|totaux|totaal|total[et]|totalen|sum|summ[ae]|suma|somme|(?:ins)?gesamt|razem|итого|合計|合计|总计"
_BEFORE = "grand|sub|net|gross|overall|report|file|batch|page|control|transactions?|gesamt|end|zwischen"
_AFTER = "amounts?|value|due|paid|sales|count|records?|rows?|lines?|items?|transactions?|g[eé]n[eé]ral|betrag"
_REST = r'[^"\t]*'
_NOTE_STARTS = (
    r"end of (?:file|report|data|list|statement|export)",
    r"(?:report )?(?:generated|printed|exported)(?: on | at | by |:| \d)",
    r"(?:sources?|notes?|quelle|disclaimer|(?:record|row) ?count|records|rows)\s*:",
    r"©|copyright (?:©|\(c\)|\d)",
    r"page \d+ of \d",
)
_NOTES = (
    r"(?:record|row) ?count|\(?\d+ (?:rows?|records?)(?: affected| selected| exported)?\.?\)?",
    r"\W*(?:eof|(?-i:TRAILER)|end of (?:file|report))\W*",
    r"(?:closing|ending) balance",
)

TOTAL = (
    rf"(?:(?:{_BEFORE})[ -]?)?(?:{_SUM})(?: ?(?:{_AFTER}))*(?:(?: for |\s*:){_REST}| ?\([^()]*\):?| \d+ (?:{_AFTER}))?"
)
_ANY = "|".join((TOTAL, f"(?:{'|'.join(_NOTE_STARTS)}){_REST}", *_NOTES))
_LOOKED_AT = 500


def has_label(text: str, values: Iterable[Any], label: str = _ANY) -> bool:
    """Whether a row starts with the label. Its `values` tell where its text is JSON, or has a rare delimiter."""
    first = next(filter(None, (str(value).strip() for value in values if value is not None)), "")
    gaps = "\t" if "\t" in text else ",;|"
    in_text = rf'(?i)(?:[\s{gaps}]|"")*+("?)(?:{label})\s*\1\s*(?:$|[{gaps}])'
    return bool(re.match(in_text, text[:_LOOKED_AT]) or re.fullmatch(f"(?i){label}", first[:_LOOKED_AT]))
