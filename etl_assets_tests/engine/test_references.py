import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl_assets import Feed, PipelineError
from etl_assets.columns.keys import Keys
from etl_assets.engine.in_memory import validate as validate_rows
from etl_assets_tests.project import rejects


def declare(project, column="integer", theirs="", references="known.id"):
    inputs = f"inputs: {{known: {{source: known.csv, columns: {{{theirs}}}}}}}"
    return project.declare(f"id: {{type: {column}, references: {references}}}, v: text", more=inputs)


def test_an_unknown_value_is_a_reject_until_the_input_has_it(project):
    declare(project).write("known.csv", "ID\n1\n1\n")
    result = project.load("id,v\n1,a\n,b\n2,c\nx,d\n")
    assert rejects(result, "line", "rule", "value") == [("4", "references", "2"), ("5", "type", "x")]
    assert len(validate_rows([{"id": 1, "v": ""}, {"id": 2, "v": ""}], project.file).invalid) == 1
    project.write("known.csv", "ID\n1\n2\n")
    assert [one.state for one in Feed(project.file).status()] == ["stale"]
    assert project.run(stale=True)[0].counts.loaded == 3


@pytest.mark.parametrize(
    ("column", "theirs", "known", "passing", "failing"),
    [
        ("integer", "", "007\nnone", "7", "8"),
        ("integer", "id: decimal", "7.00\n8.40", "7", "8"),
        ("integer", "id: float", "7.0\n8.4", "7", "8"),
        ("decimal", "id: {type: decimal, scale: 3}", "7.500\n8.401", "7.5", "8.40"),
        ("decimal", "id: integer", "7\n8", "7.00", "8.01"),
        ("text", "id: integer", "7", "7", "007"),
        ("text", "", " AB  ", " AB  ", "A B"),
        ("text, trim: false", "", "AB ", "AB ", "AB"),
        ("date", "", "2026-01-31", "2026-01-31", "2026-01-30"),
    ],
)
def test_types_that_differ(project, column, theirs, known, passing, failing):
    declare(project, column, theirs).write("known.csv", f"id\n{known}\n")
    assert rejects(project.load(f"id,v\n{passing},a\n{failing},b\n")) == [("3", "id", "references")]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"theirs": "id: date"}, "integer and known.id is date"),
        ({"column": "text", "theirs": "id: decimal"}, "cannot be compared"),
        ({"references": "known.idd"}, 'unknown column "idd"'),
        ({"references": "knwn.id"}, 'unknown input "knwn"'),
        ({"references": "known"}, "as in customers.id"),
    ],
)
def test_what_cannot_be_compared_is_refused(project, keys, cause):
    declare(project, **keys).write("known.csv", "id\n1\n")
    with pytest.raises(PipelineError, match=cause):
        project.load("id,v\n1,a\n")


numbers = st.lists(st.none() | st.integers(-99, 99), max_size=80)


@given(numbers, numbers, st.sampled_from([pl.Int64, pl.String, pl.Float64, pl.Date, pl.Decimal(38, 2)]))
def test_keys_are_a_set(known, asked, dtype):
    found = Keys(pl.Series(known, dtype=pl.Int64).cast(dtype)).has(pl.Series(asked, dtype=pl.Int64).cast(dtype))
    assert found.to_list() == [value is not None and value in known for value in asked]
