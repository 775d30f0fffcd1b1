"""What a sample says about `validate`: its columns, its decimal mark and its null markers."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from etl_assets.columns.column import Column, Spelling
from etl_assets.core.errors import Held
from etl_assets.formats.contract import Layout
from etl_assets.formats.labels import YEAR
from etl_assets.pipeline.draft.control_rows import name_control_rows
from etl_assets.pipeline.draft.guess import MARKERS, Guess, from_type, guess
from etl_assets.pipeline.draft.sample import Sample
from etl_assets.pipeline.yaml_text import QUESTION

_NO_NUMBERS = ("NaN", "inf", "-inf")
_NEVER_WORDS = ("NULL", "\\N", "#N/A")


@dataclass(frozen=True)
class Findings:
    columns: dict[str, Guess]
    """By header."""
    settings: dict[str, Any]


def examine(sample: Sample) -> Findings:
    findings = _examine(sample)
    if _first_row_is_data(sample, findings):
        sample.settings["header"] = False
        findings = _examine(sample)
    if sample.is_table:
        sample.settle_with(_layout(findings))
    return findings


def _layout(findings: Findings) -> Layout:
    """The drafted columns. One that has a question stays text."""
    columns = {
        str(at): Column.model_validate(({} if QUESTION in str(found.keys) else found.keys) | {"header": header})
        for at, (header, found) in enumerate(findings.columns.items())
    }
    mark = "," if findings.settings.get("decimal_mark") == "," else "."
    return Layout(columns, spelling=Spelling.model_validate({"decimal_mark": mark}))


def _examine(sample: Sample) -> Findings:
    sample.explore()
    name_control_rows(sample)
    headers = sample.headers
    if not sample.can_declare(headers):
        headers = [header for header in headers if sample.can_declare([header])]
    if not headers:
        raise Held("the sample has no column that can be declared. It needs a header or records.")
    values = sample.values(headers)
    columns, settings = _as_typed(sample, values) if sample.types else _as_spelled(sample, values)
    columns |= {header: Guess({"type": "json"}) for header in headers if header in sample.nested}
    settings |= {"other_columns": "keep"} if len(headers) < len(sample.headers) else {}
    return Findings(columns, settings)


def _as_typed(sample: Sample, values: dict[str, pl.Series]) -> tuple[dict[str, Guess], dict[str, Any]]:
    """The file's own types. NaN stands for a blank, as pandas writes it."""
    columns = {header: from_type(sample.types[header], found) for header, found in values.items()}
    nulls = _nulls(values, columns)
    numbers = [found for header, found in values.items() if columns[header].is_number]
    if odd := sorted({each for found in numbers for each in found.filter(found.is_in(_NO_NUMBERS))} - set(nulls)):
        return columns, {
            "nulls": f"{QUESTION} Is {' or '.join(odd)} a blank, in text columns too? Then write "
            f"[{', '.join(nulls + odd)}]. To reject the rows that have it for a number, write [{', '.join(nulls)}]."
        }
    return columns, {"nulls": nulls} if nulls else {}


def _as_spelled(sample: Sample, values: dict[str, pl.Series]) -> tuple[dict[str, Guess], dict[str, Any]]:
    columns, settings = _with_mark(sample, values)
    nulls = _nulls(values, columns)
    for header, found in values.items():
        if not columns[header].is_text and (markers := set(_markers(found)) - set(nulls)):
            columns[header] = Guess(note=f"{columns[header].keys['type']}, if {min(markers)} were among nulls")
    return columns, settings | ({"nulls": nulls} if nulls else {})


def _markers(values: pl.Series) -> pl.Series:
    return values.filter(values.is_in(MARKERS))


def _guesses(values: dict[str, pl.Series], mark: str) -> dict[str, Guess]:
    return {header: guess(found.filter(~found.is_in(MARKERS)), mark) for header, found in values.items()}


def _with_mark(sample: Sample, values: dict[str, pl.Series]) -> tuple[dict[str, Guess], dict[str, Any]]:
    """The mark under which more columns are numbers. 1,200 is a number under both, and a different one."""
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
    if only_point or not (doubtful := [each for each in both if sample.format == "csv" or each in with_commas]):
        return point, {}
    for header in both:  # Either answer must run.
        point[header] = comma[header] if point[header].keys.get("scale") is None else point[header]
    return point, {
        "decimal_mark": f'{QUESTION} Is the decimal mark "." or ","? "{doubtful[0]}" can be read with either.'
    }


def _nulls(values: dict[str, pl.Series], columns: dict[str, Guess]) -> list[str]:
    """`nulls` holds for every column, so a marker that a text column has too, such as NA for Namibia, is left out."""
    typed: set[str] = set()
    worded: set[str] = set()
    for header, found in values.items():
        (worded if columns[header].is_text else typed).update(_markers(found))
    return sorted(typed - worded.difference(_NEVER_WORDS))


def _first_row_is_data(sample: Sample, findings: Findings) -> bool:
    """It is if it has numbers and dates wherever the other rows do. Years are the usual headers that look so."""
    typed = [header for header, found in findings.columns.items() if not found.is_text and found.keys["type"] != "json"]
    if not typed or not sample.is_table or all(re.fullmatch(YEAR, header) for header in typed):
        return False
    mark = "," if findings.settings.get("decimal_mark") == "," else "."
    return all(not guess(pl.Series([header]), mark).is_text for header in typed)
