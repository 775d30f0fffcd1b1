"""`{column}` in a path, and what happens to a file whose path changes."""

import json
import os
import shutil
from contextlib import contextmanager
from urllib.parse import unquote

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl_assets
from etl_assets import Feed, PipelineError
from etl_assets.core.errors import Held
from etl_assets.destinations.files import local, s3
from etl_assets.destinations.files.paths import Template, Values

BY_VALUE = "v={v}/{stem}.csv"


class Killed(BaseException):
    pass


@contextmanager
def killed_at(*methods):
    """Nothing is discarded either, as in a real kill."""

    def die(*_):
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local.Swap, "discard", lambda _: None)
        for kind, name in methods:
            patch.setattr(kind, name, die)
        with pytest.raises(Killed):
            yield


def before_the_removal():
    return killed_at((local.Removal, "commit"), (s3.Deletion, "commit"))


def lose_state(project):
    shutil.rmtree(project.folder / ".etl")


def statuses(project):
    return [result.status for result in project.run()]


@pytest.fixture
def no_receipts(monkeypatch):
    monkeypatch.setattr(os, "setxattr", lambda *_: None)


@pytest.mark.parametrize("path", [BY_VALUE, "v={v}/rows.csv"])
def test_a_correction_and_an_undo_move_the_file(project, outbox, path):
    x, y = (path.format(v=v, stem="a") for v in "xy")
    project.declare(load=outbox.entry(path)).load("id,v\n1,x\n")
    assert project.load("id,v\n1,y\n").outputs[0].destination.endswith(y)
    assert (outbox.rows(), statuses(project)) == ({y: [(1, "y")]}, ["unchanged"])
    etl_assets.undo(project.file, "a.csv")
    assert outbox.rows() == {x: [(1, "x")]}
    assert "yourself" not in etl_assets.undo(project.file, "a.csv").message
    assert outbox.names() == []
    assert not list(project.folder.glob("out/*"))


@pytest.mark.parametrize("path", [BY_VALUE, "v={v}/rows.csv"])
def test_the_old_file_is_found_without_the_state_folder(project, outbox, path):
    project.declare(load=outbox.entry(path)).load("id,v\n1,x\n")
    project.load("id,v\n2,z\n", "b.csv")
    lose_state(project)
    project.load("id,v\n1,y\n")
    assert list(outbox.rows().values()) == [[(1, "y")], [(2, "z")]]
    etl_assets.undo(project.file, "b.csv", everything=True)
    assert list(outbox.rows().values()) == [[(1, "y")]]


@pytest.mark.parametrize("lost", [False, True])
@pytest.mark.parametrize("undo", [False, True])
def test_the_old_file_goes_after_a_kill_between_the_two(project, outbox, undo, lost):
    project.declare(load=outbox.entry(BY_VALUE)).load("id,v\n1,x\n")
    if undo:
        project.load("id,v\n1,y\n")
    with before_the_removal():
        etl_assets.undo(project.file, "a.csv") if undo else project.load("id,v\n1,y\n")
    assert len(outbox.names()) == 2
    if lost:
        lose_state(project)
    project.run()
    assert outbox.names() == ["v=x/a.csv" if undo else "v=y/a.csv"]


@pytest.mark.parametrize("lost", [False, True])
def test_half_a_file_under_an_earlier_value_is_cleared(project, folder, lost):
    project.declare(load=folder.entry("{v}/{stem}.csv"))
    with killed_at((local.Swap, "commit")):
        project.load("id,v\n1,x\n", "north.csv")
    assert folder.strays()
    if lost:
        lose_state(project)
    project.load("id,v\n1,y\n", "north.csv")
    assert [path.name for path in folder.folder.rglob("*")] == ["y", "north.csv"]


def test_a_copy_under_another_value_is_left_alone(project, outbox):
    project.declare(load=outbox.entry(BY_VALUE)).load("id,v\n1,x\n")
    outbox.copy("v=x/a.csv", "v=backup/a.csv")
    project.load("id,v\n1,y\n")
    assert outbox.names() == ["v=backup/a.csv", "v=y/a.csv"]


def test_a_deleted_file_is_written_again_also_by_a_changed_pipeline(project, outbox):
    load = f"{outbox.entry(BY_VALUE)}, {outbox.entry('{stem}.csv')}"
    project.declare(load=load).load("id,v\n1,x\n")
    outbox.delete("v=x/a.csv")
    project.declare(load=load, transform="{derive: {n: id + 1}}").run()
    assert outbox.rows()["v=x/a.csv"] == [(1, "x", 2)]


def test_two_values_that_lead_to_one_file_keep_it(project, folder):
    """As on a file system where letter case does not count."""
    project.declare(load=folder.entry("{v}/{stem}.csv")).load("id,v\n1,eu\n")
    (folder.folder / "EU").symlink_to("eu")
    project.load("id,v\n1,EU\n")
    assert folder.read("eu/a.csv") == b"id,v\n1,EU\n"


@pytest.mark.usefixtures("no_receipts")
def test_without_receipts_the_ledger_finds_and_guards_the_file(project, folder):
    project.declare(load=folder.entry("{v}.csv")).load("id,v\n1,x\n")
    assert "is the output of the batch a.csv" in project.load("id,v\n2,x\n", "b.csv").message
    project.load("id,v\n1,y\n")
    assert statuses(project) == ["unchanged", "loaded"]
    assert folder.rows() == {"x.csv": [(2, "x")], "y.csv": [(1, "y")]}


@pytest.mark.parametrize("lost", [False, True])
def test_another_batch_or_pipeline_cannot_take_the_file(project, outbox, lost):
    project.declare(load=outbox.entry("{v}.csv")).load("id,v\n1,x\n")
    if lost:
        lose_state(project)
    assert "x.csv is the output of the batch a.csv" in project.load("id,v\n2,x\n", "b.csv").message
    held = project.declare(load=outbox.entry("{v}.csv"), more="name: other").load("id,v\n3,x\n")
    assert (held.status, held.causes) == ("held", [])
    assert 'the pipeline "p"' in held.message
    assert outbox.rows() == {"x.csv": [(1, "x")]}


@pytest.mark.parametrize(
    ("rows", "says"),
    [
        ("1,hidden\n2,other\n", "has several"),
        ("1,hidden\n" * 120_000 + "2,other\n", "has several"),
        ("1,hidden\n2,\n", "has a blank"),
        (f"1,{'hidden' * 50}\n", "too long"),
    ],
    ids=["several", "in a later chunk", "blank", "long"],
)
def test_a_batch_without_one_usable_value_is_held(project, folder, rows, says):
    project.declare(load=folder.entry(BY_VALUE)).load("id,v\n1,x\n")
    result = project.load(f"id,v\n{rows}")
    assert (result.status, folder.names()) == ("held", ["v=x/a.csv"])
    assert says in result.message
    assert "hidden" not in result.message


def test_a_rejected_row_gives_no_value(project, folder):
    project.declare(load=folder.entry(BY_VALUE)).load("id,v\n1,x\nbad,y\n")
    assert folder.names() == ["v=x/a.csv"]


def test_a_batch_of_no_rows_has_no_file(project, outbox):
    project.declare(load=outbox.entry(BY_VALUE), gate="min_rows: 0").load("id,v\n1,x\n")
    assert (project.load("id,v\n").status, outbox.names(), statuses(project)) == ("loaded", [], ["unchanged"])
    etl_assets.undo(project.file, "a.csv")
    assert outbox.names() == ["v=x/a.csv"]


@pytest.mark.parametrize(
    ("kind", "sent", "name"),
    [
        ("date", "2026-01-05", "2026-01-05"),
        ("timestamp", "2026-01-05T10:30:00+01:00", "20260105T093000Z"),
        ("timestamp", "2026-01-05T09:30:00.25Z", "20260105T093000.250Z"),
        ("decimal", "-1.5", "-1.50"),
        ("boolean", "yes", "true"),
        ("text", "São Paulo", "São Paulo"),
        ("text", "../a:b", "%2E.%2Fa%3Ab"),
    ],
)
def test_how_a_value_is_spelled(project, folder, kind, sent, name):
    project.declare(f"v: {kind}", load=folder.entry("{v}/{stem}.csv")).load(f"v\n{sent}\n")
    assert (folder.names(), statuses(project)) == ([f"{name}/a.csv"], ["unchanged"])


texts = st.text("ab_./\\%2F~ \0{}", min_size=1, max_size=6)


@given(texts, texts)
def test_a_path_leads_down_and_tells_its_values(first, second):
    template = Template("{a}/{a}_{b}.csv")
    values = Values(template)
    list(values.watching([pl.DataFrame({"a": [first], "b": [second]})]))
    folder, name = template.fill("x", values.spelled("x")).split("/")
    assert not folder.startswith(".")
    assert [unquote(part) for part in name.removesuffix(".csv").split("_", 1)] == [first, second]


def test_a_column_that_only_the_file_could_have_is_missed():
    with pytest.raises(Held, match="no such column"):
        list(Values(Template("{a}.csv")).watching([pl.DataFrame({"b": [1]})]))


def test_a_kept_column_and_a_document_can_give_the_value(project, folder):
    load = folder.entry("{w}.json", "sections: {ids: [{select: [id]}]}")
    project.declare(validate="other_columns: keep", load=load).load("id,v,w\n1,x,y\n")
    assert json.loads(folder.read("y.json"))["ids"] == [{"id": 1}]


def test_a_value_cannot_lead_into_the_source_or_to_another_destination(project):
    result = project.declare(load="{destination: '{v}/{stem}.csv'}").load("id,v\n1,inbox\n")
    assert (result.status, "is also a source" in result.message) == ("held", True)
    result = project.declare(load="{destination: 'out/{v}.csv'}, {destination: 'out/x{id}.csv'}").load("id,v\n1,x1\n")
    assert (result.status, "Two destinations" in result.message) == ("held", True)


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("{dya}", 'unknown placeholder "dya". Did you mean "day"'),
        ("{day:%Y}", "takes no format"),
        ("{day}{id}", "put a separator"),
        ("{items}", "json column"),
        ("{card}", "sensitive"),
        ("{made}", "sensitive"),
    ],
)
def test_a_path_that_cannot_work_is_refused(project, folder, path, says):
    columns = "id: integer, day: date, items: json, card: {sensitive: true}"
    project.declare(columns, transform="{derive: {made: upper(card)}}", load=folder.entry(f"{path}.csv"))
    with pytest.raises(PipelineError, match=says):
        project.run()


def test_two_paths_must_differ_in_more_than_their_columns(project, folder):
    project.declare(load=f"{folder.entry('{v}/{stem}.csv')}, {folder.entry('{id}/{stem}.csv')}")
    with pytest.raises(PipelineError, match="writes the same file"):
        project.run()


def test_two_destinations_in_one_folder_leave_each_other_s_files(project, folder):
    project.declare(load=f"{folder.entry('{v}/{stem}.csv')}, {folder.entry('id={id}/{stem}.csv')}").load("id,v\n1,x\n")
    project.load("id,v\n2,x\n")
    assert (folder.names(), statuses(project)) == (["id=2/a.csv", "x/a.csv"], ["unchanged"])


def test_check_tries_the_folder(project):
    project.declare(load="{destination: 'out/{v}/{stem}.csv'}").write("out", "")
    assert "Not a directory" in Feed(project.file).check()[-1].message


def test_a_run_lists_the_folder_no_more_for_more_batches(project, folder, monkeypatch):
    listings, paths = [], local.Disk.paths
    monkeypatch.setattr(local.Disk, "paths", lambda self: listings.append(1) or paths(self))
    for number in range(5):
        project.deliver(f"id,v\n{number},x\n", f"{number}.csv")
    project.declare(load=folder.entry(BY_VALUE)).run()
    assert (len(folder.names()), len(listings)) == (5, 1)


@pytest.mark.parametrize("old", ["old/{stem}.csv", "old/{v}/{stem}.csv"])
def test_an_undo_removes_the_file_at_a_former_path(project, outbox, old):
    project.declare(load=outbox.entry(old)).load("id,v\n1,x\n")
    project.load("id,v\n1,y\n")
    project.declare(load=outbox.entry("new/{stem}.csv")).run(stale=True)
    assert len(outbox.names()) == 2
    assert "Removed the earlier file" in etl_assets.undo(project.file, "a.csv").message
    assert outbox.rows() == {"new/a.csv": [(1, "x")]}


def test_an_undo_in_a_copied_project_leaves_the_original(project, tmp_path_factory):
    project.declare().load("id,v\n1,x\n")
    project.declare(load="{destination: 'new/{stem}.csv'}")
    copy = shutil.copytree(project.folder, tmp_path_factory.mktemp("copy") / "p")
    etl_assets.undo(copy / "p.yaml", "a.csv")
    assert (project.rows(), list(copy.glob("out/*"))) == ([["1", "x"]], [])


def test_a_former_file_without_the_batch_s_receipt_is_only_named(project):
    project.declare().load("id,v\n1,x\n")
    (project.folder / "out/a.csv").unlink()
    project.write("out/a.csv", "id,v\n7,mine\n")
    result = etl_assets.undo(project.declare(load="{destination: 'new/{stem}.csv'}").file, "a.csv")
    assert "out/a.csv, so remove the rows there yourself" in result.message
    assert project.rows() == [["7", "mine"]]
