"""Reads a sample until it can be read, by setting the key of `extract` that each refusal of the reader asks for."""

from collections.abc import Callable

from etl_assets.formats.contract import Layout, StrayElements, Uncalculated, Unsettled
from etl_assets.formats.headers import free_name
from etl_assets.formats.labels import TOTAL, has_label
from etl_assets.formats.reader import CHUNK_BYTES
from etl_assets.formats.titles import RecordAboveHeader
from etl_assets.pipeline.draft.control import add_control_row, has_room_for_control, remove_control_rows
from etl_assets.pipeline.draft.sample import Line, Sample

_COMMON_ENCODINGS = "utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1251 cp1253 cp1255 cp1256 cp932 cp949 gb18030 big5"


def scan(sample: Sample) -> None:
    """Read the whole sample to learn its headers, its counts, and its first and last rows."""
    read_with_retries(sample, sample.read_through)


def read_with_retries(sample: Sample, read: Callable[[], None]) -> None:
    """Call `read` until it works. A refusal is raised if no key cures it, or if its cure has been tried."""
    while True:
        try:
            return read()
        except RecordAboveHeader as above:
            _ask_about_titles(sample, above)
        except StrayElements as strays:
            _ask_about_elements(sample, strays)
        except Uncalculated as row:
            if not has_room_for_control(sample) or not has_label(row.text, (), TOTAL):
                raise
            add_control_row(sample, "total", Line(0, f"{row.text.rstrip()}\t0", {}), sure=True)
        except Unsettled as unsettled:
            found = list(unsettled.choices) or ([] if unsettled.key in sample.settings else _encoding(sample))
            if not found or sample.settings.get(unsettled.key) == found[0]:
                raise
            sample.settings[unsettled.key] = found[0]
            if sample.format == "xml":  # What repeats inside a record becomes a list in it.
                found = [each for each in found if not each.startswith(f"{found[0]}.")]
            if len(found) > 1:
                sample.choices[unsettled.key] = found


def forget_doubts(sample: Sample) -> None:
    """Drop the keys for titles and long rows, so that these are judged again now that the types are known."""
    remove_control_rows(sample, [name for name in sample.control if name.startswith("title")])
    sample.settings.pop("long_rows", None)


def count_records(sample: Sample, layout: Layout) -> None:
    """Count the records as the draft reads them. Types can clear a doubt, and can show a title to be a record."""
    while True:
        try:
            counts = [(chunk.rows.height, chunk.faults.height) for chunk in sample.chunks(layout)]
            sample.rows, sample.faults = map(sum, zip(*counts, strict=True))
            return
        except RecordAboveHeader as above:
            _ask_about_titles(sample, above)
        except Unsettled as unsettled:
            sample.settings[unsettled.key] = unsettled.choices[0]


def _ask_about_titles(sample: Sample, above: RecordAboveHeader) -> None:
    if not has_room_for_control(sample):
        raise above
    add_control_row(sample, "title", Line(above.rows[0].line, above.rows[0].text, {}), sure=False)


def _ask_about_elements(sample: Sample, strays: StrayElements) -> None:
    if not has_room_for_control(sample):
        raise strays
    name = free_name("other", sample.control)
    sample.control[name] = {"element": strays.path, "required": False}
    sample.questions[name] = f"Are the elements at {strays.path} no records?"


def _encoding(sample: Sample) -> list[str]:
    """A guess at the sample's encoding, in a list that is empty if there is none."""
    from charset_normalizer import from_bytes

    with sample.opened(CHUNK_BYTES) as content:
        best = from_bytes(b"".join(content.blocks()), cp_isolation=_COMMON_ENCODINGS.split()).best()
    return [best.encoding.replace("_", "-")] if best else []
