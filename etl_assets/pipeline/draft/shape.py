"""Settles where one sample's records are, and makes several samples agree on that."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from etl_assets.core.errors import Held
from etl_assets.formats.headers import free_name
from etl_assets.formats.labels import YEAR
from etl_assets.pipeline.draft.control_rows import name_control_rows
from etl_assets.pipeline.draft.fixed import name_outer_lines
from etl_assets.pipeline.draft.guess import MARKERS, guess
from etl_assets.pipeline.draft.opening import settle_format, settle_text
from etl_assets.pipeline.draft.sample import Sample, blaming
from etl_assets.pipeline.draft.settling import explore, settling
from etl_assets.pipeline.draft.xml_paths import agree_on_records, doubt_bare_records

_MUST_AGREE = ("format", "delimiter", "header", "records", "header_rows")


def find_shape(sample: Sample) -> None:
    """Settle the sample's keys of `extract`."""
    settle_format(sample)
    if sample.format == "csv":
        settling(sample, lambda: settle_text(sample))
    explore(sample)
    if sample.format == "fixed":
        name_outer_lines(sample)
    elif sample.is_table:
        _settle_table(sample)
    elif sample.format == "xml":
        doubt_bare_records(sample)
    if not sample.headers:
        raise Held("the sample has no column that can be declared. It needs a header or records.")


def _settle_table(sample: Sample) -> None:
    if sample.faults and sample.format == "csv":
        _try(sample, {"escape": "\\"}, rows=sample.rows + sample.faults, but_for=min(sample.faults - 1, 1))
    if any(f"{header}_2" in sample.headers for header in sample.headers) and "header" not in sample.settings:
        # The upper row has been taken for a title.
        control = {name: keys for name, keys in sample.control.items() if not name.startswith("title")}
        _try(sample, {"header_rows": 2, "control": control}, rows=sample.rows)
    name_control_rows(sample)
    if "header" not in sample.settings and _first_row_is_data(sample):
        sample.settings["header"] = False
        explore(sample)
        name_control_rows(sample)
    if sample.format == "csv" and sample.faults > (not sample.last.cells if sample.ends else 0):
        _try(sample, {"short_rows": "pad"}, rows=sample.rows + sample.faults)


def _try(sample: Sample, keys: dict[str, Any], rows: int, but_for: int = 0) -> None:
    """Take the keys if they give that many rows, under headers that can all be declared."""
    trial = replace(sample, settings=sample.settings | keys)
    with suppress(Held):
        trial.read_through()
        if rows - but_for <= trial.rows <= rows and trial.can_declare(trial.headers):
            sample.settings |= keys
            sample.questions = {name: each for name, each in sample.questions.items() if name in sample.control}
            explore(sample)


def _first_row_is_data(sample: Sample) -> bool:
    """It is if it has numbers and dates wherever the other rows do. Years are the usual headers that look so."""
    headers = sample.declarable()
    if not any(re.search(r"(?i)\d|^(?:true|false|yes|no)$", header) for header in headers):
        return False
    values = {header: found.filter(~found.is_in(MARKERS)) for header, found in sample.values(headers).items()}
    typed = [header for header, found in values.items() if _is_typed(found)]
    if not typed or all(re.fullmatch(YEAR, header) for header in typed):
        return False
    return all(_is_typed(pl.Series([header])) for header in typed)


def _is_typed(values: pl.Series) -> bool:
    return any(not guess(values, mark).is_text for mark in ".,")


def agree(samples: Sequence[Sample]) -> None:
    """Give all samples the first one's settings, with what the others add. Raises `Held` if that would misread one."""
    first, *others = samples
    if not others:
        return
    if first.format == "xml":
        agree_on_records(samples)
    before = [sample.digest() for sample in samples]
    footers = first.footer_count
    for other in others:
        if differing := _differing(first, other):
            raise Held(f"{first.name} and {other.name} differ in {differing}, so no one pipeline reads both.")
        _add_control(first, other)
        first.settings |= {key: value for key, value in other.settings.items() if key not in first.settings}
        first.choices |= other.choices
    first.footer_count = footers
    for sample, digest in zip(samples, before, strict=True):
        sample.settings, sample.questions, sample.footers = first.settings, first.questions, first.footers
        with blaming(sample.name):
            sample.read_through()
            if sample.digest() != digest:
                keys = " or ".join(f'"{key}"' for key in ("encoding", "escape", "control") if sample.settings.get(key))
                raise Held(f"the {keys} that another sample needs would change its records, so draft it alone.")


def _differing(first: Sample, other: Sample) -> str:
    for key in _MUST_AGREE:
        if first.settings.get(key) != other.settings.get(key):
            return f'"{key}"'
    if first.footer_count != other.footer_count:
        return "the number of closing totals"
    return "" if first.is_like(other) else "most of their columns"


def _add_control(first: Sample, other: Sample) -> None:
    """A row that some sample lacks is not required."""
    names = {keys["matches"]: name for name, keys in first.control.items()}
    for pattern in names.keys() - {keys["matches"] for keys in other.control.values()}:
        first.control[names[pattern]]["required"] = False
    for name, keys in other.control.items():
        if not (known := names.get(keys["matches"])):
            known = free_name(re.sub(r"_\d+$", "", name) if name in first.control else name, first.control)
            first.control[known] = keys | {"required": False}
            first.questions |= {known: other.questions[name]} if name in other.questions else {}
            first.footers |= {known} if name in other.footers else set()
        elif name not in other.questions:
            first.questions.pop(known, None)
