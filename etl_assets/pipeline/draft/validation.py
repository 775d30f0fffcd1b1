"""Drafts the `validate` section: the samples' columns, how they spell values, and their totals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from etl_assets.columns.column import MOMENTS, Spelling
from etl_assets.core.errors import Held
from etl_assets.core.names import fold
from etl_assets.formats.headers import free_name
from etl_assets.pipeline.draft.agreement import agree
from etl_assets.pipeline.draft.fixed import propose
from etl_assets.pipeline.draft.guess import LANGUAGES, MARKERS, Guess, as_moment, from_type, guess
from etl_assets.pipeline.draft.retries import count_records, forget_doubts
from etl_assets.pipeline.draft.sample import Sample, said_of
from etl_assets.pipeline.draft.totals import add_totals
from etl_assets.pipeline.draft.xml_paths import detect_paths
from etl_assets.pipeline.draft.xml_totals import find_control_elements
from etl_assets.pipeline.yaml_text import QUESTION

_NO_NUMBERS = ("NaN", "inf", "-inf")
_NEVER_WORDS = ("NULL", "\\N", "#N/A")
_WITH_MONTH = r"^[0-9]{1,2}\W+\pL{3,}\W+[0-9]{2}"


@dataclass(frozen=True)
class Validation:
    columns: dict[str, Guess]
    """By header."""
    names: dict[str, str]
    """The name of each header's column."""
    settings: dict[str, Any]
    totals: dict[str, str]


def draft_validation(samples: Sequence[Sample]) -> Validation:
    first = samples[0]
    agree(samples)
    if first.format == "xml":
        detect_paths(samples)
    elif first.format == "fixed":
        spans, doubt = propose(samples)
        first.doubts |= {"format": doubt} if doubt else {}
        for sample in samples:
            sample.spans, sample.headers = spans, list(spans)
    _spell_alike(samples)
    found = [sample.values(sample.declarable()) for sample in samples]
    values = _pooled(found)
    if not values:
        raise Held(f"{first.name}: the sample has no column that can be declared. It needs a header or records.")
    columns, settings = _as_typed(samples, values) if first.types else _as_spelled(first, values)
    columns |= {header: Guess({"type": "json"}) for sample in samples for header in sample.nested & values.keys()}
    columns |= _cut_short(samples, columns)
    if any(len(own) < len(sample.headers) for sample, own in zip(samples, found, strict=True)):
        settings["other_columns"] = "keep"
    elif first.spans:
        settings["other_columns"] = "hold"
    spelling = Spelling.model_validate(
        {key: value for key, value in settings.items() if key in Spelling.model_fields and QUESTION not in value}
    )
    _count(samples, found, columns, spelling)
    names = _names(first, list(columns))
    if first.format == "xml":
        find_control_elements(samples)
    totals = add_totals(samples, columns, names, spelling)
    for header in columns:
        if not all(header in own for own in found):
            columns[header] = Guess(columns[header].keys | {"default": None}, "not in every sample")
    return Validation(columns, names, settings, totals)


def _spell_alike(samples: Sequence[Sample]) -> None:
    """Give one spelling to headers that differ between samples only as Order ID and order_id do."""
    spelled = samples[0].first_headers
    for sample in samples:
        folded = [fold(header) for header in sample.headers]
        single = (header for header in sample.headers if folded.count(fold(header)) == 1)
        renamed = {header: spelled.setdefault(fold(header), header) for header in single}
        sample.headers = [renamed.get(header, header) for header in sample.headers]
        sample.nested = {renamed.get(header, header) for header in sample.nested}
        sample.types = {renamed.get(header, header): dtype for header, dtype in sample.types.items()}


def _pooled(found: list[dict[str, pl.Series]]) -> dict[str, pl.Series]:
    headers = dict.fromkeys(header for own in found for header in own)
    return {each: pl.concat(own[each] for own in found if each in own).unique(maintain_order=True) for each in headers}


def _cut_short(samples: Sequence[Sample], columns: dict[str, Guess]) -> dict[str, Guess]:
    """Make text of each fixed-width number or date that some line ends inside, since that line would be a reject."""
    lengths = {n for sample in samples if sample.spans for n in sample.lines()["text"].str.len_chars().unique()}
    return {
        header: Guess(note=f"{columns[header].keys['type']}, if no line ended inside it")
        for header, span in samples[0].spans.items()
        if not columns[header].is_text and any(span.start < length < span.stop for length in lengths)
    }


def _count(
    samples: Sequence[Sample], found: list[dict[str, pl.Series]], columns: dict[str, Guess], spelling: Spelling
) -> None:
    """Read the samples with the drafted columns. One that has a question stays text."""
    forget_doubts(samples[0])
    for sample, headers in zip(samples, found, strict=True):
        keys = {header: {} if columns[header].asks else columns[header].keys for header in headers}
        with said_of(sample.name):
            count_records(sample, sample.layout(keys, spelling))


def _names(sample: Sample, headers: list[str]) -> dict[str, str]:
    """A column name for each header.

    An XML value from around the records is named by the last two steps of its path.
    """
    root = f"{sample.settings['records'].partition('.')[0]}." if sample.format == "xml" else None
    names: dict[str, str] = {}
    for header in headers:
        words = ".".join(header.split(".")[1:][-2:]) if root and header.startswith(root) else header
        name = re.sub(r"[\W_]+", "_", fold(words)).strip("_")[:55] or "column"
        names[header] = free_name(f"_{name}" if name[0].isdigit() else name, names.values())
    return names


def _as_typed(samples: Sequence[Sample], values: dict[str, pl.Series]) -> tuple[dict[str, Guess], dict[str, Any]]:
    """The columns and settings of a file that has types of its own. NaN stands for a blank, as pandas writes it."""
    columns = {}
    for header, found in values.items():
        own, *others = (from_type(sample.types[header], found) for sample in samples if header in sample.types)
        columns[header] = own if all(own == each for each in others) else guess(found, ".")
    nulls = _nulls(values, columns)
    numbers = [found for header, found in values.items() if columns[header].is_number]
    if odd := sorted({each for found in numbers for each in found.filter(found.is_in(_NO_NUMBERS))} - set(nulls)):
        return columns, {
            "nulls": f"{QUESTION} Is {' or '.join(odd)} a blank, in text columns too? Then write "
            f"[{', '.join(nulls + odd)}]. To reject the rows that have it for a number, write [{', '.join(nulls)}]."
        }
    return columns, {"nulls": nulls} if nulls else {}


def _as_spelled(sample: Sample, values: dict[str, pl.Series]) -> tuple[dict[str, Guess], dict[str, Any]]:
    """The columns and settings of a file whose values are text, guessed from how they are spelled."""
    columns, settings = _with_mark(sample, values)
    plain = {header: found.filter(~found.is_in(MARKERS)) for header, found in values.items()}
    has_names = bool(sample.names or not sample.spans) and sample.settings.get("header", True)
    for header, found in plain.items():
        if columns[header].keys["type"] == "integer":
            columns[header] = as_moment(header if has_names else None, found) or columns[header]
    settings |= _with_language(plain, columns)
    nulls = _nulls(values, columns)
    for header, found in values.items():
        if not columns[header].is_text and (markers := set(_markers(found)) - set(nulls)):
            columns[header] = Guess(note=f"{columns[header].keys['type']}, if {min(markers)} were among nulls")
    return columns, settings | ({"nulls": nulls} if nulls else {})


def _with_language(values: dict[str, pl.Series], columns: dict[str, Guess]) -> dict[str, str]:
    """The first language in which all texts that look like dates are dates. Those columns are changed."""
    dated = [header for header, found in values.items() if len(found) and found.str.contains(_WITH_MONTH).all()]
    for language in LANGUAGES if any(columns[header].is_text for header in dated) else ():
        found = {header: guess(values[header], ".", language) for header in dated}
        if all(each.keys["type"] in MOMENTS for each in found.values()):
            columns |= found
            return {"language": language}
    return {}


def _markers(values: pl.Series) -> pl.Series:
    return values.filter(values.is_in(MARKERS))


def _guesses(values: dict[str, pl.Series], mark: str) -> dict[str, Guess]:
    return {header: guess(found.filter(~found.is_in(MARKERS)), mark) for header, found in values.items()}


def _with_mark(sample: Sample, values: dict[str, pl.Series]) -> tuple[dict[str, Guess], dict[str, Any]]:
    """Guess the columns by the decimal mark under which more are numbers.

    If the two marks fit alike, the draft asks.
    """
    point = _guesses(values, ".")
    marked = [
        header for header, found in values.items() if found.str.contains(r"^[^\pL]*[0-9][.,][0-9]|[0-9],[0-9]").any()
    ]
    if not marked:
        return point, {}
    comma = point | _guesses({header: values[header] for header in marked}, ",")
    only_point = [each for each in marked if point[each].is_number and not comma[each].is_number]
    both = [each for each in marked if point[each].is_number and comma[each].is_number]
    with_commas = [each for each in marked if values[each].str.contains(",", literal=True).any()]
    if len([each for each in with_commas if comma[each].is_number and not point[each].is_number]) > len(only_point):
        return comma, {"decimal_mark": ","}
    if only_point or not (
        doubtful := [each for each in both if sample.format in ("csv", "fixed") or each in with_commas]
    ):
        return point, {}
    for header in both:  # Either answer must run.
        point[header] = comma[header] if point[header].keys.get("scale") is None else point[header]
    return point, {
        "decimal_mark": f'{QUESTION} Is the decimal mark "." or ","? "{doubtful[0]}" can be read with either.'
    }


def _nulls(values: dict[str, pl.Series], columns: dict[str, Guess]) -> list[str]:
    """The markers to list under `nulls`.

    `nulls` holds for every column, so a marker that a text column has too, such as NA for Namibia, is left out.
    """
    typed: set[str] = set()
    worded: set[str] = set()
    for header, found in values.items():
        (worded if columns[header].is_text else typed).update(_markers(found))
    return sorted(typed - worded.difference(_NEVER_WORDS))
