import datetime as dt
from decimal import Decimal as D

import pytest

from etl_assets import PipelineError
from etl_assets.ops import transform

DAY = dt.date(2026, 1, 1)
ROWS = [
    {"big": 2**62, "n": 0, "m": D("6.00"), "d": D("0.00"), "s": "1", "f": 2.675, "day": DAY},
    {"big": 1, "n": 2, "m": D("1.25"), "d": D("2.00"), "s": "x", "f": -2.5, "day": DAY},
]


def derived(expression, rows=ROWS):
    valid, invalid = transform(rows, [{"derive": {"x": expression}}])
    return [row["x"] for row in valid], [row["errors"][0]["message"] for row in invalid]


@pytest.mark.parametrize(
    ("expression", "value", "reason"),
    [
        ("big * 4", 4, "overflows"),
        ("big + big", 2, "overflows"),
        ("pow(big, 2)", 1, "overflows"),
        ("1 / n", 0.5, "division by zero"),
        ("1 / n > 0", True, "division by zero"),
        ("5 % n", 1, "division by zero"),
        ("m / d", D("0.625"), "division by zero"),
        ("cast(s as int)", 1, "cast"),
        ("sqrt(f) > 0 and true", True, None),
        ("ln(n)", pytest.approx(0.693, abs=0.001), "finite"),
    ],
)
def test_a_failure_rejects_its_row_only(expression, value, reason):
    values, messages = derived(expression)
    assert values[0] == value
    assert [reason in message for message in messages] == ([True] if reason else [])


def test_a_decimal_past_38_digits_rejects_its_row_only():
    values, messages = derived("m * m", [{"m": D(2)}, {"m": D(10**30)}, {"m": D(3)}])
    assert (values, len(messages)) == ([4, 9], 1)


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("case when d = 0 then 0 else m / d end", [0, D("0.625")]),
        ("n <> 0 and 1 / n > 0", [False, True]),
        ("d = 0 or m / d > 1", [True, False]),
        ("m / nullif(d, 0)", [None, D("0.625")]),
        ("round(f, 2)", [2.68, -2.5]),
        ("round(f)", [3, -3]),
        ("round(m, 1)", [6, D("1.3")]),
        ("cast(m / 10 as decimal(9, 2))", [D("0.6"), D("0.13")]),
        ("day between '2025-12-31' and '1 Feb 2026'", [True, True]),
        ("day <= current_date and now() > '2026-01-01'", [True, True]),
        ("'now()' || _line", ["now()1", "now()2"]),
        ("7", [7, 7]),
        ("day - date '2025-12-02'", [30, 30]),
        ("day - date '2025-12-02' < 31 and day - date '2025-12-02' > interval '29 days'", [True, True]),
        ("date(now()) >= day and date('2026-01-01') = day", [True, True]),
        ("cast(replace('0.12n', 'n', '5' || n) as decimal(9, 2))", [D("0.13"), D("0.13")]),
    ],
)
def test_guards_rounding_and_dates(expression, values):
    assert derived(expression) == (values, [])


@pytest.mark.parametrize("expression", ["sum(n)", "count(*)", "n - avg(n) over ()", "row_number() over ()", "random()"])
def test_what_depends_on_other_rows_is_refused(expression):
    with pytest.raises(PipelineError, match="other rows"):
        derived(expression)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("n m", "double quotes"),
        ("n +", "not a SQL"),
        ("bigg", '"big"'),
        ("s * 2", "cannot be"),
        ("day > 2026-01-03", "a number with a date"),
        ('s = "x"', "single quotes"),
    ],
)
def test_a_wrong_expression_is_refused(expression, words):
    with pytest.raises(PipelineError, match=words):
        derived(expression)


def test_a_date_past_the_calendar_rejects_its_row():
    values, messages = derived("day + interval '1 day'", [{"day": DAY}, {"day": dt.date.max}])
    assert (values, "9999" in messages[0]) == ([dt.date(2026, 1, 2)], True)


def test_days_are_those_of_the_pipelines_time_zone(project):
    steps = "{derive: {day: cast(t as date), later: t >= d and t < '2026-01-01 01:00', same: t}}"
    project.declare("t: timestamp, d: date", validate="timezone: Europe/Oslo", transform=steps)
    project.load("t,d\n2026-01-01 00:30,2026-01-01\n")
    assert project.rows()[0][2:] == ["2026-01-01", "true", "2025-12-31T23:30:00+00:00"]
