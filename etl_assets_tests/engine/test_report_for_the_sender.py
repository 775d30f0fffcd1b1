import gzip
import html
import re

import pytest

from etl_assets_tests.project import rejects

TABLE = "{destination: 'sqlite:///warehouse.db', table: t}"
OURS = re.compile(r"\b[a-z]+_[a-z]+\b|%[A-Za-z]|\[A-Z|count\(|>=|warehouse|\betl\b|under extract|/tmp|Error")
CHECKS = """
from etl_assets import Held
def hold(rows): raise Held('see /tmp/our_notes')
def tell(rows): raise Held('see /tmp/our_notes', for_sender='Send one <b>currency.')
def crash(rows): raise OSError('/tmp/our_disk')
"""


def told(result):
    """The page's text. It and the Markdown name nothing of ours."""
    body = result.report.read_text().partition("<body>")[2]
    text = html.unescape(re.sub(r"<[^>]*>", "", body))
    assert OURS.findall(text + result.report.with_suffix(".md").read_text()) == []
    return text


@pytest.mark.parametrize(
    ("declared", "content", "words"),
    [
        ({"gate": ""}, "Our Id,v\nx,a\n1,b\n", "problems in 1 of 2 records"),
        ({"gate": "min_rows: 5"}, "Our Id,v\n1,b\n", "at least 5"),
        ({}, "", "The file is empty."),
        ({}, 'Our Id,v\n1,"a\n', "never closed, so the file may be cut off. (line 2)"),
        ({}, b"Our Id,v\n1,\xe9\n", "Save the file as UTF-8 text"),
        ({}, gzip.compress(b"Our Id,v\n1,a\n")[:-9], "cut off or damaged"),
        ({}, "Our Id,w\n1,a\n", "cannot find the column “v”"),
        ({}, "Our Id,v\n1,a,b\n2,c\n", "more or fewer fields"),
        ({"extract": "control: {the_tail: '^[A-Z]{3},'}"}, "Our Id,v\n1,a\n", "line that starts like “ABC,”"),
        ({"extract": "control: {the_tail: '^[A-Z]{3},'}"}, "Our Id,v\n1,a\nEND,1\n", "END,1"),
        ({"validate": "totals: {row_count: count(*) = 3}"}, "Our Id,v\n1,a\n", "The number of records (1) must be 3."),
        ({"validate": "other_columns: hold"}, "Our Id,v,w\n1,a,b\n", "do not know: “w”"),
        ({"validate": "rules: {big: our_id >= 5}"}, "Our Id,v\n1,a\n5,b\n", "“Our Id” must be at least 5."),
        ({"validate": "warnings: {long_v: length(v) >= 5}"}, "Our Id,v\n1,a\n", "our check “long v”"),
        ({"validate": "unique: [[our_id, v]]"}, "Our Id,v\n1,a\n1,a\n", "the same “Our Id” and “v”"),
        ({"transform": "{derive: {our_share: 1 / our_id}}"}, "Our Id,v\n0,a\n1,b\n", "Our Id 1 time"),
        (
            {"enrich": "{lookup: {key: v, into: w, values: {a: A}, missing: reject}}"},
            "Our Id,v\n1,a\n2,b\n",
            "not know",
        ),
        ({"transform": "{python: 'own:hold'}"}, "Our Id,v\n1,a\n", "One of our checks stopped"),
        ({"transform": "{python: 'own:tell'}"}, "Our Id,v\n1,a\n", "Send one <b>currency."),
        ({"transform": "{python: 'own:crash'}"}, "Our Id,v\n1,a\n", "a fault on our side"),
    ],
)
def test_every_cause_is_told_in_the_senders_words(project, declared, content, words):
    project.write("own.py", CHECKS)
    text = told(project.declare("our_id: integer, v: text", load=TABLE, **declared).load(content, "jan.csv"))
    assert words in text
    assert re.search(r"(?s)Report on jan.csv.*Received on \d+ \w+ 20\d\d at .*What to send next", text)


def test_a_guard_does_not_name_the_table(project):
    project.declare("id: {type: integer, unique: table}", load=TABLE).load("ID\n1\n", "jan.csv")
    assert "exactly this content, as “jan.csv”" in told(project.load("ID\n1\n", "feb.csv"))
    assert "earlier file: 1 under “ID”. See “jan.csv”." in told(project.load("ID\n1\n2\n", "mar.csv"))


@pytest.mark.parametrize(
    ("extract", "name", "content", "header"),
    [
        ("", "a.csv", "NET AMOUNT\nx\n1\n", "NET AMOUNT"),
        ("", "a.jsonl", '{"Net Amount": "x"}\n{"Net Amount": 1}', "Net Amount"),
        ("header: false", "a.csv", "1\nx\n", "column 1"),
    ],
)
def test_a_problem_stands_under_the_header_that_was_sent(project, extract, name, content, header):
    project.declare("our_sum: {type: integer, header: [Sum, Net amount]}", extract=extract)
    assert f"{header} 1 time" in told(project.load(content, name))


@pytest.mark.parametrize(
    ("column", "validate", "example"),
    [
        ("decimal", "decimal_mark: ','", "1234,50"),
        ("{type: decimal, implied_point: true, plus: CR, minus: DR}", "", "123450 CR"),
        ("{type: integer, min: 20, max: 30}", "", "20"),
        ("{type: integer, sensitive: true}", "rules: {small: v < 100}", "12"),
        ("{type: date, format: '%d.%m.%Y'}", "", "31.01.2026"),
        ("{type: date, format: '%m/%d/%y', max: 2020-05-17}", "", "05/17/20"),
        ("{type: date, format: excel}", "", "46053"),
        ("{type: timestamp, format: '%d/%m/%Y %H:%M%z'}", "timezone: Europe/Paris", "31/01/2026 14:30+0100"),
        (r"{matches: '[A-Z]{2}-\d{4}(/\p{L})?'}", "", "AB-1234"),
        ("{one_of: [none, EUR]}", "nulls: none", "EUR"),
        ("boolean", "", "yes"),
    ],
)
def test_the_example_is_accepted(project, column, validate, example):
    project.declare(f"id: integer, v: {column}", validate=validate)
    assert f"looks like this: {example}\n" in told(project.load("id;v\n1;?\n", "bad.csv"))
    assert project.load(f"id;v\n1;{example}\n", "good.csv").counts.loaded == 1


@pytest.mark.parametrize(
    ("column", "key", "cured", "not_cured"),
    [
        ("decimal", "decimal_mark", "18,40", "1,2345"),
        ("integer", "decimal_mark", "1.234.567", "1,5"),
        ("integer", '"unit"', "€12", "€1.5"),
        ("decimal", '"minus"', "12 DR", "-12 DR"),
        ("decimal", '"scale"', "1.234", "1e-50"),
        ("{type: decimal, minus: DR, plus: CR}", "add ''", "12", "1.234"),
        ("date", '"format": %d/%m/%Y.', "31/01/2026", "31/13/2026"),
        ("{type: date, format: '%d %b %Y'}", '"language"', "3 Okt 2026", "32 Jan 2026"),
        ("{type: timestamp, format: unix}", "unix_ms", "1769869800000", "soon"),
        ("{type: date, format: '%d%m%Y'}", "leading zeros", "1012026", "32012026"),
        ("{type: timestamp, format: '%Y-%m-%d %H:%M %Z'}", '"timezone"', "2026-01-31 10:00 CET", "soon"),
    ],
)
def test_a_key_is_advised_to_the_engineer_where_it_would_cure(project, column, key, cured, not_cured):
    result = project.declare(f"id: integer, v: {column}").load(f"id;v\n1;{cured}\n2;{not_cured}\n")
    assert [key in message for (message,) in rejects(result, "message")] == [True, False]
    assert key in " ".join([result.message, *result.advice()])
    assert key not in told(result)


def test_the_command_prints_the_advice(project):
    project.declare("id: integer, v: decimal").deliver("id;v\n1;18,40\n2;3\n")
    assert "set decimal_mark: ','" in project.etl("run", "p.yaml").stdout


def test_no_example_is_made_up_for_a_value_that_is_looked_up(project):
    lookup = "{lookup: {key: id, into: w, values: {1: A}, missing: reject}}"
    assert "good value" not in told(project.declare(enrich=lookup).load("id,v\nx,a\n1,b\n"))


def test_a_file_that_would_load_twice_is_not_asked_for_again(project):
    project.declare(extract="batch: _received").deliver("id,v\nx,a\n1,b\n")
    assert "whole file again" not in told(project.run()[0])
