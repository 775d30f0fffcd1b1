"""The load stage, and the nets under the counts."""

import json
import logging

import polars as pl
import pytest

from etl_assets import Feed, ops
from etl_assets.core.counts import Counts
from etl_assets.destinations.files.text import CsvFile
from etl_assets.engine.stages.load import Loading
from etl_assets.steps.values import Lower
from etl_assets_tests.project import rejects

EXPLODE = "{explode: {column: lines, columns: {count: integer}}}"
ORDERS = [{"id": 1, "lines": [{"count": 2}]}, {"id": 2, "lines": [{"count": 1}, {"count": "two"}]}]


def table(name, keys=""):
    return f"{{destination: 'sqlite:///w.db', table: {name}, {keys}}}"


def with_orders(project, load, **more):
    return project.declare("id: integer, lines: json", load=load, **more).load(json.dumps(ORDERS), "a.json")


def test_a_row_that_fails_in_a_preprocess_rejects_its_record_from_every_destination(project):
    total = "{aggregate: {columns: {n: 'count(*)'}}}"
    loads = [table("t"), table("totals", f"preprocess: [{total}]"), table("lines", f"preprocess: [{EXPLODE}]")]
    result = with_orders(project, ", ".join(loads))
    assert result.counts == Counts(read=2, loaded=1, rejected=1)
    assert rejects(result, "line", "stage", "column", "value") == [("2", "load", "count", "two")]
    assert project.query("select t.id, count, n from t, lines, totals") == [(1, 2, 1)]
    assert Feed(project.file).rows(["a.json"])["id"].to_list() == [1]
    assert [found.fate for found in Feed(project.file).trace({"id": "2"})] == ["rejected"]


def test_those_rejects_come_before_the_gate(project):
    result = with_orders(project, f"{table('t')}, {table('lines', f'preprocess: [{EXPLODE}]')}", gate="")
    assert (result.causes, (project.folder / "w.db").exists()) == (["max_error_rate"], False)


def test_a_blank_key_that_a_preprocess_makes_rejects_its_record(project):
    keys = "mode: upsert, key: k, newest_by: _batch, preprocess: [{derive: {k: 'nullif(id, 2)'}}]"
    assert with_orders(project, table("t", keys)).counts == Counts(read=2, loaded=1, rejected=1)


def test_a_sensitive_value_of_a_preprocess_stays_out_of_the_rejects(project):
    secret = EXPLODE.replace("integer", "{type: integer, sensitive: true}")
    result = with_orders(project, table("t", f"preprocess: [{secret}]"))
    assert (result.counts.rejected, "two" in result.rejects.read_text() + result.report.read_text()) == (1, False)


def test_a_failure_after_an_aggregate_holds_the_batch(project):
    steps = "{aggregate: {columns: {n: 'count(*)'}}}, {derive: {x: '1 / (n - 2)'}}"
    result = with_orders(project, f"{table('t')}, {table('totals', f'preprocess: [{steps}]')}")
    assert (result.status, "no one record" in result.message) == ("held", True)
    assert "We could not work out a figure from several records together." in result.report.read_text()


def test_a_destination_that_counts_other_rows_than_it_was_handed_changes_nothing(project, monkeypatch):
    write = CsvFile.write
    monkeypatch.setattr(CsvFile, "write", lambda *arguments: write(*arguments) - 1)
    result = project.declare().load("id,v\n1,a\n2,b\n")
    assert (result.status, "was handed 2" in result.message, project.rows()) == ("failed", True, [])


def test_a_step_that_loses_a_row_fails_the_batch(project, monkeypatch):
    monkeypatch.setattr(Lower, "apply", lambda self, frame, context: frame.head(1))
    result = project.declare(transform="{lower: v}").load("id,v\n1,a\n2,b\n")
    assert (result.status, "not accounted for" in result.message, project.rows()) == ("failed", True, [])


def test_counts_that_do_not_add_up_publish_nothing(project, monkeypatch):
    monkeypatch.setattr(Loading, "screened", lambda self, frames: (frame.head(1) for frame in frames))
    result = project.declare().load("id,v\n1,a\n2,b\n")
    assert (result.status, "do not add up" in result.message, project.rows()) == ("failed", True, [])


def test_an_unexpected_error_is_logged_with_its_traceback(project, monkeypatch, caplog):
    monkeypatch.setattr(Lower, "apply", lambda self, frame, context: frame if frame.is_empty() else {}["s3cret"])
    with caplog.at_level(logging.ERROR, "etl_assets"):
        result = project.declare("id: integer, v: {sensitive: true}", transform="{lower: v}").load("id,v\n1,a\n")
    assert (result.message, "loop.py" in caplog.text) == ("Unexpected KeyError.", True)


@pytest.mark.parametrize("step", [{"derive": {"w": "upper(v)"}}, lambda frame: frame.assign(w="x")])
def test_steps_run_on_a_frame_without_rows(step):
    assert ops.transform(pl.DataFrame(schema={"v": pl.String}), [step]).valid.columns == ["v", "w"]


def test_a_stage_of_an_undone_batch_has_its_columns(project):
    project.write("mine.py", "def f(frame):\n    return frame.assign(n=1)\n")
    project.declare(transform="{python: 'mine:f'}").load("id,v\n1,a\n")
    before = Feed(project.file).rows(["a.csv"])
    Feed(project.file).undo("a.csv")
    assert Feed(project.file).rows(["a.csv"]).schema == before.schema


class TestDryRun:
    def files(self, project):
        return {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")}

    @pytest.mark.parametrize("keys", ["", "mode: upsert, key: id, newest_by: _batch"])
    def test_says_what_the_run_would_and_leaves_no_trace(self, project, keys):
        project.declare(load=f"'out/{{stem}}.csv', {table('t', keys)}", gate="").load("id,v\n9,a\n", "0.csv")
        project.execute("create unique index one_v on t (v)")
        texts = ["1,b", "1,b", "2,c\n2,d", "3,a", "x,e"]
        for number, text in enumerate(texts, 1):
            project.deliver(f"id,v\n{text}\n", f"{number}.csv")
        before = self.files(project)
        dry = project.run(dry_run=True)
        assert self.files(project) == before
        real = project.run()
        assert [(one.status, one.counts, one.causes) for one in dry] == [
            (one.status, one.counts, one.causes) for one in real
        ]
        assert [one.status for one in dry[:3]] == ["unchanged", "loaded", "held"]
        assert (dry[1].sample[0]["v"], dry[4].status) == ("b", "failed")
