"""What each rule asks of a value or a record, in words for the sender."""

from etl_assets.columns.column import MOMENTS, Column
from etl_assets.columns.examples import as_the_sender_writes
from etl_assets.columns.moment_words import form_of
from etl_assets.core.notices import quoted
from etl_assets.pipeline.sections import Validate

REFUSED = "table"
"""The rule of a record that a table does not take."""
_UNKNOWN = "We do not know this value. Check it, and tell us if it is new."
BY_RULE = {
    "required": "A value is missing. Every record needs one.",
    "key": "A value is missing. We need it to tell records apart.",
    "matches": "The value is not in the form that we expect.",
    "unique": "An earlier record has the same value. Send each once.",
    "references": _UNKNOWN,
    "lookup": _UNKNOWN,
    "explode": "The value is not a list of items in the agreed form.",
    "fields": "The record has more or fewer fields than we expect. A value that holds the separator needs quotation "
    "marks around it.",
    "quote": "A quotation mark is out of place. Inside a quoted value, write it twice.",
    "width": "The line is too short, so a value may be cut off.",
    "header": "The header is repeated here. Send it once, at the top.",
    REFUSED: "This is the record that our table does not take.",
    "json": "The record is not a JSON object in the agreed form.",
    "xml": "The record's elements are not in the agreed form.",
}
OTHER = "We could not process this. Check the values, and tell us if they are right."
_TYPES = {
    "text": "The value has a character that we cannot store.",
    "integer": "The value must be a whole number.",
    "boolean": "The value must be yes or no, true or false, or 1 or 0.",
    "date": "The value must be a real date.",
    "timestamp": "The value must be a real date and time.",
    "json": "The value must be valid JSON.",
}


def asked_by(rule: str, column: Column, validation: Validate) -> str | None:
    """What a rule asks of this column, if its declaration says more than `BY_RULE` does."""

    def spelled(declared: str) -> str:
        return as_the_sender_writes(declared, column, validation.spelling)

    if rule == "type":
        return (_TYPES.get(column.type) or _number(column, validation)) + _how_to_write(column, validation)
    if rule == "one_of" and column.one_of:
        return f"The value must be one of these: {quoted(*map(spelled, column.one_of))}."
    if rule in ("min", "max") and (bound := getattr(column, rule)):
        words = ("before", "after") if column.type in MOMENTS else ("below", "above")
        return f"The value must not be {words[rule == 'max']} {spelled(bound)}."
    return None


def _number(column: Column, validation: Validate) -> str:
    if column.type == "decimal" and column.scale == 0 and not column.round:
        return _TYPES["integer"]
    if column.implied_point:
        form = f"in digits alone, of which the last {column.scale} are the decimals"
    else:
        form = f"with a {'point' if validation.decimal_mark == '.' else 'comma'} before any decimals"
        form += f", and at most {column.scale} of them" if column.type == "decimal" and not column.round else ""
    return f"The value must be a number {form}."


def _how_to_write(column: Column, validation: Validate) -> str:
    if marks := [mark for mark in column.marks if mark]:
        return f" Its sign is given by one of {quoted(*marks)}."
    written = f" Write it as {form}." if column.type in MOMENTS and (form := form_of(column)) else ""
    if column.type == "timestamp" and validation.timezone != "UTC":
        return f"{written} In the hour when the clocks change, it needs its offset from UTC."
    return written
