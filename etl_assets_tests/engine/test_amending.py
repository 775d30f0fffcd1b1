"""An amendment among a batch's deliveries: checks, undo, guards, prune and a lost state folder."""

import gzip
import io
import json
import shutil
import zipfile
from datetime import date, timedelta

import openpyxl
import polars as pl
import pytest

from etl_assets import Feed, PipelineError
from etl_assets_tests.manual import follow
from etl_assets_tests.sheets import Sheet

TABLE = "{destination: 'sqlite:///w.db', table: t}"
BAD = "id,v\n1,a\nx,b\ny,c\n"


def feed_of(project, content=BAD, *columns, name="a.csv", **keys):
    project.declare(*columns, **{"load": TABLE} | keys).load(content, name)
    return Feed(project.file)


def ids(project):
    return [key for (key,) in project.query("select id from t order by 1")]


def test_the_manual_and_the_commands(project):
    follow("docs/amending.md", project.folder)
    sheet = Sheet(Feed(project.folder / "orders.yaml"), "jan.csv")
    sheet.type(3, amount="12.50").type(4, code="009", amount="1200").type(5, _drop="yes").book.save(
        project.folder / "fix.xlsx"
    )
    (result,) = project.json("amend", "orders.yaml", "jan.csv", "fix.xlsx", "--reason", "phoned", "--by", "accounts")
    assert (result["read"], result["loaded"], result["filtered"]) == (4, 3, 1)
    (traced,) = project.json("trace", "orders.yaml", "amount=12.5O")
    assert (traced["record"], traced["amended"], traced["fate"]) == (
        "008,12.5O",
        {"code": "008", "amount": "12.50"},
        "loaded",
    )
    assert [(one["by"], one["reason"]) for one in traced["amendments"]] == [("accounts", "phoned")]
    feed = sheet.feed
    assert [one.fate for one in feed.trace({"code": "TEST"})] == ["filtered"]
    (state,) = feed.status()
    assert (state.state, state.deliveries) == ("loaded", 1)
    assert "Amended by accounts" in state.message


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "extract"),
    [
        ("a.csv.gz", gzip.compress(b"id,v\n1,a\nx,b\n3,c,c\n"), ""),
        ("a.json", json.dumps([{"id": 1, "v": "a"}, {"id": "x", "v": "b"}, 3]), ""),
        ("a.jsonl", '{"id": 1, "v": "a"}\n{"id": "x", "v": "b"}\n{"id": 3,\n', ""),
        (
            "a.xml",
            "<a><r><id>1</id><v>a</v></r>\n<r><id>x</id><v>b</v></r>\n<r><id>3</id><id>4</id></r></a>",
            "records: a.r",
        ),
        ("a.xlsx", workbook([("id", "v"), (1, "a"), ("x", "b"), ("id", "v")]), ""),
        ("a.parquet", parquet(id=["1", "x", "3"], v=[b"a", b"b", b"\xff"]), ""),
        ("a.txt", "01a\n0xb\n0\n", "format: fixed"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") else "",
)
def test_every_format(project, name, content, extract):
    columns = ["id: {type: integer, at: 1-2}, v: {at: 3}"] * ("fixed" in extract)
    sheet = Sheet(feed_of(project, content, *columns, name=name, extract=extract), name)
    (first,), (second,) = sheet.values("_line")
    assert sheet.type(first, id="2").type(second, id="z", v="c").hand_in().counts.rejected == 1
    assert Sheet(sheet.feed, name).type(second, id="3").hand_in().counts.rejected == 0
    assert project.query("select id, v from t order by 1") == [(1, "a"), (2, "b"), (3, "c")]


def test_parts_have_lines_of_their_own(project):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("-1.csv", "id,v\nx,a\n")
        archive.writestr("2.csv", "id,v\nx,b,b\n")
    columns = "id: integer, v: text, member: {from: _part}"
    sheet = Sheet(feed_of(project, file.getvalue(), columns, name="a.zip", extract="members: '*.csv'"), "a.zip")
    sheet.type(2, "-1.csv", id="1").type(2, "2.csv", id="2", v="b").hand_in()
    assert project.query("select id, v, member from t order by 1") == [(1, "a", "-1.csv"), (2, "b", "2.csv")]
    project.declare(columns, extract="members: '*'", load=TABLE)
    assert "could fall on other records" in project.run("a.zip")[0].message


def with_totals(project):
    control = """control: {head: {matches: '^H,(?P<day>.*)', columns: {day: text}},
        tail: {matches: '^T,(?P<sum>.*)', columns: {sum: integer}}}"""
    content, columns = (
        "id,v\nH,mon\n1,a\n2,b,b\n4,?\nT,7\n",
        "id: integer, v: {matches: '[a-z]'}, day: {from: head.day}",
    )
    return feed_of(project, content, columns, extract=control, validate="totals: {all: sum(id) = tail.sum}")


def test_totals_see_amended_and_dropped_records(project):
    sheet = Sheet(with_totals(project))
    assert sheet.type(4, id="3", v="b").type(5, _drop="yes").hand_in().causes == ["totals"]
    assert sheet.type(4, id="2").hand_in().status == "loaded"
    assert project.query("select id, day from t order by 1") == [(1, "mon"), (2, "mon")]


def test_a_release_of_totals_does_not_cover_an_amendment(project):
    feed = with_totals(project)
    assert feed.release("a.csv", "agreed").status == "loaded"
    assert Sheet(feed).type(4, id="200", v="b").hand_in().causes == ["totals"]


def test_any_other_release_stands(project):
    feed = feed_of(project, gate="")
    feed.release("a.csv", "agreed")
    assert Sheet(feed).type(3, id="2").hand_in().status == "loaded"


def test_rejects_of_rules_and_steps(project):
    keys = {"validate": "rules: {small: id < 9}", "transform": "{derive: {share: 10 / id}}"}
    sheet = Sheet(feed_of(project, "id,v\n1,a\n0,b\n9,c\n", **keys))
    assert sheet.marked() == [["id"], ["id"]]
    sheet.type(3, id="2").type(4, id="3").hand_in()
    assert ids(project) == [1, 2, 3]


def test_a_date_that_the_file_typed_is_corrected_as_it_is_shown(project):
    content = workbook([("id", "day"), (1, date(1926, 2, 1)), ("x", date(2026, 2, 2))])
    columns = "id: integer, day: {type: date, format: '%d/%m/%Y', min: 01/01/2000}"
    Sheet(feed_of(project, content, columns, name="a.xlsx"), "a.xlsx").type(2, day="2026-02-01").type(
        3, id="2"
    ).hand_in()
    assert project.query("select day from t order by 1") == [("2026-02-01",), ("2026-02-02",)]


def test_amendments_add_up_and_are_undone_one_by_one(project):
    feed = feed_of(project, gate="")
    first, second = Sheet(feed), Sheet(feed)
    assert first.type(3, id="2").hand_in().status == "held"
    assert second.type(4, id="3").hand_in().status == "loaded"
    assert second.hand_in().status == "unchanged"
    assert ids(project) == [1, 2, 3]
    assert (feed.undo("a.csv").counts.rejected, ids(project)) == (1, [])
    assert feed.undo("a.csv").counts.rejected == 2
    assert feed.undo("a.csv").state == "undone"


def test_they_outlast_the_same_bytes_a_changed_pipeline_and_pruning(project):
    feed = feed_of(project)
    feed.prune(timedelta(0))
    Sheet(feed).type(3, id="2").hand_in()
    feed.prune(timedelta(0))
    assert project.load(BAD, resend=True).status == "unchanged"
    assert project.declare(load=TABLE, transform="{filter: id > 1}").run(stale=True)[0].status == "loaded"
    assert ids(project) == [2]
    assert Feed(project.file).undo("a.csv").ok
    assert ids(project) == []


def test_undoing_a_correction_brings_them_back_until_they_are_pruned(project):
    feed = feed_of(project)
    Sheet(feed).type(3, id="2").hand_in()
    project.load("id,v\n7,a\n")
    feed.undo("a.csv")
    assert ids(project) == [1, 2]
    project.load("id,v\n8,a\n")
    feed.prune(timedelta(0))
    assert not list(project.folder.rglob("overlay.json"))


def test_a_dry_run_leaves_no_trace(project):
    sheet = Sheet(feed_of(project)).type(3, id="2")
    before = {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}
    assert sheet.hand_in(dry_run=True).counts.loaded == 2
    assert {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()} == before


def test_an_amended_file_is_still_a_duplicate_under_another_name(project):
    feed = feed_of(project, gate="")
    Sheet(feed).type(3, id="2").type(4, id="3").hand_in()
    project.load(BAD, "b.csv")
    assert Sheet(feed, "b.csv").type(3, id="2").type(4, _drop="yes").hand_in().causes == ["duplicate"]


@pytest.mark.parametrize("load", [TABLE, "{destination: 'out/{stem}.parquet'}"])
def test_a_lost_state_folder_does_not_cost_the_amended_rows(project, load):
    def loaded():
        return ids(project) if load == TABLE else pl.read_parquet(project.folder / "out/a.parquet")["id"].to_list()

    Sheet(feed_of(project, load=load)).type(3, id="2").hand_in()
    shutil.rmtree(project.folder / ".etl")
    for _ in range(2):
        assert "amended with another state folder" in project.run()[0].message
        assert loaded() == [1, 2]
    project.load(BAD, resend=True)
    assert loaded() == [1]


def test_nor_does_the_file_packed_anew(project):
    feed = feed_of(project, gzip.compress(BAD.encode(), mtime=1), name="a.csv.gz")
    Sheet(feed, "a.csv.gz").type(3, id="2").hand_in()
    assert project.load(gzip.compress(BAD.encode(), mtime=2), "a.csv.gz").status == "unchanged"
    shutil.rmtree(project.folder / ".etl")
    assert "with amendments" in project.run()[0].message
    assert ids(project) == [1, 2]


def test_an_altered_overlay_is_not_loaded(project):
    Sheet(feed_of(project)).type(3, id="2").hand_in()
    (overlay,) = project.folder.rglob("overlay.json")
    overlay.write_text(overlay.read_text().replace('"2"', '"9"'))
    assert "damaged or was altered" in project.run(force=True)[0].message


def test_sensitive_values_stay_hidden_and_are_kept(project):
    content = "id,v\nx,SECRET1\n2,SECRET22\n3,SECRET3,z\n"
    feed = feed_of(project, content, "id: integer, v: {sensitive: true, matches: '[A-Z]{6}.'}")
    sheet = Sheet(feed)
    seen = [list(sheet.tab.values), feed.rejects("a.csv").rows()]
    sheet.type(2, id="1", v=" ").type(3, v="SECRET2").type(4, id="3", v="SECRET33").hand_in()
    assert project.query("select id, v from t order by 1") == [(1, "SECRET1"), (2, "SECRET2")]
    seen += [list(feed.trace({"id": key})) for key in "123"] + [list(Sheet(feed).tab.values)]
    seen += [
        path.read_text() for name in ("ledger/*", "report.*", "rejects.csv") for path in project.folder.rglob(name)
    ]
    assert "SECRET" not in str(seen)


def test_a_column_that_has_become_sensitive_is_not_listed(project):
    feed_of(project, "id,v\nSECRET,a\n")
    feed = Feed(project.declare("id: {type: integer, sensitive: true}, v: text", load=TABLE).file)
    assert "SECRET" not in str([feed.rejects("a.csv").rows(), list(Sheet(feed).tab.values)])


def test_a_batch_without_rejects_has_no_sheet(project):
    feed = feed_of(project, "id,v\n1,a\n")
    assert feed.rejects("a.csv").is_empty()
    with pytest.raises(PipelineError, match="nothing to fix"):
        Sheet(feed)
