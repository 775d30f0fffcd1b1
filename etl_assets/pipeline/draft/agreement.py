"""Makes several samples agree on one way to read them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from etl_assets.core.errors import Held
from etl_assets.core.names import fold
from etl_assets.formats.headers import free_name
from etl_assets.pipeline.draft.sample import Sample, said_of
from etl_assets.pipeline.draft.xml_records import agree_on_records

_MUST_AGREE = ("format", "delimiter", "header", "records", "header_rows")
_MAY_ADD = ("encoding", "quote", "escape", "control")


def agree(samples: Sequence[Sample]) -> None:
    """Give all samples the first one's settings, with what the others add. Raises `Held` if that would misread one."""
    first, *others = samples
    if not others:
        return
    if first.format == "xml":
        agree_on_records(samples)
    before = [sample.digest() for sample in samples]
    footers, own_rows = first.footer_count, [_patterns(sample) for sample in samples]
    _pair_renamed(samples)
    for other in others:
        if differing := _differing(first, other):
            raise Held(f"{first.name} and {other.name} differ in {differing}, so no one pipeline reads both.")
        _merge_control(first, other)
        first.settings |= {key: value for key, value in other.settings.items() if key not in first.settings}
        first.choices |= other.choices
        first.doubts |= other.doubts
    first.footer_count = footers
    for name, keys in first.control.items():
        if lacking := [each.name for each, own in zip(samples, own_rows, strict=True) if keys["matches"] not in own]:
            keys["required"], first.lacking[name] = False, lacking
    for sample, digest in zip(samples, before, strict=True):
        sample.settings, sample.questions, sample.footers = first.settings, first.questions, first.footers
        with said_of(sample.name):
            sample.read_through()
            if sample.digest() != digest:
                added = " or ".join(f'"{key}"' for key in _MAY_ADD if sample.settings.get(key))
                raise Held(f"the {added} that another sample needs would change its records, so draft it alone.")


def _differing(first: Sample, other: Sample) -> str:
    for key in _MUST_AGREE:
        if first.settings.get(key) != other.settings.get(key):
            return f'"{key}"'
    if first.footer_count != other.footer_count:
        return "the number of closing totals"
    known = first.first_headers
    renamed = replace(other, headers=[known.get(fold(header), header) for header in other.headers])
    return "" if first.is_like(renamed) else "most of their columns"


def _pair_renamed(samples: Sequence[Sample]) -> None:
    """Two headers that stand in the same place among the same others, and never in one sample, may be one column."""
    first, *others = samples
    folded = [set(map(fold, sample.headers)) for sample in samples]
    for other in others:
        other.other_headers = first.other_headers
        if not first.is_table or len(other.headers) != len(first.headers):
            continue
        pairs = [pair for pair in zip(first.headers, other.headers, strict=True) if fold(pair[0]) != fold(pair[1])]
        if len(pairs) * 2 <= len(first.headers):
            for header, name in pairs:
                is_apart = not any({fold(header), fold(name)} <= each for each in folded)
                if is_apart and fold(name) not in first.first_headers:
                    first.other_headers.setdefault(header, []).append(name)


def _patterns(sample: Sample) -> set[str]:
    return {keys["matches"] for keys in sample.control.values()}


def _merge_control(first: Sample, other: Sample) -> None:
    names = {keys["matches"]: name for name, keys in first.control.items()}
    for name, keys in other.control.items():
        if not (known := names.get(keys["matches"])):
            known = free_name(re.sub(r"_\d+$", "", name) if name in first.control else name, first.control)
            first.control[known] = dict(keys)
            first.questions |= {known: other.questions[name]} if name in other.questions else {}
            first.footers |= {known} if name in other.footers else set()
        elif name not in other.questions:
            first.questions.pop(known, None)
