import json
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl_assets
from etl_assets import PipelineError
from etl_assets.core.counts import Counts
from etl_assets_tests.project import Project, rejects

MISSES = "{lookup: {key: v, into: w, values: {a: A}, missing: reject}}"


def file(good, bad=0, missing=0):
    return "id,v\n" + "1,a\n" * good + "x,a\n" * bad + "1,b\n" * missing


@pytest.mark.parametrize(
    ("gate", "good", "bad", "cause"),
    [
        ("", 20, 1, None),
        ("", 19, 1, "max_error_rate"),
        ("max_error_rate: 0.07", 93, 7, "max_error_rate"),
        ("max_error_rate: 0", 3, 0, None),
        ("max_errors: 1", 99, 1, None),
        ("max_errors: 1", 99, 2, "max_errors"),
        ("min_rows: 3", 2, 0, "min_rows"),
        ("min_rows: 0", 0, 0, None),
    ],
)
def test_the_verdict(project, gate, good, bad, cause):
    result = project.declare(gate=gate).load(file(good, bad))
    assert result.causes == ([cause] if cause else [])
    assert result.counts == Counts(read=good + bad, rejected=bad, **{"held" if cause else "loaded": good})
    assert (project.folder / "out").exists() == (cause is None)


def test_filtered_rows_count_as_valid(project):
    result = project.declare(gate="min_rows: 2", transform="{filter: id > 5}").load(file(2))
    assert (result.status, result.counts) == ("loaded", Counts(read=2, filtered=2))


def test_what_ran_ahead_of_a_closed_gate_does_not_count(project):
    result = project.declare(gate="", transform="{filter: id > 5}", enrich=MISSES).load(file(1, 1, 1))
    assert (result.counts, list(result.stages)) == (Counts(read=3, rejected=1, held=2), ["extract", "validate"])


def test_a_null_key_is_a_reject_before_the_second_gate(project):
    load = "{destination: 'sqlite:///w.db', table: t, mode: upsert, key: id, newest_by: _batch}"
    result = project.declare(gate="", load=load).load("id,v\n1,a\n,b\n")
    assert (result.status, rejects(result, "line", "stage", "record")) == ("held", [("3", "load", ",b")])


def test_a_release_lifts_only_what_was_reported(project):
    project.declare(gate="", enrich=MISSES)
    assert project.load(file(5, 5, 5)).counts.rejected == 5
    second = etl_assets.release(project.file, "a.csv", "agreed")
    assert (second.status, second.counts.rejected, project.rows()) == ("held", 10, [])
    assert etl_assets.release(project.file, "a.csv", "those too").counts == Counts(read=15, loaded=5, rejected=10)
    assert project.load(file(5, 5, 6)).status == "held"


def test_a_release_does_not_cover_a_stricter_pipeline(project):
    project.declare(gate="").load(file(5, 5, 5))
    assert etl_assets.release(project.file, "a.csv", "agreed", by="ops").status == "loaded"
    assert project.declare("id: integer, v: {one_of: a}", gate="").run("a.csv")[0].status == "held"
    assert len(project.rows()) == 10


@pytest.mark.parametrize(("content", "words"), [('id,v\n1,"a\n', "only corrected"), (file(1), "not held")])
def test_a_release_is_refused(project, content, words):
    project.declare().load(content)
    with pytest.raises(PipelineError, match=words):
        etl_assets.release(project.file, "a.csv", "please")


@pytest.mark.parametrize(
    ("setting", "status", "rows"),
    [("ignore", "loaded", [["1", "a"]]), ("keep", "loaded", [["1", "a", "007"]]), ("hold", "held", [])],
)
def test_other_columns(project, setting, status, rows):
    result = project.declare(validate=f"other_columns: {setting}").load("id,extra,v\n1,007,a\n")
    assert (result.status, project.rows(), "extra" in result.message) == (status, rows, setting != "keep")


def test_each_batch_ends_with_one_log_record_and_a_closed_gate_alerts(project, caplog):
    project.declare(gate="").deliver(file(1, 1), "bad.csv")
    project.deliver(file(2), "good.csv")
    with caplog.at_level(logging.INFO, "etl_assets"):
        project.run()
    alert, held, loaded = caplog.records
    assert (alert.levelname, alert.alert, held.status, held.held) == ("ERROR", "held", "held", 1)
    assert (loaded.batch, loaded.loaded, loaded.destinations) == ("good.csv", 2, [str(project.folder / "out/good.csv")])


cell = st.sampled_from(["1", "2", "0", "", "x", "a", '"', "a,b"])


@settings(max_examples=40)
@given(st.lists(st.tuples(cell, cell), max_size=12), st.sampled_from(["", "max_error_rate: 1"]))
def test_every_record_is_accounted_for(tmp_path_factory, rows, gate):
    project = Project(tmp_path_factory.mktemp("accounts"))
    project.declare(gate=gate, transform="{derive: {x: 2 / id}}, {filter: v is not null}, {dedupe: id}", enrich=MISSES)
    result = project.load("id,v\n" + "".join(f"{a},{b}\n" for a, b in rows))
    assert result.status in ("loaded", "held")
    assert result.counts.balanced
    assert result.counts.loaded == len(project.rows())
    assert result.counts.rejected == len(set(rejects(result, "line")))


@pytest.mark.parametrize(("good", "said"), [(1, "1 of 2 records (50%)"), (0, "1 of 1 records (100%)"), (20, "")])
def test_the_error_rate_is_one_of_records_also_where_a_step_adds_rows(project, good, said):
    project.declare("items: json", gate="", transform="{explode: {column: items, columns: {n: integer}}}")
    records = [{"items": [{"n": 1}] * 50}] * good + [{"items": [{"n": 1}, *[{"n": "x"}] * 5]}]
    result = project.load(json.dumps(records), "a.json")
    assert (result.counts.rejected, result.status, said in result.message) == (5, "held" if said else "loaded", True)
    if said:
        assert etl_assets.release(project.file, "a.json", "agreed").counts.loaded == 50 * good + 1
