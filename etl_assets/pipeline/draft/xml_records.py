"""Chooses the element of an XML sample that is a record."""

from collections import Counter
from collections.abc import Sequence

from etl_assets.pipeline.draft.retries import scan
from etl_assets.pipeline.draft.sample import Sample
from etl_assets.pipeline.draft.xml_walk import walk

_ISO_20022_RECORDS = (".Ntry", ".CdtTrfTxInf", ".DrctDbtTxInf")
_MOST_CHOICES = 5
_TRAILER_SIZE = 4
"""So few elements after the records are taken to be their count and their sums."""


def detect_records(sample: Sample) -> None:
    """Set the sample's `records`.

    The reader has proposed the outermost element that repeats, which may only wrap the records or stand by them.
    """
    proposed = sample.settings["records"]
    counts = Counter(path for path, text in walk(sample) if text is None)
    standard = [path for path in counts if path.endswith(_ISO_20022_RECORDS)]
    choices = standard or _choices(sample.choices.pop("records", [proposed]), counts)
    if (best := choices[0]) != proposed:
        sample.settings["records"] = best
        scan(sample)
    around, _, name = best.rpartition(".")
    if sample.headers == [name] and "." in around:  # Bare texts may be a list in the file's only record.
        choices.append(around)
    sample.choices = {"records": choices[:_MOST_CHOICES]} if len(choices) > 1 else {}


def has_standard_records(sample: Sample) -> bool:
    """Whether a standard says which element is the record, so that another sample cannot show otherwise."""
    return bool(sample.settings.get("records", "").endswith(_ISO_20022_RECORDS))


def _choices(proposed: list[str], counts: Counter[str]) -> list[str]:
    """The elements that may be the record, with those that hold the most elements first."""
    sizes = Counter[str]()
    for path, count in counts.items():
        while path:
            sizes[path] += count
            path = path.rpartition(".")[0]
    first, around = proposed[0], proposed[0].rpartition(".")[0]
    groups = [path for path in counts if sizes[path] > counts[path]]
    lists = [path for path in groups if path.rpartition(".")[0] == first and counts[path] > counts[first]]
    # One list of lines is usual in a record, but lists of several kinds are usual in what wraps the records.
    if len(lists) > 1:
        return [*sorted(lists, key=lambda path: -sizes[path]), *proposed]
    # The sample may have just one of the real records, which then outweighs what repeats before it.
    later = [path for path in list(counts)[list(counts).index(first) :] if path.rpartition(".")[0] == around]
    larger = [path for path in later if path in groups and sizes[path] > max(sizes[first], _TRAILER_SIZE)]
    return sorted(dict.fromkeys([*proposed, *larger]), key=lambda path: -sizes[path])


def agree_on_records(samples: Sequence[Sample]) -> None:
    """Give all samples the outermost `records` that any of them has.

    A sample with a single record does not show that its element repeats.
    """
    outermost = min(samples, key=lambda sample: sample.settings["records"].count("."))
    for sample in samples:
        if sample.settings["records"].startswith(f"{outermost.settings['records']}."):
            sample.settings["records"] = outermost.settings["records"]
            sample.choices.clear()
            scan(sample)
