"""What the sender of a file is told about the whole of it. These words name nothing of the pipeline or our machines."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Notice:
    """One finding, in words for the sender. These fields are a stored format."""

    what: str
    ask: str = ""
    """What the sender should send next."""
    place: str = ""
    found: str = ""
    """A sentence that quotes the file. It may quote a record, so it is left out where any column is sensitive."""
    record: tuple[str, int] | None = None
    """The batch and line of a record to show with it. An empty batch stands for the one that is being loaded."""

    def __str__(self) -> str:
        return f"{self.what} ({self.place})" if self.place else self.what

    def at(self, line: object) -> Self:
        return self.within(f"line {line}")

    def within(self, place: str) -> Self:
        return replace(self, place=", ".join(filter(None, (place, self.place))))


AGAIN = "Export the whole file again, and send it."
AS_AGREED = "Send the file in the agreed form. If the form has changed, tell us."
CORRECT = "Correct the problems that are listed below, and send the whole file again under the same name."
CONFIRM = "Tell us if the file is right as it is. If it is not, send a corrected one."
WAIT = "Nothing for now. We will look into it, and tell you if we need another file."
COMPARISONS = {
    "=": "must be",
    "<>": "must differ from",
    "<": "must be less than",
    "<=": "must be at most",
    ">": "must be more than",
    ">=": "must be at least",
}
MARKED_COLUMN = re.compile("⟦(.*?)⟧")
"""What `header_of` makes."""
MARKED_CONTROL = re.compile(r"⟪(?P<row>[^⁞]*)⁞(?P<column>[^⁞]*)⁞(?P<line>[0-9]+)⁞(?P<rule>\w*)⟫")
"""What `of_control_row` makes."""
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}

UNEXPLAINED = Notice("One of our checks stopped the file.", WAIT)
"""For every hold that has no notice of its own."""
DAMAGED = Notice("The file is cut off or damaged, or is not the kind of file that its name says.", AGAIN)
CUT_OFF = Notice("The file seems to be cut off.", AGAIN)
EMPTY = Notice("The file is empty.", AGAIN)
EMPTY_SHEET = Notice("The sheet is empty.", "Fill that sheet in or remove it, and send the workbook again.")
MALFORMED = Notice("The file is cut off, or breaks the rules of its format.", AGAIN)
OPEN_QUOTE = Notice(
    "A quotation mark is never closed, so the file may be cut off.",
    f"{AGAIN} Inside a quoted value, write a quotation mark twice.",
)
OTHER_KIND = Notice("The file is not of a kind that we can read, or is not the kind that its name says.", AS_AGREED)
OTHER_LAYOUT = Notice("The file is not laid out as we expect.", AS_AGREED)
OTHER_ENCODING = Notice("The file has characters that we cannot read.", "Save it in the agreed encoding, and send it.")
PASSWORD = Notice("We cannot open the file, which seems to have a password.", "Send it without a password.")
NOT_ENCRYPTED = Notice("The file is not encrypted as we agreed.", "Encrypt it with our current key, and send it.")
NOT_SIGNED = Notice(
    "The file has no signature that we know.", "Sign it and send it again. If your key has changed, tell us."
)
TOO_LARGE = Notice("The file, or something in it, is larger than we can take.", WAIT)
UNCALCULATED = Notice(
    "A formula has never been calculated, so its cell has no value.", "Recalculate the workbook, save it, and send it."
)
ABOVE_HEADER = Notice("A row above the header looks like a record.", "Send the file with its header first.")
NO_HEADER = Notice("The first row looks like a record, where we expect the header.", AS_AGREED)
MOVED_HEADER = Notice("The header comes again, with its columns moved.", "Send each table as a file of its own.")
SHIFTED = Notice(
    "The records have more fields than the header, so their values may have shifted.",
    "Put quotation marks around each value that holds the separator, and send the file again.",
)
NO_FOOTER = Notice("A line that we expect, such as a trailer, is missing, so the file may be cut off.", AGAIN)
MISPLACED_RECORD = Notice("A record stands before the file's opening line or after its closing line.", AGAIN)
ENTITIES = Notice(
    "The file uses entities of its own (<!ENTITY>), which we do not expand.",
    "Send it with their text written out.",
)
SPREAD_JSON = Notice(
    "The file has JSON values that are spread over several lines, where we expect one record on each line.",
    "Send it with each record on a line of its own.",
)
NO_LINE_ENDS = Notice(
    "The file is one long line, where we expect one record on each line.",
    "Send it with a line end after each record. If the form has changed, tell us.",
)
ENCRYPTED = Notice("The file is encrypted, and we expect one that is not.", "Send it as before, or ask us for a key.")
LONG_DURATION = Notice(
    "A cell is formatted as a duration, and its number is too large for one.",
    "Correct that cell's number or format, and send the workbook again.",
)
RECORD_OR_TOTAL = Notice(
    "We cannot tell whether this is a record, or a total or a note.",
    "Tell us which it is. If it is a total, check that it is the sum of its records.",
)
NOT_CONVERTED = Notice(
    "We could not convert the file into a form that we can read.",
    "Check that it is complete and made as your earlier files were. If so, tell us. If not, send it again.",
)


def repeated_header(*headers: str) -> Notice:
    return Notice(
        f"Two columns have the same meaning or name: {quoted(*dict.fromkeys(headers))}.",
        "Rename one of them or leave it out, and send the file again.",
    )


def missing_headers(nearest: Mapping[str, str | None], others: Sequence[str]) -> Notice:
    """`nearest` has each missing header, with the file's that is most like it. `others` are the unknown ones."""
    what = f"We cannot find the column{'s' if len(nearest) > 1 else ''} {quoted(*nearest)}."
    what += "".join(f" Perhaps {quoted(found)} stands for {quoted(name)}." for name, found in nearest.items() if found)
    return Notice(
        what,
        "Send the file with a header that has the names we look for. If you have renamed one, tell us.",
        found=f"The header that we found has {quoted(*others)}, which we do not know." if others else "",
    )


def other_separator(expected: str, found: str) -> Notice:
    expected, found = (_SEPARATORS.get(one, quoted(one)) for one in (expected, found))
    return Notice(
        f"The file has {found} between its columns, and we expect {expected}.",
        f"Save it with {expected} between the columns, and send it again. If the change is to stay, tell us.",
    )


def other_kind(expected: str) -> Notice:
    what = f"We expect a file of the kind {quoted(expected)}, and the content of this one is of another kind."
    return Notice(what, "Open the file to see that it is the one you meant, and send it as the kind that we expect.")


def other_name(example: str | None) -> Notice:
    what = "The name of the file is not in the form that we expect."
    if not example:
        return Notice(what, "Send it again, named as your earlier files were, or ask us for the form.")
    like = "such as" if re.fullmatch(r"\w.*\.[a-z]+", example) else "that has a part such as"
    return Notice(what, f"Send it again under a name {like} {quoted(example)}, with your own dates, numbers or codes.")


def no_such_part(noun: str, wanted: Sequence[str], found: Sequence[str]) -> Notice:
    """Of the sheets of a workbook, or the files of an archive."""
    return Notice(
        f"We look for a {noun} named {name_patterns(wanted)}, and found only {quoted(*found)}.",
        f"Give the {noun} the name that we look for, and send the file again. If the name has changed, tell us.",
    )


def name_patterns(patterns: Sequence[str]) -> str:
    return quoted(*patterns) + " (where * stands for any text)" * ("*" in "".join(patterns))


def no_such_element(path: str, found: Sequence[str]) -> Notice:
    instead = joined(list(map(element, found)))
    return Notice(f"We look for the records at {element(path)}, and found {instead} instead.", AS_AGREED)


def stray_elements(path: str, records: str) -> Notice:
    return Notice(
        f"We read the records at {element(records)}. The file also has {element(path)}, which we do not know.",
        f"Send it without {element(path.rpartition('.')[2])}, or tell us what those elements are.",
    )


def no_control_row(row: str) -> Notice:
    return Notice(
        f"We cannot find the {of_control_row(row)}, so the file may be cut off.",
        "Check that the file is complete, and send it again. If the form has changed, tell us.",
    )


def bad_control_value(row: str, column: str, line: int, rule: str, value: str | None) -> Notice:
    """`value` is None if it is blank or must not be shown."""
    return Notice(
        f"We cannot use {of_control_row(row, column, line)}. {of_control_row(row, column, rule=rule)}",
        "Correct that value, and send the whole file again.",
        found=f"The file has {quoted(value)} there." if value else "",
    )


def no_such_list(path: str, found: Sequence[str]) -> Notice:
    instead = f"lists only under {quoted(*found)}" if found else "no list"
    return Notice(f"We look for the records in a list under {quoted(path)}, and found {instead}.", AS_AGREED)


def several_parts(noun: str, found: Sequence[str]) -> Notice:
    return Notice(
        f"We cannot tell which {noun} has the records: {quoted(*found)}.",
        f"Send it with one such {noun}, or tell us which to read.",
    )


def too_few_columns(expected: int, found: int) -> Notice:
    return Notice(f"We expect at least {expected:,} columns, and the rows have {found:,}.", AS_AGREED)


def header_of(column: str) -> str:
    """For code that knows a column only by our name. The engine puts the sender's header in its place."""
    return f"⟦{column}⟧"


def of_control_row(row: str, column: str = "", line: int = 0, rule: str = "") -> str:
    """Like `header_of`. The engine says what the row looks like, where its `column` is, or what that `rule` asks."""
    return f"⟪{row}⁞{column}⁞{line}⁞{rule}⟫"


def element(path: str) -> str:
    """A path in XML, as the tags that lead to it."""
    return "".join(f"<{name[:100]}>" for name in path.split("."))


def quoted(*names: str, most: int = 20) -> str:
    return joined([f"“{name[:100]}”" for name in names[:most]] + [f"{len(names) - most:,} more"] * (len(names) > most))


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def in_plain(name: str) -> str:
    """The name that a pipeline gives one of its checks, as a title."""
    return quoted(name.replace("_", " "))
