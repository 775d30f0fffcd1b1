"""Finds the values outside an XML sample's records whose names say that they are a count or a sum."""

import re
from collections import Counter
from collections.abc import Sequence

from etl_assets.formats.headers import free_name
from etl_assets.pipeline.draft.sample import Sample
from etl_assets.pipeline.draft.xml_walk import walk, within

_FIGURE = r"(?i)(?<!ac)(?<!dis)count(?!r)|cnt|nbof|num(?:ber)?_?of|total|sum|records|rows|items|anzahl|amount|amt"


def find_control_elements(samples: Sequence[Sample]) -> None:
    """Add a control row for each element that has such values.

    Each value goes to the nearest element around the records, so that it is checked against the records in that.
    """
    first = samples[0]
    for sample in samples:
        sample.fields = first.fields
    found = [_figures(sample) for sample in samples]
    for element in dict.fromkeys(element for own in found for element in own):
        name = free_name("total", first.control)
        first.control[name] = {"element": element} | ({"repeats": True} if "." in element else {})
        first.fields[name] = list(dict.fromkeys(path for own in found for path in own.get(element, ())))


def _figures(sample: Sample) -> dict[str, list[str]]:
    """By an element around the records, the paths in it."""
    records, starts, numbers = sample.settings["records"], Counter[str](), Counter[str]()
    for path, text in walk(sample):
        if text is None:
            starts[path] += 1
        elif not within(path, records) and re.search(r"\d", text) and re.search(_FIGURE, path.rpartition(".")[2]):
            numbers[path] += 1
    found: dict[str, list[str]] = {}
    for path, count in numbers.items():
        element = max((each for each in starts if within(records, each) and within(path, each)), key=len)
        if count == starts[element] and path != element:
            found.setdefault(element, []).append(path.removeprefix(f"{element}."))
    return found
