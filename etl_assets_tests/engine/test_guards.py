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
        ("id: {type: integer, unique: true}, v: decimal", "{},1.00", "{},2.00", "loaded"),
        ("id: {type: integer, unique: true}, v: text", "{},a", "{},b", "held"),
        ("id: {type: integer, unique: true}, v: date", "{},2026-03-01", "{},2026-03-02", "held"),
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


@pytest.mark.parametrize("mode", ["upsert, key: id", "history, key: id", "snapshot"])
@pytest.mark.parametrize(
    ("first", "second", "statuses"),
    [
        ("99", "100", ["loaded", "held"]),
        ("0/FFFFF28", "0/100000A0", ["loaded", "held"]),
        ("v9", "v10", ["loaded", "held"]),
        ("31/01/2026", "01/02/2026", ["held", "held"]),
        ("31 Jan 2026", "Feb 1 2026", ["held", "held"]),
        ("099", "100", ["loaded", "loaded"]),
        ("2026-01-31T10:00:00Z", "2026-02-01T10:00:00.5Z", ["loaded", "loaded"]),
        ("draft", "final copy", ["loaded", "loaded"]),
    ],
)
def test_text_that_does_not_sort_by_time_is_held(project, mode, first, second, statuses):
    project.declare(load=f"{{destination: 'sqlite:///w.db', table: t, mode: {mode}, newest_by: v}}")
    results = [project.load(f"id,v\n1,{v}\n", f"{at}.csv") for at, v in enumerate((first, second))]
    assert [result.status for result in results] == statuses
    assert all(result.causes == ["batch_order"] for result in results if result.status == "held")


@pytest.mark.parametrize(("guards", "status"), [("", "held"), ("guards: {batch_order: false}", "loaded")])
def test_so_is_such_text_within_one_file(project, guards, status):
    project.declare(load="{destination: 'sqlite:///w.db', table: t, mode: upsert, key: id, newest_by: v}", more=guards)
    assert project.load("id,v\n1,99\n1,100\n").status == status


@pytest.mark.parametrize(
    ("late", "status"),
    [("jan_v1.csv", "held"), ("jan_v10.csv", "loaded"), ("jan_final.csv", "loaded")],
)
def test_an_earlier_version_that_comes_late_is_held(project, late, status):
    project.declare(extract="batch: '^(jan)'").load("id,v\n1,a\n", "jan_v2.csv")
    (project.folder / "inbox/jan_v2.csv").unlink()
    assert project.load("id,v\n1,b\n", late).status == status


@pytest.mark.parametrize("names", [("jan.csv", "JAN.CSV"), ("JAN.CSV", "jan.csv"), ("Jan.csv", "JAN.csv")])
def test_a_name_in_other_letter_case_is_held(project, names):
    project.declare(load="{destination: 'sqlite:///w.db', table: t}").load("id,v\n1,a\n", names[0])
    assert project.load("id,v\n1,b\n", names[1]).causes == ["duplicate"]
    assert project.load("id,v\n1,c\n", names[0]).status == "loaded"


def test_two_pipelines_that_share_a_source_and_a_table_need_one_release(project):
    project.declare(load="{destination: 'sqlite:///w.db', table: t}").load("id,v\n1,a\n", "1.csv")
    other = Feed(project.write("q.yaml", project.file.read_text()))
    assert [result.causes for result in other.run()] == [["renamed_pipeline"]]
    other.release("1.csv", reason="both are needed")
    project.load("id,v\n2,a\n", "2.csv")
    assert [result.status for result in other.run()] == ["unchanged", "loaded"]
    project.deliver("id,v\n3,a\n", "3.csv")
    assert (list(other.run())[-1].status, project.run()[-1].status) == ("loaded", "loaded")


def test_a_date_that_starts_with_the_day_is_no_version(project):
    project.declare(extract="batch: '^(stock)'").load("id,v\n1,a\n", "stock_31-01-2026.csv")
    assert project.load("id,v\n1,b\n", "stock_01-02-2026.csv").status == "loaded"
