import pytest

import etl_assets
from etl_assets import Column, Pipeline, PipelineError, load_pipeline

PASSWORD = "s3cr3t-pa55"


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"extract": "encodng: cp1252"}, ['extract: unknown key "encodng"', '"encoding"']),
        ({"more": "trasform: []"}, ['"transform"']),
        ({"columns": "id: {type: integer, requierd: true}"}, ["validate.columns.id", '"required"']),
        ({"columns": "id: int"}, ['unknown type "int"', "integer"]),
        ({"columns": "_line: integer"}, ["header"]),
        ({"columns": "Order Id: text, order_id: text"}, ["same header"]),
        ({"columns": "id: text, id: integer"}, ["line 2", "twice"]),
        ({"gate": "max_error_rate: 5"}, ["max_error_rate", "0.05"]),
        ({"more": "gate: {min_rows: 2}"}, ["under validate"]),
        ({"columns": "id: {type:integer}"}, ["space after"]),
        ({"transform": "{round: id}"}, ["round: {amount: 2}"]),
        ({"transform": "{derive: {x: round(id, 1)}}"}, ["comma in quotes"]),
        ({"transform": "{lower: 'id, v'}"}, ["[id, v]"]),
        ({"validate": "timezone: Europe/Londn"}, ["Europe/London"]),
        ({"validate": "rules: {positive: idd > 0}"}, ["validate.rules.positive", '"id"']),
        ({"validate": "rules: {positive: id + 1}"}, ["not a condition"]),
        ({"transform": "{lowr: v}"}, ["transform[1]", '"lower"']),
        ({"transform": "{lower: id}"}, ["transform, step 1 (lower)", "integer"]),
        ({"transform": "{drop: v}", "enrich": "{upper: v}"}, ["enrich, step 1", 'unknown column "v"']),
        ({"transform": "{derive: {v: id}}"}, ['"v" exists', "update"]),
        ({"transform": "{rename: {id: v}}"}, ['"v" exists']),
        ({"enrich": "{timestamp: v}"}, ['"v" exists']),
        ({"transform": "{aggregate: {columns: {n: count(*)}}}"}, ["preprocess"]),
        ({"transform": "{python: {v: 'nowhere:f'}}"}, ["nowhere:f", "module:name"]),
        ({"enrich": "{lookup: {key: v, input: names, take: n}}"}, ['unknown input "names"']),
        ({"enrich": "{lookup: {key: id, into: w, values: {1: a, 01: b}}}"}, ["twice"]),
        ({"enrich": "{lookup: {key: [], into: w, values: {1: a}}}"}, ["key", "at least one"]),
        ({"transform": "{sort: {by: [id, v], descending: [true, false, true]}}"}, ['"descending"', "one for each"]),
        ({"transform": "{derive: {x: \"regexp_extract(v, 'a', -1)\"}}"}, ["group", "negative"]),
        ({"more": "expect_every: 999999999w"}, ["expect_every", "length of time"]),
        ({"more": "inputs: {names: 'names [2026-01].csv'}"}, ["inputs.names.source", "[2026-01]", "[[]"]),
        ({"extract": "batch: jan"}, ["group"]),
        ({"load": '"out/{stem}.docx"'}, ["load[1]", "parquet"]),
        ({"load": "out/all.csv"}, ["{stem}"]),
        ({"load": '"inbox/{stem}_clean.csv"'}, ["also a source"]),
        ({"load": "{destination: '${NO_SUCH_URL}'}"}, ["line 5", "NO_SUCH_URL", "not set"]),
        ({"load": "{destination: out/{stem}.csv}"}, ["line 5", "quotes"]),
        ({"load": f"{{destination: 'mysql://me:{PASSWORD}@db/x', table: t}}"}, ["postgresql"]),
        ({"load": f"{{destination: 'postgresql://me:{PASSWORD}@db/x', tabel: t}}"}, ['"table"']),
        ({"more": "expect_every: daily"}, ["expect_every", "2d"]),
    ],
)
def test_a_wrong_pipeline_names_the_file_the_key_and_the_cure(project, parts, words):
    with pytest.raises(PipelineError) as refusal:
        load_pipeline(project.declare(**parts).file)
    assert [word for word in ["p.yaml", *words] if word not in str(refusal.value)] == []
    assert PASSWORD not in str(refusal.value)


@pytest.mark.parametrize("source", ["in [2026-01]/*.csv", "in/[!].csv", "s3://bucket/in [2026-01]/*.csv"])
def test_brackets_that_are_no_set_of_characters_are_refused(source):
    with pytest.raises(PipelineError, match=r"extract\.source: .* write \[\[\]"):
        Pipeline(name="p", extract=source, validate={"columns": {"id": "text"}}, load="out/{stem}.csv")


@pytest.mark.filterwarnings("error::FutureWarning")
def test_an_escaped_bracket_in_a_source_is_a_plain_one(project):
    project.declare()
    project.file.write_text(project.file.read_text().replace("inbox/*", "inbox/a [[]2026-01]*"))
    (project.folder / "inbox" / "a [2026-01].csv").write_text("id,v\n1,a\n")
    assert [result.status for result in project.run()] == ["loaded"]


def test_rounding_to_more_places_than_a_float_has_changes_nothing(project):
    project.declare("v: float", transform="{round: {v: 400}}").load("v\n1.25\n")
    assert project.rows() == [["1.25"]]


def test_yaml_does_not_retype_text(project):
    project.declare(
        "v: {one_of: [NO, 007, 1.10, 12:30]}, w: {default: on}, x: {default: null}", validate="nulls: [NULL, ~]"
    ).load("v\nNO\n007\n1.10\n12:30\nNULL\n")
    assert project.rows() == [[v, "on", ""] for v in ("NO", "007", "1.10", "12:30", "")]


def test_variables_are_values_and_never_yaml(project, monkeypatch):
    monkeypatch.setenv("FILLER", "a: [b # c")
    project.declare("id: integer, v: {default: '${FILLER}'}, w: {default: '${UNSET_ONE:-x}$${y}'}").load("id\n1\n")
    assert project.rows() == [["1", "a: [b # c", "x${y}"]]


def test_python_builds_the_same_pipeline_as_yaml(project):
    built = Pipeline(
        name="p",
        root=project.folder,
        extract="inbox/*",
        validate={"columns": {"id": Column(type="integer"), "v": "text"}, "gate": {"max_error_rate": 1}},
        transform=[{"lower": "v"}],
        load="out/{stem}.csv",
    )
    project.deliver("id,v\n1,A\n")
    assert ([result.status for result in etl_assets.run(built)], project.rows()) == (["loaded"], [["1", "a"]])
    assert project.declare(transform="{lower: v}").run("a.csv")[0].status == "unchanged"


def test_comments_alerts_schedules_and_passwords_are_no_change(project):
    def fingerprints(password, more=""):
        load = f"{{destination: 'postgresql://me:{password}@db/x', table: t}}"
        return load_pipeline(project.declare(load=load, more=more).file).fingerprints

    assert fingerprints("one") == fingerprints("two", "# note\nalerts: json://localhost\nschedule: 0 6 * * *")


def test_the_public_surface():
    assert [name for name in etl_assets.__all__ if not callable(getattr(etl_assets, name))] == []
    assert not hasattr(etl_assets, "Job")
