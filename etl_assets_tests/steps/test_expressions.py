import datetime as dt
import re
import subprocess
import sys
from decimal import Decimal as D

import polars as pl
import pytest

from etl_assets import PipelineError
from etl_assets.columns.sql.functions import FUNCTIONS
from etl_assets.core.errors import Failed
from etl_assets.ops import transform
from etl_assets.steps.base import Context
from etl_assets.steps.whole_batch import Aggregate
from etl_assets_tests.project import REPOSITORY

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
        ("sqrt(f) > 0", True, "finite"),
        ("coalesce(sqrt(f), 0) > 0", True, "finite"),
        ("abs(-big - big)", 2, "overflows"),
        ("(-big - big) // -1", 2, "overflows"),
        ("m * 1000000000000000000000000000000000.0 * 20 > 0", True, "overflows"),
        ("m * 20000000000000000000 / 0.3 > 0", True, "overflows"),
        ("day + big", dt.date(2026, 1, 2), "9999"),
        ("year(day + interval '1 month' * (100000 * n))", 2026, "9999"),
        ("make_date(2026, n, 1)", dt.date(2026, 2, 1), "no such date"),
        ("date('202601' || s || s, '%Y%m%d')", dt.date(2026, 1, 11), "format"),
        ("repeat(s, big)", "x", "1,000,000 characters"),
        ("lpad(s, big)", "x", "1,000,000 characters"),
        ("chr(n)", "\x02", "no such character"),
        ("pow(2, n - 1)", 2, "negative power"),
        ("log(8, n)", 3, "base"),
        ("s ~ replace(s, 'x', '(')", True, "regular expression"),
        ("s like replace(s, 'x', '\\')", True, "escape"),
        ("array_sum([big, big])", 2, "overflows"),
        ("ln(n)", pytest.approx(0.693, abs=0.001), "finite"),
    ],
)
def test_a_failure_rejects_its_row_only(expression, value, reason):
    values, messages = derived(expression)
    assert values[0] == value
    assert [reason in message for message in messages] == [True]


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
        ("day + if(n = 0, interval '1 month', interval '2 days')", [dt.date(2026, 2, 1), dt.date(2026, 1, 3)]),
        ("""'{"a": 12345678901234567.80}' ->> 'a'""", ["12345678901234567.80"] * 2),
        ("""coalesce('{"a": null}' ->> 'a', '[]' ->> 'a', s ->> 0, null ->> 'a')""", [None, None]),
        ("coalesce(big, 1 // n)", [2**62, 1]),
        ("round(m * (1 / 25400.0) * 2540000000000000, 2)", [600000000000, 125000000000]),
        ("round(m * 20000000000.00 / 90000000000.00 * 30000000000.00)", [40000000000, 8333333333]),
        ("round(m / 3 * 3, 18) = m", [True, True]),
        ("trunc(f / f * 0.29, 2)", [0.29, 0.29]),
        ("cast(f * 1e30 as decimal(38, 2)) > 0", [True, False]),
        ("try_cast(s as int)", [1, None]),
        ("coalesce(nullif(day, day), 'none')", ["none", "none"]),
        pytest.param(f"n in ({', '.join(map(str, range(1, 2000)))})", [False, True], id="a long list"),
        pytest.param(" or ".join(f"n = {n}" for n in range(1, 150)), [False, True], id="a long chain"),
        ("day - date '2025-12-02'", [30, 30]),
        ("day - date '2025-12-02' < 31 and day - date '2025-12-02' > interval '29 days'", [True, True]),
        ("date(now()) >= day and date('2026-01-01') = day", [True, True]),
        ("cast(replace('0.12n', 'n', '5' || n) as decimal(9, 2))", [D("0.13"), D("0.13")]),
    ],
)
def test_guards_rounding_and_dates(expression, values):
    assert derived(expression) == (values, [])


@pytest.mark.parametrize("expression", ["sum(n)", "count(*)", "n - avg(n) over ()", "row_number() over ()"])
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
        ("rond(m)", 'Did you mean "round"'),
        ("left(s)", "does not take 1 argument"),
        ("m > s", "compares decimal with text"),
        ("day > '2026-02-30'", "cannot be cast to date"),
        ("n in (select 1)", "not a SQL"),
        ("strftime(day, '%Q')", "cannot be computed"),
        ("to_char(day, 'at YYYY')", "unknown field"),
        ("lower(distinct s)", "no aggregate function"),
        ("interval '1 month'", "interval of months"),
        ("time(now() - day)", "interval cannot be cast to time"),
        ("1" * 39, "38 digits"),
        (" or ".join(["n = 1"] * 5000), "nests"),
    ],
    ids=lambda text: text[:30],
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


@pytest.mark.parametrize(
    "name", ["end", "values", "order", "date", "left", "user", "tail.total", '"^a$"', '"*"', "`a b`"]
)
def test_a_column_can_have_any_name(name):
    assert derived(f"{name} - 1", [{name.strip('"`'): 3, "a": 0}]) == ([2], [])


def test_casts_and_formats_are_in_the_pipelines_time_zone(project):
    columns = {
        "a": "cast(t as time)",
        "b": "cast(d as timestamp)",
        "c": "d + interval '12 hours'",
        "e": "strptime('1.7.2026 08:00', '%d.%m.%Y %H:%M')",
        "f": "cast('2026-07-01 08:00' as timestamp)",
    }
    project.declare("t: timestamp, d: date", validate="timezone: Europe/Oslo", transform=str({"derive": columns}))
    project.load("t,d\n2026-01-01 00:30,2026-01-01\n")
    instants = ["2025-12-31T23:00", "2026-01-01T11:00", "2026-07-01T06:00", "2026-07-01T06:00"]
    assert project.rows()[0][2:] == ["00:30:00", *(f"{instant}:00+00:00" for instant in instants)]


def aggregated(expression, rows, by=()):
    step = Aggregate(by=by, columns={"x": expression})
    return pl.concat(step.stream([pl.DataFrame(rows)], Context()))["x"].to_list()


GROUPS = {"k": ["b", "a", "b"], "f": [1.25, 1e308, 1.25], "n": [1, 0, 4], "big": [2**62] * 3, "m": [D(9 * 10**37)] * 3}


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("round(sum(f), 0)", [3, 1e308]),
        ("k || count(*)", ["b2", "a1"]),
        ("max(n - avg(n))", [1.5, 0]),
        ("sum(4 // n) filter (where n > 0)", [5, None]),
        ("case when sum(n) > 0 then 10 / sum(n) end", [2, None]),
        ("avg(big)", [2**62, 2**62]),
        ("1", [1, 1]),
    ],
)
def test_aggregates_take_the_same_expressions(expression, values):
    assert aggregated(expression, GROUPS, "k") == values


@pytest.mark.parametrize("by", [(), "k"])
@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("sum(f) * 2", "finite"),
        ("sum(1 / n)", "division by zero"),
        ("sum(big)", "overflows"),
        ("sum(m)", "overflows"),
        ("max(big * 4)", "overflows"),
    ],
)
def test_a_fault_in_an_aggregate_fails_the_batch(expression, reason, by):
    with pytest.raises(Failed, match=reason):
        aggregated(expression, GROUPS, by)


def test_a_decimal_sum_that_wraps_back_into_range_is_a_fault():
    with pytest.raises(Failed, match="overflows"):
        aggregated("sum(m)", {"m": [D(9 * 10**37)] * 4})


def test_the_batch_can_be_a_key():
    assert aggregated("count(*)", GROUPS, ["_batch", "k"]) == [2, 1]


def test_no_rows_are_one_group():
    nothing = pl.DataFrame(GROUPS).clear()
    assert [aggregated(text, nothing) for text in ("count(*)", "sum(m)", "avg(n)", "1")] == [[0], [None], [None], [1]]


def test_a_column_outside_an_aggregate_function_is_refused():
    with pytest.raises(PipelineError, match='"n" needs an aggregate function'):
        aggregated("n + sum(n)", GROUPS, "k")


def documented(heading):
    """The names, the example and its result, from each row of the tables under a heading of the manual."""
    section = (REPOSITORY / "docs/expressions.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.+?) \| `(.+?)` \| `(.*?)`", section, re.MULTILINE)
    return [[cell.replace("\\|", "|") for cell in row] for row in rows]


OF_A_ROW, OF_A_GROUP = documented("Operators and functions"), documented("Aggregate functions")


@pytest.mark.parametrize(("rows", "is_aggregate"), [(OF_A_ROW, False), (OF_A_GROUP, True)])
def test_the_manual_lists_exactly_the_functions_that_exist(rows, is_aggregate):
    listed = {name for names, _, _ in rows for name in re.findall("`(.+?)`", names)}
    assert listed == {name for name, function in FUNCTIONS.items() if function.is_aggregate == is_aggregate}


@pytest.mark.parametrize(("example", "result"), [row[1:] for row in OF_A_ROW])
def test_each_example_of_the_manual(example, result):
    assert derived(f"coalesce(cast(({example}) as text), 'null')") == ([result] * 2, [])


@pytest.mark.parametrize(("example", "result"), [row[1:] for row in OF_A_GROUP])
def test_each_aggregate_example_of_the_manual(example, result):
    rows = {"k": 1, "n": [1, 2, 6, None], "name": ["a", "b", "b", "c"]}
    assert [aggregated(f"cast(({example}) as text)", rows, by) for by in ((), "k")] == [[result]] * 2


def test_a_pipeline_without_expressions_does_not_load_the_parser(project):
    project.declare(transform="{lower: v}, {sort: id}").deliver("id,v\n1,A\n")
    script = "import sys, etl_assets; print(etl_assets.run('p.yaml')[0].ok, 'sqlglot' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=project.folder, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"]
