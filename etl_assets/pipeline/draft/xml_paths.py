"""The columns of an XML sample: the paths in a record, those that repeat there, and the values around the records."""

from collections import Counter
from collections.abc import Iterator, Sequence

from etl_assets.formats.json_values import json_elements
from etl_assets.pipeline.draft.sample import Sample
from etl_assets.pipeline.draft.xml_walk import walk, within


def detect_paths(samples: Sequence[Sample]) -> None:
    """Set each sample's headers.

    An element that repeats in any record becomes one nested column, in place of the paths inside it.
    """
    repeated = {path for sample in samples for path in _repeated(sample)}
    for sample in samples:
        inside = (min((each for each in repeated if within(path, each)), default=path) for path in sample.headers)
        sample.headers = [*_around(sample), *dict.fromkeys(inside)]
        sample.nested = repeated.intersection(sample.headers)


def _repeated(sample: Sample) -> set[str]:
    """The paths that repeat in a record.

    A `json` column takes all that is inside it, so each depth needs its own pass.
    """
    found: set[str] = set()
    for depth in range(1, 2 + max((path.count(".") for path in sample.headers), default=0)):
        steps = (path.split(".") for path in sample.headers if not any(within(path, each) for each in found))
        paths = list({".".join(each[:depth]) for each in steps if each[depth - 1 :] and "@" not in each[depth - 1]})
        for chunk in sample.chunks(sample.layout({path: {"type": "json"} for path in paths})) if paths else ():
            lists = (json_elements(chunk.rows[str(at)]) for at in range(len(paths)))
            found.update(path for path, each in zip(paths, lists, strict=True) if (each.list.len() > 1).any())
    return found


def _around(sample: Sample) -> list[str]:
    """The elements without children that come just once before the records, such as a statement's account."""
    records, counts = sample.settings["records"], Counter[str]()
    for before in _openings(sample):
        counts |= before
    several = [path for path, count in counts.items() if count > 1]
    around = [
        path
        for path in counts
        if not any(within(path, each) for each in several)
        and not any(other.startswith(f"{path}.") for other in (*counts, records))
    ]
    # One that comes again between the records would make rejects of them.
    return [] if any(chunk.faults.height for chunk in sample.chunks(sample.declaring(around))) else around


def _openings(sample: Sample) -> Iterator[Counter[str]]:
    """For each element around records, the paths that start in it before its first record."""
    records, opened, before = sample.settings["records"], "", Counter[str]()
    for path in (path for path, text in walk(sample) if text is None):
        if path == records:
            if opened:
                yield before
            opened, before = "", Counter()
        elif within(records, path):  # Forget an earlier one that had no records.
            before = Counter({each: count for each, count in before.items() if not within(each, path)})
            opened = min(opened or path, path)
        elif opened and within(path, opened):
            before[path] += 1
