"""What the sender of a file is told about the whole of it. These words name nothing of the pipeline or our machines."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Notice:
    """One finding, in words for the sender. These fields are a stored format."""

    what: str
    ask: str = ""
    """What the sender should send next."""
    place: str = ""

    def __str__(self) -> str:
        return f"{self.what} ({self.place})" if self.place else self.what

    def at(self, line: object) -> Self:
        return self.within(f"line {line}")

    def within(self, place: str) -> Self:
        return replace(self, place=", ".join(filter(None, (place, self.place))))


AGAIN = "Export the whole file again, and send it."
AS_AGREED = "Send the file in the agreed form. If the form has changed, tell us."
CORRECT = "Correct the problems that are listed below, and send the whole file again under the same name."
WAIT = "Nothing for now. We will look into it, and tell you if we need another file."

UNEXPLAINED = Notice("One of our checks stopped the file.", WAIT)
"""For every hold that has no notice of its own."""
DAMAGED = Notice("The file is cut off or damaged, or is not the kind of file that its name says.", AGAIN)
CUT_OFF = Notice("The file seems to be cut off.", AGAIN)
EMPTY = Notice("The file is empty.", AGAIN)
MALFORMED = Notice("The file is cut off, or breaks the rules of its format.", AGAIN)
OPEN_QUOTE = Notice(
    "A quotation mark is never closed, so the file may be cut off.",
    f"{AGAIN} Inside a quoted value, write a quotation mark twice.",
)
OTHER_KIND = Notice("The file is not of a kind that we can read, or is not the kind that its name says.", AS_AGREED)
OTHER_LAYOUT = Notice("The file is not laid out as we expect.", AS_AGREED)
OTHER_NAME = Notice("The name of the file is not in the agreed form.", "Send it again under a name in the agreed form.")
OTHER_ENCODING = Notice("The file has characters that we cannot read.", "Save it in the agreed encoding, and send it.")
PASSWORD = Notice("We cannot open the file, which seems to have a password.", "Send it without a password.")
NOT_ENCRYPTED = Notice("The file is not encrypted as we agreed.", "Encrypt it with our current key, and send it.")
NOT_SIGNED = Notice(
    "The file has no signature that we know.", "Sign it and send it again. If your key has changed, tell us."
)
TOO_LARGE = Notice("The file, or something in it, is larger than we can take.", WAIT)
NOT_ONE_FILE = Notice("The archive does not hold the files that we expect.", AS_AGREED)
NO_SUCH_PART = Notice("We cannot tell which sheet, or which file of the archive, has the records.", AS_AGREED)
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
NO_CONTROL_ROW = Notice("A line that we expect, such as a trailer, is missing, so the file may be cut off.", AGAIN)
MISPLACED_RECORD = Notice("A record stands before the file's opening line or after its closing line.", AGAIN)
BAD_CONTROL_ROW = Notice("A line that is not a record, such as a trailer, has a missing or wrong value.", AGAIN)


def repeated_header(*headers: str) -> Notice:
    return Notice(
        f"Two columns have the same meaning or name: {quoted(*dict.fromkeys(headers))}.",
        "Rename one of them or leave it out, and send the file again.",
    )


def missing_headers(*headers: str) -> Notice:
    return Notice(
        f"We cannot find the column{'s' if headers[1:] else ''} {quoted(*headers)}.",
        "Send the file with a header that names every agreed column. If you have renamed one, tell us.",
    )


def quoted(*names: str, most: int = 20) -> str:
    shown = [f"“{name[:100]}”" for name in names[:most]] + [f"{len(names) - most:,} more"] * (len(names) > most)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def in_plain(name: str) -> str:
    """The name that a pipeline gives one of its checks, as a title."""
    return quoted(name.replace("_", " "))
