"""The columns of an XML sample: the paths in a record, those that repeat there, and the values around the records."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from etl_assets.formats.json_values import json_elements
from etl_assets.formats.text import utf8_blocks
from etl_assets.pipeline.draft.sample import Sample
from etl_assets.pipeline.draft.settling import explore


def doubt_bare_records(sample: Sample) -> None:
    """An element with nothing but a text may be a list in the file's only record."""
    around, _, name = (records := sample.settings["records"]).rpartition(".")
    if sample.headers == [name] and "." in around:
        sample.choices["records"] = [*sample.choices.get("records", [records]), around]


def agree_on_records(samples: Sequence[Sample]) -> None:
    """A sample with a single record does not show that its element repeats, so the outermost path counts."""
    outermost = min(samples, key=lambda sample: sample.settings["records"].count("."))
    for sample in samples:
        if sample.settings["records"].startswith(f"{outermost.settings['records']}."):
            sample.settings["records"] = outermost.settings["records"]
            sample.choices.clear()
            explore(sample)


def settle_paths(samples: Sequence[Sample]) -> None:
    """An element that repeats in any record becomes one nested column, in place of the paths inside it."""
    repeated = {path for sample in samples for path in _repeated(sample)}
    for sample in samples:
        inside = (min((each for each in repeated if _within(path, each)), default=path) for path in sample.headers)
        sample.headers = [*_around(sample), *dict.fromkeys(inside)]
        sample.nested = repeated.intersection(sample.headers)


def _within(path: str, outer: str) -> bool:
    return f"{path}.".startswith(f"{outer}.")


def _repeated(sample: Sample) -> set[str]:
    """A `json` column takes all that is inside its element, so each depth needs a pass of its own."""
    found: set[str] = set()
    for depth in range(1, 2 + max((path.count(".") for path in sample.headers), default=0)):
        steps = (path.split(".") for path in sample.headers if not any(_within(path, each) for each in found))
        paths = list({".".join(each[:depth]) for each in steps if each[depth - 1 :] and "@" not in each[depth - 1]})
        for chunk in sample.chunks(sample.layout({path: {"type": "json"} for path in paths})) if paths else ():
            lists = (json_elements(chunk.rows[str(at)]) for at in range(len(paths)))
            found.update(path for path, each in zip(paths, lists, strict=True) if (each.list.len() > 1).any())
    return found


def _around(sample: Sample) -> list[str]:
    """The elements without children that come just once before the first record, such as a statement's account."""
    from etl_assets.formats.xml_files import with_encoding
    from etl_assets.formats.xml_records import outline

    with sample.opened() as content:
        content.reading = with_encoding(content)
        paths = outline(utf8_blocks(content))
    records = sample.settings["records"]
    before = Counter(takewhile(lambda path: path != records, paths))
    several = [path for path, count in before.items() if count > 1]
    around = [
        path
        for path in before
        if not any(_within(path, each) for each in several)
        and not any(other.startswith(f"{path}.") for other in (*before, records))
    ]
    # One that comes again between the records would make rejects of them.
    return [] if any(chunk.faults.height for chunk in sample.chunks(sample.declaring(around))) else around
