from datetime import UTC, datetime

import pytest

from etl_assets import Feed
from etl_assets.core.dated_names import unsortable_date

SNAPSHOT = "{destination: 'sqlite:///w.db', table: t, mode: snapshot, newest_by: _batch}"
YEAR = f"{datetime.now(UTC):%y}"


def numbered(header, row, numbers):
    return "\n".join([header, *(row.format(number) for number in numbers)]) + "\n"


@pytest.mark.parametrize(
    "name",
    [
        *("s_31-01-2026.csv", "s_1.2.2026.csv", "12312025.csv", "s_01012026_v2.csv", "01-2026.csv", "012026.csv"),
        *("31-01-26.csv", "stock_jan.csv", "Stock March 2026.xlsx", "31Jan2026.csv", "2026-Feb.csv", "StockJan.csv"),
        *(
            "s_31012026093000.csv",
            "OKTOBER.CSV",
            "Q1-2026.csv",
            "week5_2026.csv",
            "Jan_2026-01-31.csv",
            f"s_2001{YEAR}.csv",
            f"0102{YEAR}.csv",
            "s_01_31_2026_0930.csv",
        ),
    ],
)
def test_names_that_do_not_sort_by_time(name):
    assert unsortable_date(name)


@pytest.mark.parametrize(
    "name",
    [
        *("s_2026-01-31.csv", "20260131.csv", "s_20260131093000.csv", "2026/01/31/s.csv", "2026-01_January.csv"),
        *("day10.csv", "market.csv", "decisions_7.csv", "store_12_2026-01-31.csv", "2026-W05.csv", "2026_Q1.csv"),
        *(
            "2026-01-31T093000.123456Z",
            "s_2026-01-31_10-11-12.csv",
            "000123.csv",
            "1769851800.csv",
            "Marketing.csv",
            "may_corp_20260102.csv",
            f"{YEAR}0131.csv",
        ),
    ],
)
def test_names_that_do(name):
    assert unsortable_date(name) is None


def test_such_a_name_is_held_only_where_names_rank_batches(project):
    assert project.declare().load("id,v\n1,a\n", "31-01-2026.csv").status == "loaded"
    result = project.declare(load=SNAPSHOT).load("id,v\n2,a\n", "01-02-2026.csv")
    assert (result.causes, "newest_by" in result.message) == (["batch_order"], True)
    assert project.declare(load=SNAPSHOT, more="guards: {batch_order: false}").run("01-02-2026.csv")[0].ok


@pytest.mark.parametrize(
    ("gate", "status"),
    [("", "held"), ("min_rows: 1", "held"), ("max_errors: 1", "loaded"), ("max_error_rate: 0.05", "loaded")],
)
def test_a_snapshot_allows_no_reject_unless_the_gate_says_so(project, gate, status):
    assert project.declare(load=SNAPSHOT, gate=gate).load(numbered("id,v", "{},a", [*range(40), "x"])).status == status


def test_a_snapshot_that_was_loaded_with_rejects_can_be_gone_back_to(project):
    project.declare(load=SNAPSHOT).load(numbered("id,v", "{},a", [*range(40), "x"]))
    project.declare(load=SNAPSHOT, gate="").load(numbered("id,v", "{},a", range(41)))
    assert Feed(project.file).undo("a.csv").counts.loaded == 40


def test_a_snapshot_that_would_halve_the_table_is_held_and_an_undo_is_not(project):
    project.declare(load=SNAPSHOT).load(numbered("id,v", "{},a", range(9)), "1.csv")
    project.load(numbered("id,v", "{},a", range(20)), "1.csv")
    assert project.load(numbered("id,v", "{},a", range(9)), "2.csv").causes == ["shrinking_snapshot"]
    assert project.query("select count(*) from t") == [(20,)]
    assert Feed(project.file).undo("1.csv").counts.loaded == 9


@pytest.mark.parametrize("lost", [False, True])
@pytest.mark.parametrize(
    ("columns", "before", "after", "status"),
    [
        ("id: {type: integer, unique: true}, v: text", "{},a", "{},b", "loaded"),
        ("id: integer, v: decimal", "{},1.00", "{},2.00", "loaded"),
        ("id: integer, v: integer", "{},100", "{},200", "loaded"),
        ("id: text, v: integer", "A{},100", "A{},200", "loaded"),
        ("id: integer, v: decimal", "{},1.00", "10{},2.00", "held"),
        ("id: text, v: decimal", "A,{}.00", "A,{}.50", "held"),
        ("id: integer, v: text", "{},a", "{},b", "held"),
    ],
)
def test_a_correction_may_restate_every_amount(project, monkeypatch, columns, before, after, status, lost):
    project.declare(columns, load="{destination: 'sqlite:///w.db', table: t}").load(numbered("id,v", before, range(30)))
    if lost:
        monkeypatch.setenv("ETL_HOME", str(project.folder / "new"))
    assert project.load(numbered("id,v", after, range(30))).status == status
