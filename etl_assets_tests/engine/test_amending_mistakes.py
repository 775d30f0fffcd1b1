"""Slips in a sheet and changes to the pipeline, none of which may load a value that nobody meant."""

import shutil

import pytest

from etl_assets import Feed, PipelineError
from etl_assets_tests.engine.test_amending import TABLE, feed_of, ids, with_totals
from etl_assets_tests.sheets import Sheet

KEEP = "other_columns: keep"


def run_again(project, columns, **keys):
    return project.declare(columns, **keys).run(stale=True)[0]


def written(project):
    return (project.folder / "out/a.csv").read_text().splitlines()


def amended_to_a_file(project, content="id,v\n1,a\nx,b\n", columns="id: integer, v: text", **typed):
    project.declare(columns).load(content)
    return Sheet(Feed(project.file)).type(3, **typed).hand_in()


@pytest.mark.parametrize("columns", ["key: {header: id}, v: text", "v: {header: id}, id: {header: v}"])
def test_an_amendment_follows_its_column_to_another_name(project, columns):
    amended_to_a_file(project, id="2")
    assert run_again(project, columns).status == "loaded"
    assert written(project)[2].startswith("2,b")


@pytest.mark.parametrize("columns", ["v: text", "id: {header: v}"])
def test_an_amended_column_that_is_gone_holds_the_batch(project, columns):
    amended_to_a_file(project, id="2")
    result = run_again(project, columns)
    assert result.status == "held"
    assert 'column "id" was amended' in result.message


def test_a_retyped_record_gets_no_null_in_a_column_that_is_declared_later(project):
    amended_to_a_file(project, "id,v\n1,a\n2,b,b\n", "id: integer", id="2")
    assert run_again(project, "id: integer, v: text").counts.rejected == 1


def test_a_number_cell_does_not_depend_on_the_decimal_mark(project):
    columns = "v: {type: decimal, scale: 3}"
    amended_to_a_file(project, "v\n1\nx\n", columns, v=1.234)
    assert run_again(project, columns, validate="decimal_mark: ','").status == "loaded"
    assert written(project)[2].startswith("1.234")


def test_a_dropped_record_hands_no_other_value_down(project):
    feed = feed_of(project, "id,v\n1,A\nx,B\n3,\n4,\n", transform="{fill_down: v}")
    assert feed.rejects("a.csv")["value"].to_list() == ["x", None, None]
    assert Sheet(feed).type(3, _drop="yes").hand_in().counts.rejected == 2
    Sheet(feed).type(4, v="B").hand_in()
    assert project.query("select id, v from t order by 1") == [(1, "A"), (3, "B"), (4, "B")]


def test_a_cell_that_is_put_back_is_refused(project):
    sheet = Sheet(feed_of(project))
    sheet.type(3, v="slip").hand_in()
    with pytest.raises(PipelineError, match='line 3, and has under "v" what an amendment has since replaced'):
        sheet.type(3, id="2", v="b").hand_in()
    Sheet(sheet.feed).type(3, id="2", v="b").hand_in()
    assert project.query("select v from t where id = 2") == [("b",)]


def test_so_is_a_sensitive_cell_that_is_cleared_again(project):
    sheet = Sheet(feed_of(project, "id,v\nx,a\n", "id: integer, v: {sensitive: true}"))
    sheet.type(2, v="slip").hand_in()
    with pytest.raises(PipelineError, match="since replaced"):
        sheet.type(2, id="1", v=None).hand_in()


def test_a_whole_row_that_is_put_back_is_remarked_on(project):
    sheet = Sheet(feed_of(project))
    sheet.type(3, _drop="yes").hand_in()
    assert "shows line 3 without an amendment" in sheet.type(3, _drop=None).type(4, id="3").hand_in().message


@pytest.mark.parametrize(("fix", "loaded"), [({"id": "2"}, [1, 2]), ({"_drop": "yes"}, [1])])
def test_an_earlier_sheet_does_not_undo_a_later_fix(project, fix, loaded):
    first = Sheet(feed_of(project)).type(3, id="z")
    first.hand_in()
    Sheet(first.feed).type(3, **fix).hand_in()
    with pytest.raises(PipelineError, match="since replaced"):
        first.hand_in()
    assert ids(project) == loaded


@pytest.mark.parametrize("v", ["text", "{sensitive: true}"])
def test_an_unsplit_record_needs_every_value(project, v):
    sheet = Sheet(feed_of(project, "id,v\n1,a\n2,b,b\n", f"id: integer, v: {v}")).type(3, id="2")
    with pytest.raises(PipelineError, match='nothing under "v"'):
        sheet.hand_in()
    sheet.type(3, v="(empty)").hand_in()
    assert project.query("select id, v from t order by 1") == [(1, "a"), (2, None)]


def test_kept_columns_are_retyped_too(project):
    sheet = Sheet(feed_of(project, "id,v\n1,a\n2,b,b\n", "id: integer", validate=KEEP)).type(3, id="2")
    with pytest.raises(PipelineError, match='nothing under "v"'):
        sheet.hand_in()
    sheet.type(3, v="b,b").hand_in()
    assert project.query("select v from t order by 1") == [("a",), ("b,b",)]


def test_kept_columns_that_the_sheet_cannot_show_are_not_lost(project):
    feed = feed_of(project, "id,v\n1,a\n2,b,b\n", "id: {sensitive: true}", validate=KEEP)
    with pytest.raises(PipelineError, match="Declare those columns"):
        Sheet(feed).type(3, id="2").hand_in()


def test_a_reject_of_unpivot_is_fixed_in_its_cell(project):
    step = "{unpivot: {keep: [id], name: month, value: {v: integer}}}"
    sheet = Sheet(feed_of(project, "id,jan,feb\n1,x,3\n", "id: integer", validate=KEEP, transform=step))
    assert sheet.marked() == [["jan"]]
    sheet.type(2, jan="2").hand_in()
    assert project.query("select month, v from t order by 2") == [("jan", 2), ("feb", 3)]


def test_a_sheet_can_be_written_after_an_unsplit_record_is_dropped(project):
    feed = with_totals(project)
    project.load("id,v\nH,mon\n1,a\n2,b,b\n3,c,c\n4,d,d\nT,10\n")
    Sheet(feed).type(4, _drop="yes").hand_in()
    assert Sheet(feed).values("_line", "day") == [("5", "mon"), ("6", "mon")]


def test_an_amendment_does_not_push_out_a_valid_record(project):
    sheet = Sheet(feed_of(project, "id,v\n1,a\nx,b\n3,c\n", "id: {type: integer, unique: true}, v: text"))
    with pytest.raises(PipelineError, match="as line 4, which is valid"):
        sheet.type(3, id="3").hand_in()
    assert sheet.type(3, id="1").hand_in().counts.rejected == 1
    assert project.query("select id, v from t order by 1") == [(1, "a"), (3, "c")]


def test_fixes_that_were_not_handed_in_are_not_overwritten(project):
    feed, path = feed_of(project), project.folder / "fix.xlsx"
    feed.rejects("a.csv", path)
    feed.rejects("a.csv", path)
    Sheet(feed).type(3, id="2").book.save(path)
    with pytest.raises(PipelineError, match="not handed in"):
        feed.rejects("a.csv", path)
    assert feed.amend("a.csv", path, "phoned").counts.loaded == 2
    feed.rejects("a.csv", path)
    project.load("id,v\n7,a\nx,b\n")
    feed.rejects("a.csv", path)
    project.load("id,v\n8,a\nx,b\n", "b.csv")
    with pytest.raises(PipelineError, match="not handed in"):
        feed.rejects("b.csv", path)


def test_a_path_that_leads_nowhere(project):
    feed = feed_of(project)
    with pytest.raises(PipelineError, match="no folder"):
        feed.rejects("a.csv", project.folder / "no/fix.xlsx")
    with pytest.raises(PipelineError, match="cannot be opened"):
        feed.amend("a.csv", project.folder / "fix.xlsx", "phoned")


def test_reasons_are_told_apart_and_a_lost_state_folder_invites_no_resend(project):
    feed = feed_of(project, load=TABLE)
    Sheet(feed).type(3, id="2").hand_in("phoned")
    Sheet(feed).type(4, id="3").hand_in("wrote")
    assert "phoned. Amended" in feed.status()[0].message
    shutil.rmtree(project.folder / ".etl")
    assert project.run()[0].message.startswith("The loaded rows were amended")


@pytest.mark.parametrize(
    "steps",
    [
        {"transform": "{dedupe: id}"},
        {"transform": "{derive: {key: id * 2}}", "enrich": "{dedupe: key}, {drop: key}"},
        {"load": "{destination: 'out/{stem}.csv', preprocess: [{dedupe: id}]}"},
    ],
)
def test_a_typed_key_does_not_win_a_dedupe_over_a_valid_record(project, steps):
    project.declare(**steps).load("id,v\n1,a\nx,b\n3,c\n")
    with pytest.raises(PipelineError, match=r'"dedupe" key as line 4, which is valid'):
        Sheet(Feed(project.file)).type(3, id="3").hand_in()
    assert Sheet(Feed(project.file)).type(3, id="2").hand_in().status == "loaded"
    assert project.rows() == [["1", "a"], ["2", "b"], ["3", "c"]]


def test_a_record_whose_key_is_as_sent_wins_as_in_a_clean_file(project):
    project.declare("id: integer, v: integer", transform="{dedupe: {key: id, keep: last}}").load("id,v\n1,5\n1,x\n")
    Sheet(Feed(project.file)).type(3, v="6").hand_in()
    assert project.rows() == [["1", "6"]]


def test_a_dedupe_by_the_result_of_a_function_does_not_stop_an_amendment(project):
    steps = "{python: {function: str.upper, column: v, into: key}}, {dedupe: [id, key]}"
    project.declare(transform=steps).load("id,v\n1,a\nx,b\n")
    assert Sheet(Feed(project.file)).type(3, id="1").hand_in().counts.loaded == 2
