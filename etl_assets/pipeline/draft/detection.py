"""Detects the keys of `extract` for one sample: how it is read, and where its records are."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from etl_assets.core.errors import Held
from etl_assets.formats.labels import YEAR
from etl_assets.pipeline.draft.control_rows import find_control_rows
from etl_assets.pipeline.draft.dialect import detect_dialect, detect_format
from etl_assets.pipeline.draft.fixed import find_outer_lines
from etl_assets.pipeline.draft.guess import MARKERS, guess
from etl_assets.pipeline.draft.retries import read_with_retries, scan
from etl_assets.pipeline.draft.sample import Sample
from etl_assets.pipeline.draft.section_heads import find_section_heads
from etl_assets.pipeline.draft.xml_records import detect_records


def detect_reading(sample: Sample, records: str | None) -> None:
    """Fill in the sample's settings and headers. `records` is the user's own choice of a record's path."""
    detect_format(sample)
    if records and sample.format in ("xml", "json"):
        sample.settings["records"] = records
    elif sample.format == "csv":
        read_with_retries(sample, lambda: detect_dialect(sample))
    scan(sample)
    if sample.format == "fixed":
        find_outer_lines(sample)
    elif sample.is_table:
        _detect_table(sample)
    elif sample.format == "xml" and not records:
        detect_records(sample)
    if records and (sample.settings.get("records") != records or not sample.headers):
        raise Held(f'--records is for XML and JSON, and must be a path in the sample, which "{records}" is not.')
    if not sample.headers:
        raise Held("the sample has no column that can be declared. It needs a header or records.")


def _detect_table(sample: Sample) -> None:
    if sample.faults and sample.format == "csv":
        _try(sample, {"escape": "\\"}, rows=sample.rows + sample.faults, but_for=min(sample.faults - 1, 1))
    if any(f"{header}_2" in sample.headers for header in sample.headers) and "header" not in sample.settings:
        # The upper row has been taken for a title.
        control = {name: keys for name, keys in sample.control.items() if not name.startswith("title")}
        _try(sample, {"header_rows": 2, "control": control}, rows=sample.rows)
    find_section_heads(sample)
    find_control_rows(sample)
    if "header" not in sample.settings and _first_row_is_data(sample):
        sample.settings["header"] = False
        scan(sample)
        find_control_rows(sample)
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
            scan(sample)


def _first_row_is_data(sample: Sample) -> bool:
    """Whether the header has numbers and dates wherever the other rows do. Years do not count, as they can be names."""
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
