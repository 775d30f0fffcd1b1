"""The labels by which a row shows itself to be a title, a total or a note.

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
    r"(?:report )?(?:generated|printed|exported)(?: on| at| by)?",
)

TOTAL = (
    rf"(?:(?:{_BEFORE})[ -]?)?(?:{_SUM})(?: ?(?:{_AFTER}))*(?:(?: for |\s*:){_REST}| ?\([^()]*\):?| \d+ (?:{_AFTER}))?"
)
STATISTIC = r"(?:averages?|avg|mean|median|minimum|maximum|count|(?:(?:number|no\.?) of )?(?:records|rows))\.?:?"
NOTE = "|".join((f"(?:{'|'.join(_NOTE_STARTS)}){_REST}", *_NOTES))
YEAR = r"(?:19|20)\d\d"
_ANY = f"{TOTAL}|{STATISTIC}|{NOTE}"
_TITLE = (
    r"(?:account|report|statement|customer|company)(?: (?:name|number|no\.?|id|date|period|type))?|iban|sort code"
    r"|(?:opening|starting|beginning|available|current) balance|period|date|from|to|currency|title|(?:run|created) \w+"
)
_SIGN_OFF = r"(?-i:T|TR|TRL|TRLR|TLR|FT|FTR)|footer|trailer|end|(?:\w+ )?balance|(?:\w+ ){1,2}(?:by|on|at)|[#*]+ .*"
_LOOKED_AT = 500


def is_title_label(cell: str) -> bool:
    """Whether the cell names the value beside it, as in the lines above a statement."""
    return bool(re.fullmatch(f"(?i)[^:]+:|{_TITLE}|{_ANY}", cell.strip()[:_LOOKED_AT]))


def is_footer_label(cell: str) -> bool:
    """Whether the cell names a trailer or the value beside it, as in `Prepared by`. It may be a name in a record."""
    return is_title_label(cell) or bool(re.fullmatch(f"(?i){_SIGN_OFF}", cell.strip()[:_LOOKED_AT]))


def has_label(text: str, values: Iterable[Any], label: str = _ANY) -> bool:
    """Whether a row starts with the label. Its `values` tell where its text is JSON, or has a rare delimiter."""
    first = next(filter(None, (str(value).strip() for value in values if value is not None)), "")
    gaps = "\t" if "\t" in text else ",;|"
    in_text = rf'(?i)(?:[\s{gaps}]|"")*+("?)(?:{label})\s*\1\s*(?:$|[{gaps}])'
    return bool(re.match(in_text, text[:_LOOKED_AT]) or re.fullmatch(f"(?i){label}", first[:_LOOKED_AT]))
