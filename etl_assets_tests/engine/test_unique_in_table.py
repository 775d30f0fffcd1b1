import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import etl_assets
from etl_assets import PipelineError
from etl_assets.engine.operate import undo
from etl_assets_tests.destinations.warehouse import KINDS, SNAPSHOT, UPSERT, warehouse_in
from etl_assets_tests.sheets import Sheet

COLUMNS = "id: integer, v: {unique: table}"
SQLITE = {"destination": "sqlite:///w.db", "table": "t"}


@pytest.fixture(params=KINDS)
def table(request, tmp_path):
    return warehouse_in(tmp_path, request.param, request)


def declare(project, table, keys=None, columns=COLUMNS, **sections):
    project.declare(columns, load=json.dumps(table.declared(keys or {})), **sections)


def test_a_repeat_holds_the_batch_until_it_is_released(project, table):
    declare(
        project,
        table,
        columns="id: integer, v: {unique: table, sensitive: true}",
        transform="{lower: v}, {rename: {v: w}}",
    )
    project.load("id,v\n1,hush\n2,\n", "jan.csv")
    assert project.load("id,v\n1,hush\n2,\n3,c\n", "jan.csv").status == "loaded"
    held = project.load("id,v\n4,\n5,HUSH\n", "feb.csv")
    assert (held.status, held.causes, len(table.rows("id"))) == ("held", ["unique"], 3)
    assert "1 value is repeated in the batch jan.csv. The first is on line 3." in held.message
    assert "hush" not in held.message.lower()
    assert etl_assets.release(project.file, "feb.csv", "sent twice on purpose").status == "loaded"
    assert [result.status for result in project.run("jan.csv", force=True)] == ["loaded"]
    assert project.load("id,v\n6,hush\n", "feb.csv").status == "held"


@pytest.mark.parametrize("keys", [{}, UPSERT], ids=["batch", "upsert"])
def test_records_of_one_batch_that_a_step_makes_equal_hold_it(project, table, keys):
    declare(project, table, keys, transform="{lower: v}")
    held = project.load("id,v\n1,b\n2,Ann\n3,ann\n")
    assert (held.status, held.causes) == ("held", ["unique"])
    assert "1 value is repeated within this batch. The first is on line 3." in held.message
    assert etl_assets.release(project.file, "a.csv", "two people").status == "loaded"
    assert [result.status for result in project.run(force=True)] == ["loaded"]


def test_the_rows_of_one_record_are_no_repeats(project):
    explode = "{explode: {column: items, columns: {n: integer}}}"
    project.declare("v: {unique: table}, items: json", load=json.dumps(SQLITE), transform=explode)
    assert project.load('[{"v": "a", "items": [{"n": 1}, {"n": 2}]}]', "a.json").status == "loaded"
    assert project.query("select v, n from t") == [("a", 1), ("a", 2)]


@pytest.mark.parametrize("how", ["amended", "stale"])
def test_a_release_covers_only_the_repeats_that_were_reported(project, how):
    project.declare("id: {type: integer, max: 5}, v: {unique: table}", load=json.dumps(SQLITE))
    project.load("id,v\n1,a\n2,b\n", "jan.csv")
    project.load("id,v\n3,a\n6,b\nx,c\n", "feb.csv")
    feed = etl_assets.Feed(project.file)
    assert feed.release("feb.csv", "a is meant").status == "loaded"
    assert Sheet(feed, "feb.csv").type(4, id="4").hand_in().status == "loaded"
    if how == "amended":
        held = Sheet(feed, "feb.csv").type(3, id="5").hand_in()
    else:
        (held,) = project.declare(COLUMNS, load=json.dumps(SQLITE)).run("feb.csv", stale=True)
    assert (held.status, project.query("select id from t where v = 'b'")) == ("held", [(2,)])
    assert etl_assets.release(project.file, "feb.csv", "so is b").status == "loaded"


def test_one_release_serves_all_tables(project):
    project.declare(COLUMNS, load=json.dumps([SQLITE, SQLITE | {"table": "u"}])[1:-1]).load("id,v\n1,a\n")
    assert project.load("id,v\n2,a\n", "b.csv").status == "held"
    assert etl_assets.release(project.file, "b.csv", "meant").status == "loaded"


def test_an_undo_waits_if_a_run_takes_the_value_after_its_trial(project, table, monkeypatch):
    declare(project, table, UPSERT)
    project.load("id,v\n1,a\n", "1.csv")
    project.load("id,v\n1,b\n", "2.csv")
    trial = undo.refuse_repeats

    def overtaken(*given):
        trial(*given)
        monkeypatch.setattr(undo, "refuse_repeats", trial)
        project.load("id,v\n2,a\n", "3.csv")

    monkeypatch.setattr(undo, "refuse_repeats", overtaken)
    waiting = etl_assets.undo(project.file, "2.csv")
    assert (waiting.status, table.rows()) == ("failed", [(1, "b"), (2, "a")])
    assert "bring a repeat back" in waiting.message
    etl_assets.undo(project.file, "3.csv")
    assert (etl_assets.undo(project.file, "2.csv").status, table.rows()) == ("undone", [(1, "a")])


def test_an_undo_that_would_bring_a_repeat_back_is_refused(project, table):
    declare(project, table)
    project.load("id,v\n1,a\n", "jan.csv")
    project.load("id,v\n1,b\n", "jan.csv")
    project.load("id,v\n2,a\n", "feb.csv")
    before = etl_assets.Feed(project.file).status()
    with pytest.raises(PipelineError, match=r"bring a repeat back.*feb\.csv"):
        etl_assets.undo(project.file, "jan.csv")
    assert (table.rows(), etl_assets.Feed(project.file).status()) == ([(1, "b"), (2, "a")], before)
    etl_assets.undo(project.file, "feb.csv")
    etl_assets.undo(project.file, "jan.csv")
    assert table.rows() == [(1, "a")]


@pytest.mark.parametrize("mode", ["upsert", "replace", "history"])
def test_a_key_may_come_again_and_give_up_its_value(project, table, mode):
    declare(project, table, {"mode": mode, "key": "id", "newest_by": "at"}, f"{COLUMNS}, at: integer")

    def load(at, *rows):
        return project.load("id,v,at\n" + "".join(f"{row},{at}\n" for row in rows), f"{at}.csv").status

    assert [load(2, "1,a", "2,b"), load(3, "1,a"), load(4, "3,a")] == ["loaded", "loaded", "held"]
    assert [load(5, "1,b", "2,a"), load(6, "1,c"), load(7, "4,b")] == ["loaded"] * 3
    assert load(1, "4,c") == "loaded"  # It is outranked, so it shows nothing.
    with pytest.raises(PipelineError, match="bring a repeat back"):
        etl_assets.undo(project.file, "6.csv")


def test_of_two_runs_that_race_one_is_held(project, table):
    declare(project, table)
    names = [project.deliver(f"id,v\n{number},a\n", f"{number}.csv").name for number in (1, 2)]
    with ThreadPoolExecutor() as pool:
        lines = pool.map(lambda name: project.json("run", "p.yaml", name)[0], names)
    assert (sorted(line["status"] for line in lines), len(table.rows())) == (["held", "loaded"], 1)


def test_the_column_is_indexed_and_other_pipelines_do_not_count(project):
    project.declare(COLUMNS, load=json.dumps(SQLITE)).load("id,v\n1,a\n")
    assert "INDEX" in project.query("explain query plan select * from t where v = 'a'")[0][-1]
    project.execute("insert into t (id, v, _pipeline, _batch) values (2, 'b', 'other', 'x.csv')")
    assert project.load("id,v\n3,b\n", "b.csv").status == "loaded"


def test_a_users_own_constraint_does_not_come_first(project):
    project.execute("create table t (id integer, v text unique)")
    project.declare(COLUMNS, load=json.dumps(SQLITE)).load("id,v\n1,a\n")
    assert project.load("id,v\n2,a\n", "b.csv").status == "held"


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"load": "'out/{stem}.csv'"}, "is no table"),
        ({"load": json.dumps(SQLITE | SNAPSHOT)}, "one batch at a time"),
        ({"load": json.dumps(SQLITE | UPSERT | {"key": "v"})}, "comes again on purpose"),
        ({"transform": "{drop: v}"}, "does not get the column"),
        ({"transform": "{drop: v}, {rename: {id: v}}"}, "does not get the column"),
        ({"columns": "v: {type: json, unique: table}"}, "json"),
        ({"columns": "v: {unique: tabel}"}, "true, false or table"),
        (
            {"more": "inputs: {i: {source: i.csv, columns: {a: {unique: table}}}}"},
            "only for the columns under validate",
        ),
    ],
)
def test_what_can_have_no_meaning_is_refused(project, sections, cause):
    with pytest.raises(PipelineError, match=cause):
        project.declare(**{"columns": COLUMNS, "load": json.dumps(SQLITE)} | sections).run()


def test_a_release_does_not_cover_other_repeats_that_are_told_in_the_same_words(project):
    project.declare(COLUMNS, load=json.dumps(SQLITE), transform="{filter: id <> 6}")
    project.load("id,v\n1,a\n2,b\n3,c\n", "jan.csv")
    first = project.load("id,v\n4,a\n5,b\n6,c\n", "feb.csv")
    assert etl_assets.release(project.file, "feb.csv", "a and b are meant").status == "loaded"
    (second,) = project.declare(COLUMNS, load=json.dumps(SQLITE), transform="{filter: id <> 5}").run("feb.csv")
    assert (second.status, second.message.startswith(first.message)) == ("held", True)
