import datetime as dt
import json
from decimal import ROUND_HALF_UP, Decimal, localcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl_assets import PipelineError
from etl_assets.ops import validate

MONEY = {"type": "decimal", "unit": "£"}
NEW_YORK = {"timezone": "America/New_York"}


def utc(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC)


def read(text, column, **section):
    """The value, or the message of its first problem."""
    valid, invalid = validate([{"x": text}], {"columns": {"x": column}, **section})
    return valid[0]["x"] if valid else invalid[0]["errors"][0]["message"]


@pytest.mark.parametrize(
    ("text", "column", "value"),
    [
        (" 0042 ", "text", "0042"),
        (" a ", {"trim": False}, " a "),
        ("\u00a0 ", {"trim": False}, None),
        ("NA", "text", "NA"),
        *[(text, "integer", 1200) for text in ("1200", "+1200", " 1200.0", "1,200", "1.2e3", "1 200", "1'200")],
        ("-9223372036854775808", "integer", -(2**63)),
        ("9007199254740993.0", "integer", 9007199254740993),
        ("1,23,456", "integer", 123456),
        *[(text, MONEY, Decimal("1234.50")) for text in ("£1,234.50", "1\u202f234.5 £", "1.2345e3", "1234.500")],
        *[(text, MONEY, Decimal("-12")) for text in ("(12.00)", "-£12", "£-12", "(£12)", "12.00-", "\u221212")],
        ("5 eur", {"type": "decimal", "unit": "EUR"}, Decimal(5)),
        ("9" * 36 + ".99", "decimal", Decimal("9" * 36 + ".99")),
        ("(1,000.5)", "float", -1000.5),
        *[(text, "boolean", True) for text in ("TRUE", "Yes", "y", " t", "1")],
        *[(text, "boolean", False) for text in ("false", "NO", "n", "F", "0")],
        *[
            (text, "date", dt.date(2026, 1, 31))
            for text in (
                "2026-01-31",
                "2026/1/31",
                "31 Jan 2026",
                "31-JAN-2026",
                "31st January 2026",
                "Jan 31, 2026",
                "20260131",
                "2026-01-31T00:00:00",
            )
        ],
        ("04/05/2031 00:00", {"type": "date", "format": "%d/%m/%Y"}, dt.date(2031, 5, 4)),
        ("04/05/2031 23:30", {"type": "date", "format": "%d/%m/%Y %H:%M"}, dt.date(2031, 5, 4)),
        ("42172.75", {"type": "timestamp", "format": "excel"}, utc(2015, 6, 17, 18)),
        ("2026-01-31 9:05 pm", "timestamp", utc(2026, 1, 31, 21, 5)),
        ("2026-01-31 12:05 AM", "timestamp", utc(2026, 1, 31, 0, 5)),
        ("2026-01-31T09:00:00.25-0130", "timestamp", utc(2026, 1, 31, 10, 30, 0, 250000)),
        ("20260131T093000Z", "timestamp", utc(2026, 1, 31, 9, 30)),
        (
            "1.2.2026 10:00:01.5",
            {"type": "timestamp", "format": "%d.%m.%Y %H:%M:%S.%f"},
            utc(2026, 2, 1, 10, 0, 1, 500000),
        ),
        ("1.2.2026 10:00:01,123", {"type": "timestamp", "format": "%d.%m.%Y %T,%f"}, utc(2026, 2, 1, 10, 0, 1, 123000)),
        *[
            (text, "timestamp", utc(2026, 1, 31, 10))
            for text in ("2026-01-31T10", "2026-01-31T1000", "2026-01-31T11+01")
        ],
        ("2026-W05-6", "date", dt.date(2026, 1, 31)),
        ("", {"type": "integer", "default": 7, "required": True}, 7),
    ],
)
def test_spellings_that_are_read(text, column, value):
    assert read(text, column) == value


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("1.5", "integer", "whole number"),
        ("9223372036854775808", "integer", "too large"),
        ("2.675", "decimal", "scale"),
        ("1e-3", "decimal", "scale"),
        ("9" * 37, "decimal", "too large"),
        ("18,40", "decimal", "decimal_mark"),
        ("0,125", {"type": "decimal", "scale": 3}, "decimal_mark"),
        ("1 234,567", "float", "decimal_mark"),
        ("$5", MONEY, "unit"),
        *[(text, "float", "type") for text in ("NaN", "inf", "1e999", "1_000", "--1", "(-1)", "1,2,3", "\u0661")],
        ("maybe", "boolean", "yes/no"),
        *[(text, "date", "format") for text in ("03/04/2026", "31/01/2026", "26-01-05")],
        *[(text, "date", "not a valid date") for text in ("2026-02-30", "0000-01-01")],
        ("4/5/31", {"type": "date", "format": "%d/%m/%Y"}, "%d/%m/%Y"),
        ("2026-01-31 09:00", "date", "timestamp"),
        ("2026-01-31 25:00", "timestamp", "not a valid"),
        ("a\0b", "text", "NUL"),
        ("-1", {"type": "integer", "min": 0}, "min: below 0"),
        ("2027-01-01", {"type": "date", "max": "2026-12-31"}, "max: above"),
        ("c", {"one_of": ["a", "b"]}, "one_of"),
        ("ab1", {"matches": "[a-z]+|x"}, "matches"),
        (" ", {"required": True}, "required"),
    ],
)
def test_spellings_that_are_rejected_name_the_cause(text, column, words):
    assert words in read(text, column)


def test_a_decimal_comma_makes_the_point_a_separator_of_thousands():
    values = [read(text, "decimal", decimal_mark=",") for text in ("18,40", "1.234", "-1.234,5", "1.23")]
    assert values[:3] == [Decimal("18.40"), Decimal(1234), Decimal("-1234.5")]
    assert "decimal_mark" in values[3]


def test_local_times_follow_the_declared_zone_and_never_the_hosts(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert read("2031-07-01 09:00:00", "timestamp") == utc(2031, 7, 1, 9)
    assert read("2031-07-01 09:00:00", "timestamp", **NEW_YORK) == utc(2031, 7, 1, 13)
    assert "clock change" in read("2031-11-02 01:30:00", "timestamp", **NEW_YORK)
    assert "clock change" in read("2031-03-09 02:30", "timestamp", **NEW_YORK)


def test_null_markers_are_blank():
    assert read(" n/a", "integer", nulls=["n/a"]) is None


@pytest.mark.parametrize(
    "column",
    [{"type": "integer", "min": "x"}, {"matches": "(?=a)"}, {"unit": "£"}, {"type": "date", "format": "DD/MM"}],
)
def test_a_column_that_cannot_work_is_refused(column):
    with pytest.raises(PipelineError, match=next(key for key in column if key != "type")):
        read("1", column)


@given(st.lists(st.decimals(-(10**20), 10**20, places=6), min_size=1), st.integers(0, 6), st.sampled_from("fe,"))
def test_rounding_agrees_with_pythons_decimals(numbers, scale, style):
    records = [{"x": format(number, ",f" if style == "," else style)} for number in numbers]
    valid, _ = validate(records, {"columns": {"x": {"type": "decimal", "scale": scale, "round": True}}})
    with localcontext(prec=50):
        assert [row["x"] for row in valid] == [n.quantize(Decimal(10) ** -scale, ROUND_HALF_UP) for n in numbers]


@pytest.mark.parametrize("space", [" ", "\t", "\n", "\u00a0", "\u2003", "\u0085", "\u3000"])
@pytest.mark.parametrize("shape", ["{0}a", "a{0}", "{0}"])
def test_any_white_space_is_trimmed_in_every_format(project, space, shape):
    value = shape.format(space)
    files = {
        "a.csv": f'id,v\n1,"{value}"\n',
        "b.csv": f"id,v\n2,{value.replace(chr(10), ' ')}\n",
        "c.jsonl": json.dumps({"id": 3, "v": value}),
        "d.jsonl": json.dumps({"id": 4, "v": value}, ensure_ascii=False),
    }
    for name, text in files.items():
        project.deliver(text, name)
    project.declare().run()
    assert [row[1] for row in project.rows()] == [value.strip()] * 4


def test_a_time_that_leaves_the_calendar_in_utc_is_rejected():
    assert "9999" in read("9999-12-31 23:59:59", "timestamp", **NEW_YORK)
    assert read("9999-12-31 23:59:59", "timestamp") == utc(9999, 12, 31, 23, 59, 59)


@pytest.mark.parametrize("record", ['{"f":NaN,"v":NaN}', '{"f":NaN,"v":NaN,"more":{"a":1}}'])
def test_json_nan_is_no_number_and_elsewhere_blank(project, record):
    result = project.declare("f: float, v: text").load(f"{record}\n{record.replace('NaN', '1', 1)}", "a.jsonl")
    assert (result.counts.rejected, project.rows()) == (1, [["1.0", ""]])
