"""Says where things stand in a file as its sender sees them: sheets, positions, and rows that are not records."""

import re

from etl_assets.columns.column import Column
from etl_assets.columns.matching_text import text_found_by
from etl_assets.core.notices import element, quoted
from etl_assets.formats.common_keys import ControlRow

_LEADING_PART = re.compile(r'part "(.*?)"(?:, |$)')
_FILE_WITH_ROWS = re.compile(r"\.(xls\w?|ods|parquet|gz|pgp|gpg)$", re.IGNORECASE)
_VARIES = re.compile(r"(?<!\\)[.\[(|*+?{]|\\[dswDSWp]")
_BY_POSITION = {"first": "opening {}", "last": "closing {}", "any": "{} that is no record"}


def about_the_part(what: str, place: str, numbering: str) -> tuple[str, str]:
    """A notice's sentence and place, with the sheet or member moved from the start of the place into the sentence."""
    names: list[str] = []
    while found := _LEADING_PART.match(place):
        is_sheet = numbering == "row" and not _FILE_WITH_ROWS.search(found[1])
        names.insert(0, f"{'sheet' if is_sheet else 'file'} {quoted(found[1])}")
        place = place[found.end() :]
    if not (part := " of the ".join(names)):
        return what, place
    if subject := re.match(r"The (file|sheet)(?= [a-z])", what):
        return f"The {part}{what[subject.end() :]}", place
    return f"In the {part}, {what[:1].lower()}{what[1:]}", place


def characters(column: Column) -> str:
    return f"characters {column.at}" if len(column.span) > 1 else f"character {column.span.stop}"


def control_row(row: ControlRow, noun: str) -> str:
    """What it looks like, without an article. `noun` is the file's word for a line."""
    if row.element:
        return f"element {element(row.element)}"
    if not (text := " ".join((text_found_by(row.matches) or "").split())):
        return _BY_POSITION[row.position].format(noun)
    how = ("starts like", "has text like") if _VARIES.search(row.matches) else ("starts with", "has")
    return f"{noun} that {how[not row.matches.startswith('^')]} {quoted(text)}"


def control_value(row: ControlRow, name: str, line: int, noun: str, *, fixed_width: bool) -> str:
    """Where one of its columns is. `line` is 0 if it is not known, or there are several."""
    column = row.columns[name]
    if row.element:
        return f"the value of {quoted(*column.headers(name))} in {element(row.element)}"
    whole = f"{noun} {line}" if line else f"the {control_row(row, noun)}"
    if not column.at:
        return f"the value in {whole}"
    return f"the value in {characters(column) if fixed_width else f'column {column.at}'} of {whole}"
