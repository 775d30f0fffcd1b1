import pytest

from etl_assets.core.counts import Counts
from etl_assets_tests.project import rejects

FUNCTIONS = """
import polars as pl

def halve(text):
    return int(text) / 2 if len(text) > 1 else int(text)

def twice_the_first(frame):
    return frame.iloc[[0, 0, 1]].assign(total=frame["id"].sum())

def in_polars(frame: pl.DataFrame):
    return frame.with_columns(kind=pl.lit(type(frame).__module__.split(".")[0]))

def without_line(frame):
    return frame[["id"]]

def broken(frame):
    raise KeyError("oops")
"""


@pytest.fixture(autouse=True)
def _functions(project):
    project.write("functions.py", FUNCTIONS)


def test_a_value_that_raises_rejects_its_row(project):
    result = project.declare(transform="{python: {v: 'functions:halve'}}").load("id,v\n1,4\n2,x\n3,\n4,15\n")
    assert project.rows() == [["1", "4.0"], ["3", ""], ["4", "7.5"]]
    assert rejects(result, "line", "column", "value", "record") == [("3", "v", "x", "2,x")]
    assert "ValueError" in rejects(result, "message")[0][0]


def test_on_failure_keep_nulls_the_value_and_says_why(project):
    project.declare(transform="{python: {v: int, on_failure: keep}}").load("id,v\n1,4\n2,x\n")
    assert [row[:2] for row in project.rows()] == [["1", "4"], ["2", ""]]
    assert [row[2].partition(":")[0] for row in project.rows()] == ["", "ValueError"]


def test_a_frame_function_is_counted_by_line(project):
    big = 2**60 + 1
    result = project.declare(transform="{python: 'functions:twice_the_first'}").load(f"id,v\n{big},a\n,b\n3,c\n")
    assert result.counts == Counts(read=3, added=1, loaded=3, filtered=1)
    assert project.rows() == [[str(big), "a", str(big + 3)]] * 2 + [["", "b", str(big + 3)]]


def test_the_annotation_picks_the_kind_of_frame(project):
    project.declare(transform="{python: 'functions:in_polars'}, {upper: kind}").load("id,v\n1,a\n")
    assert project.rows() == [["1", "a", "POLARS"]]


@pytest.mark.parametrize(
    ("name", "status", "words"), [("without_line", "held", "_line"), ("broken", "failed", "KeyError: 'oops'")]
)
def test_a_frame_function_that_goes_wrong_loads_nothing(project, name, status, words):
    result = project.declare(transform=f"{{python: 'functions:{name}'}}").load("id,v\n1,a\n")
    assert (result.status, result.counts, project.rows()) == (status, Counts(read=1, held=1), [])
    assert words in result.message


def test_a_change_to_a_function_or_its_helpers_is_a_change_and_a_comment_is_not(project):
    source = (
        "SUFFIX = '{}'\n\ndef helper(text):\n    return text + SUFFIX {}\n\ndef mark(text):\n    return helper(text)\n"
    )
    project.write("marks.py", source.format("!", ""))
    project.declare(transform="{python: {v: 'marks:mark'}}").load("id,v\n1,a\n")
    project.write("marks.py", "\n\n" + source.format("!", "# loud") + "\ndef unused(): ...\n")
    assert project.run("a.csv")[0].status == "unchanged"
    project.write("marks.py", source.format("?", ""))
    assert (project.run("a.csv")[0].status, project.rows()) == ("loaded", [["1", "a?"]])


def test_a_declared_type_holds_for_a_batch_without_values(project):
    step = "{python: {function: len, column: v, into: n, type: integer}}"
    project.declare(transform=step, load="{destination: 'sqlite:///w.db', table: t}").load("id,v\n1,\n")
    project.load("id,v\n2,abc\n", "b.csv")
    assert project.query("select n from t order by id") == [(None,), (3,)]
