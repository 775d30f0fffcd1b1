"""Implied points, marks for signs, Unix times, other languages and ="00417"."""

import datetime as dt
from decimal import Decimal

import pytest
from babel.dates import format_date
from hypothesis import given
from hypothesis import strategies as st

from etl_assets import PipelineError, load_pipeline
from etl_assets.ops import validate
from etl_assets_tests.columns.test_spellings import NEW_YORK, read, utc
from etl_assets_tests.project import command

IMPLIED = {"type": "decimal", "implied_point": True}
MINUS = {"type": "decimal", "minus": "DR"}
BOTH = MINUS | {"plus": "CR"}
ONLY_CREDITS = {"type": "decimal", "plus": "CR", "minus": ""}
UNIX, UNIX_MS = ({"type": "timestamp", "format": name} for name in ("unix", "unix_ms"))
DAY_MS = {"type": "date", "format": "unix_ms"}


@pytest.mark.parametrize(
    ("text", "column", "value"),
    [
        *[(text, IMPLIED, "12.50") for text in ("001250", "  1250", "+1250", 1250, '="001250"')],
        *[(text, IMPLIED, "-0.05") for text in ("-5", "00005-", "(5)")],
        ("9" * 38, IMPLIED, "9" * 36 + ".99"),
        ("12", IMPLIED | {"scale": 0}, "12"),
        ("12", IMPLIED | {"scale": 4}, "0.0012"),
        ("001250D", IMPLIED | {"minus": "D", "plus": "C"}, "-12.50"),
        ("001250+", IMPLIED | {"minus": "-", "plus": "+"}, "12.50"),
        ("", IMPLIED | BOTH | {"default": "5"}, "5"),
        ("1000", IMPLIED | {"min": "10", "max": "10.00"}, "10"),
        *[(text, BOTH, "-1234.50") for text in ("1234.50 DR", "dr1,234.5", " DR  1 234.50 ", "-1234.50", "(1234.5)")],
        *[(text, BOTH, "12.50") for text in ("12.50CR", "Cr 12.50", "+12.50")],
        *[(text, BOTH, "0") for text in ("0.00", "0.00 DR")],
        ("12.50", MINUS, "12.50"),
        ("12.50", BOTH | {"plus": ["CR", ""]}, "12.50"),
        ("12.50", ONLY_CREDITS, "-12.50"),
        ("12.50 CR", ONLY_CREDITS, "12.50"),
        ("12.50 Dr.", MINUS | {"minus": ["D", "Dr."]}, "-12.50"),
        ("12.50 USD", MINUS | {"minus": "D", "unit": "USD"}, "12.50"),
        ("12.50 USD D", MINUS | {"minus": "D", "unit": "USD"}, "-12.50"),
        ("R 12.50 DR", BOTH | {"unit": "R"}, "-12.50"),
        ("1,200 DR", BOTH | {"type": "integer"}, "-1200"),
        ("1.5 DR", BOTH | {"type": "float"}, "-1.5"),
    ],
)
def test_numbers(text, column, value):
    assert read(text, column) == Decimal(value)


def test_marks_beside_a_decimal_comma():
    assert read("1.234,50 S", {"type": "decimal", "minus": "S", "plus": "H"}, decimal_mark=",") == Decimal("-1234.5")


@given(st.lists(st.integers(-(10**20), 10**20), min_size=1, max_size=30), st.sampled_from(["{n}{m}", " {m} {n:025}"]))
def test_any_amounts_in_cents_with_marks_come_back(cents, form):
    records = [{"x": form.format(n=abs(each), m="DR" if each < 0 else "CR")} for each in cents]
    valid, _ = validate(records, {"columns": {"x": IMPLIED | BOTH}})
    assert [row["x"] * 100 for row in valid] == cents


@pytest.mark.parametrize(
    ("text", "column", "section", "value"),
    [
        ("1930000000", UNIX, NEW_YORK, utc(2031, 2, 27, 23, 6, 40)),
        (1930000000.25, UNIX, {}, utc(2031, 2, 27, 23, 6, 40, 250000)),
        ("1930000000,25", UNIX, {}, utc(2031, 2, 27, 23, 6, 40, 250000)),
        ("-0.5", UNIX, {}, utc(1969, 12, 31, 23, 59, 59, 500000)),
        ("2031-02-27T00:00:00Z", UNIX, {}, utc(2031, 2, 27)),
        *[
            (text, UNIX_MS, NEW_YORK, utc(2031, 2, 27, 23, 6, 40, 1000))
            for text in ("1930000000001", "/Date(1930000000001)/", r"\/Date(1930000000001+0200)\/")
        ],
        ("/Date(-62135596800000)/", UNIX_MS, {}, utc(1, 1, 1)),
        ("/Date(1767225600000)/", DAY_MS, NEW_YORK, dt.date(2026, 1, 1)),
        ("/Date(1767222000000+0100)/", DAY_MS, {}, dt.date(2026, 1, 1)),
        ("1767243600000", DAY_MS, NEW_YORK, dt.date(2026, 1, 1)),
    ],
)
def test_unix_times(text, column, section, value):
    assert read(text, column, **section) == value


@pytest.mark.parametrize(
    ("text", "pattern", "language", "month"),
    [
        *[(text, "%d. %b %Y", "de", 10) for text in ("14. Okt 2031", "14. Okt. 2031", "14. OKTOBER 2031")],
        *[(f"14.{name}.31", "%d.%b.%y", "de", 3) for name in ("Mär", "Mrz", "März", "Ma\u0308rz", "Mar")],
        ("Dienstag, 14. Oktober 2031", "%A, %d. %B %Y", "de", 10),
        ("mar, 14 de octubre de 2031", "%a, %d de %B de %Y", "es", 10),
        ("14 Jänner 2031", "%d %B %Y", "de-AT", 1),
        ("14 AOUT 2031", None, "fr", 8),
        ("14 févr. 2031", None, "fr", 2),
        ("2031-02-14", None, "fr", 2),
        ("14 červen 2031", None, "cs", 6),
        ("14 listopada 2031", None, "pl", 11),
        ("14 listopada 2031", None, "hr", 10),
        ("14 NİSAN 2031", None, "tr", 4),
        ("14 ARALIK 2031", None, "tr", 12),
    ],
)
def test_names_of_months(text, pattern, language, month):
    assert read(text, {"type": "date", "format": pattern or []}, language=language) == dt.date(2031, month, 14)


@pytest.mark.parametrize("language", ["de", "fr", "es", "pt_BR", "ca", "nl", "no", "fi", "ru", "el", "hi", "ja", "vi"])
def test_each_month_as_its_language_writes_it(language):
    days = [dt.date(2031, month, 14) for month in range(1, 13)]
    for written in ("d MMM y", "d MMMM y", "d LLL y", "d LLLL y"):
        records = [{"x": format_date(day, written, language)} for day in days]
        valid, _ = validate(records, {"columns": {"x": {"type": "date", "format": "%d %b %Y"}}, "language": language})
        assert [row["x"] for row in valid] == days


@pytest.mark.parametrize("language", [None, "de"])
@pytest.mark.parametrize(("text", "pattern"), [("JAN-26", "%b-%y"), ("jan-26", "%b-%y"), ("JANUARY 2026", "%B %Y")])
def test_a_month_without_a_day_in_any_letter_case(text, pattern, language):
    assert read(text, {"type": "date", "format": pattern}, language=language) == dt.date(2026, 1, 1)


def test_a_time_may_follow_a_month_in_another_language():
    assert read("14. Okt. 2031 09:30", "timestamp", language="de") == utc(2031, 10, 14, 9, 30)


@pytest.mark.parametrize(
    ("text", "column", "section", "words"),
    [
        *[(text, IMPLIED, {}, "implied_point") for text in ("12.50", "1250.00", "1,250", "12,5", ".5", "1e3")],
        ("9" * 39, IMPLIED, {}, "too large"),
        ("12.50", BOTH, {}, "no mark"),
        ("12.50", {"type": "decimal", "plus": "CR"}, {}, "no mark"),
        *[(text, BOTH, {}, "has a sign") for text in ("-12.50 DR", "-12.50 CR", "(12.50) DR", "DR 12.50-")],
        ("-12.50", ONLY_CREDITS, {}, "has a sign"),
        ("DR 12.50 CR", BOTH, {}, "one mark"),
        *[(text, BOTH, {}, "not a number") for text in ("DR", "12 DR 500")],
        ("12.50 CR", MINUS, {}, '"plus"'),
        ("12.505 DR", BOTH, {}, "decimal places"),
        ("1930000000000", UNIX, {}, "unix_ms"),
        ("1,700", UNIX, {}, "not a valid"),
        ("/Date(1930000000)/", UNIX, {}, "unix_ms"),
        *[("9" * digits, UNIX_MS, {}, "not a valid") for digits in (15, 30)],
        ("1930000000000", DAY_MS, NEW_YORK, "time of day"),
        ("14 jui 2031", "date", {"language": "fr"}, "not a valid"),
        ("14 mar 2031", "date", {"language": "fi"}, "not a valid"),
        ("14 Okt 2031", {"type": "date", "format": "%d %b %Y"}, {}, '"language"'),
    ],
)
def test_what_is_in_doubt_is_a_reject_that_says_why(text, column, section, words):
    assert words in read(text, column, **section)


@pytest.mark.parametrize(
    ("column", "section", "words"),
    [
        ({"type": "integer", "implied_point": True}, {}, "for decimal"),
        ({"minus": "DR"}, {}, "this one is text"),
        (MINUS | {"plus": "dr"}, {}, "both"),
        (MINUS | {"plus": "1"}, {}, "part of a number"),
        ({"type": "date", "format": ["unix_ms", "unix"]}, {}, "either"),
        ({"type": "date", "format": ["unix", "excel"]}, {}, "either"),
        ("date", {"language": "German"}, "such as de"),
    ],
)
def test_wrong_declarations(column, section, words):
    with pytest.raises(PipelineError, match=words):
        read("1", column, **section)


@pytest.mark.parametrize(
    ("text", "column", "value"),
    [
        (' ="00417" ', "text", "00417"),
        ('=" a""b "', {"trim": False}, ' a"b '),
        ('="00417"', {"type": "integer", "matches": r"\d{5}"}, 417),
        ('="2031-10-14"', "date", dt.date(2031, 10, 14)),
        *[(text, column, None) for text in ('=""', '="n/a"') for column in ("text", "integer")],
        ('="a"&"b"', "text", '="a"&"b"'),
    ],
)
def test_a_text_that_is_written_as_a_formula(text, column, value):
    assert read(text, column, nulls="n/a") == value


def test_a_formula_in_csv_with_or_without_quotes_around_it(project):
    project.declare().load('id,v\n="1",="00417"\n2,"=""00418"""\n3,=""\n')
    assert project.rows() == [["1", "00417"], ["2", "00418"], ["3", ""]]


def test_an_input_has_its_own_language(project):
    project.write("days.csv", "id,day\n1,14 mai 2031\n")
    inputs = "inputs: {days: {source: days.csv, language: fr, columns: {id: integer, day: date}}}"
    project.declare("id: integer", enrich="{lookup: {key: id, input: days, take: day}}", more=inputs).load("id\n1\n")
    assert project.rows() == [["1", "2031-05-14"]]


def test_a_new_language_is_a_change(project):
    de, fr = (load_pipeline(project.declare(validate=f"language: {code}").file).fingerprints for code in ("de", "fr"))
    assert de["validate"] != fr["validate"]


def test_babel_is_imported_only_for_a_language(project):
    project.declare("day: {type: date, format: '%d %b %Y'}").deliver("day\n14 Oct 2031\nx\n")
    script = "import sys, etl_assets; print(etl_assets.run('p.yaml')[0].status, 'babel' in sys.modules)"
    assert command("python", "-c", script, cwd=project.folder).stdout == "loaded False\n"
