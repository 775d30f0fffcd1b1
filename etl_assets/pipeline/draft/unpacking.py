"""Takes the layers off a sample once, and lists the members or the sheets inside."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from etl_assets.core.errors import Held
from etl_assets.formats.delivered import Delivered, open_delivery
from etl_assets.formats.kinds import Workbook
from etl_assets.formats.reading import Reading
from etl_assets.pipeline.draft.dialect import detect_format
from etl_assets.pipeline.draft.sample import Sample, said_of

_NEEDS_KEY = (
    "the file is encrypted with OpenPGP. Give your secret key with --key, and the sender's key with --signed-by. "
    "If your key has a passphrase, put it in the variable KEY_PASSPHRASE."
)


@dataclass
class Part:
    """A member or a sheet of a file, or the whole file if it has just one table."""

    file: Path
    name: str
    sample: Sample
    hidden: bool = False
    refusal: Held | None = None


def parts_of(file: Path, decrypt: dict[str, str], folder: Path) -> tuple[str, list[Part]]:
    """The key that picks the parts, `members` or `sheet`, and the parts. They are unpacked into `folder`."""
    reading = Reading.model_validate({"members": "*"} | ({"decrypt": decrypt} if decrypt else {}))
    try:
        with (
            tempfile.TemporaryDirectory(dir=folder) as scratch,
            open_delivery(file, file.name, reading, reading.layers, Path(scratch), Path()) as delivered,
        ):
            if len(delivered.chosen) > 1:
                return "members", [_member(file, delivered, name, folder) for name in delivered.chosen]
            path = _unpacked(delivered, delivered.chosen[0], folder) or file
    except Held as held:
        raise Held(_NEEDS_KEY) if '"decrypt"' in str(held) else held from None
    sheets = _sheets(Sample(path, file.name))
    parts = [
        Part(file, name, Sample(path, f"{file.name}, {name}", own={"sheet": name}), not shown)
        for name, shown in sheets.items()
    ]
    return "sheet", parts if len(parts) > 1 else [Part(file, min(sheets, default=""), Sample(path, file.name))]


def _member(file: Path, delivered: Delivered, name: str, folder: Path) -> Part:
    """Unpack one member of an archive. An error is only noted, since this member may be none of those to load."""
    part = Part(file, name, Sample(file, f"{file.name}, {name}"))
    try:
        with said_of(part.sample.name):
            part.sample.path = _unpacked(delivered, name, folder) or file
    except Held as held:
        part.refusal = held
    return part


def _unpacked(delivered: Delivered, member: str, folder: Path) -> Path | None:
    """Write a member's unpacked bytes to a file with the suffix that tells its format. None if it has no layer."""
    with delivered.unpacked(member) as inner:
        if not inner.depth:
            return None
        path = Path(tempfile.mkdtemp(dir=folder), "part" + "".join(PurePosixPath(inner.name).suffixes)[-50:])
        with path.open("wb") as copy:
            shutil.copyfileobj(inner.stream, copy)
        return path


def _sheets(sample: Sample) -> dict[str, bool]:
    detect_format(sample)
    with sample.opened() as content:
        if not isinstance(content.reading, Workbook):
            return {}
        from etl_assets.formats.workbook import sheet_names  # Only a workbook loads calamine.

        return sheet_names(content)
