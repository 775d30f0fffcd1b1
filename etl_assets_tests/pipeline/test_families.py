import dagster as dg
import jsonschema
import pytest
import yaml

from etl_assets import (
    Column,
    Extract,
    Feed,
    Pipeline,
    PipelineError,
    build_definitions,
    load_pipeline,
    load_pipelines,
    ops,
)
from etl_assets.core.secrets import redact
from etl_assets.pipeline.loader import pipeline_files
from etl_assets.pipeline.schema import json_schema
from etl_assets_tests.manual import follow
from etl_assets_tests.test_entry_points import through_cli, through_dagster, through_python

BASE = """\
name: base
extract: inbox/*
validate:
  columns:
    sku: text
    amount: decimal
  nulls: [n/a, none]
transform:
  - lower: sku
load: out/{stem}.csv
schedule: 0 6 * * *
"""
FEEDS = """
from etl_assets import Pipeline

def feed(name):
    validate = {"columns": {"id": "integer"}}
    return Pipeline(name=name, extract=f"inbox/{name}*", validate=validate, load="${OUT:-out}/{stem}.csv")

north = feed("north")
others = {"all": north, "south": feed("south")}
more = [feed("west")]
"""


def family(project, own="", base=BASE):
    project.write("_base.yaml", base)
    return project.write("p.yaml", f"extends: _base.yaml\n{own}")


def refusal(path):
    with pytest.raises(PipelineError) as raised:
        load_pipeline(path)
    return str(raised.value)


@pytest.mark.parametrize("run", [through_python, through_cli, through_dagster])
def test_a_change_in_the_base_reaches_the_child(project, run):
    family(project, "validate: {columns: {amount: {header: Net}}}")
    project.deliver("sku,Net\nAb,1\n")
    assert run(project)
    assert project.rows() == [["ab", "1.00"]]
    project.write("_base.yaml", BASE.replace("lower", "upper"))
    assert "stale" in project.etl("status", "p.yaml").stdout
    assert run(project)
    assert project.rows() == [["AB", "1.00"]]


def test_a_child_is_the_same_as_one_file_with_the_merged_keys(project):
    own = """
extract: {encoding: cp1252}
validate: {columns: {note: text, amount: {min: 0}}, nulls: ['-']}
transform: [upper: sku]
schedule: {timezone: Europe/Oslo}
"""
    child = load_pipeline(family(project, own))
    whole = """
extract: {source: inbox/*, encoding: cp1252}
validate: {columns: {sku: text, amount: {type: decimal, min: 0}, note: text}, nulls: ['-']}
transform: [upper: sku]
load: out/{stem}.csv
"""
    assert child.fingerprints == load_pipeline(project.write("whole.yaml", whole)).fingerprints
    assert (child.name, child.schedule.cron, child.schedule.timezone) == ("p", "0 6 * * *", "Europe/Oslo")
    jsonschema.validate(yaml.safe_load(project.file.read_text()), json_schema())


def test_a_short_form_merges_into_the_bases_keys_and_null_replaces(project):
    base = BASE.replace("amount: decimal", "amount: {type: decimal, min: 0}").replace("inbox/*", "{encoding: cp1252}")
    child = load_pipeline(
        family(project, "extract: in/*\nvalidate: {columns: {amount: integer}}\nschedule: null", base)
    )
    assert child.validation.columns["amount"] == Column(type="integer", min=0)
    assert (child.extract.source, child.extract.encoding, child.schedule) == ("in/*", "cp1252", None)


def test_a_chain_through_folders_whose_paths_start_from_the_child(project):
    project.write("shared/_base.yaml", BASE)
    project.write("shared/_german.yaml", "extends: _base.yaml\nname: german\nvalidate: {decimal_mark: ','}")
    project.write("p.yaml", "extends: shared/_german.yaml")
    project.load("sku;amount\nA;1,5\n")
    assert (project.rows(), load_pipeline(project.file).name) == ([["a", "1.50"]], "p")
    assert ops.validate([{"sku": "A", "amount": "2,5"}], project.file).valid == [{"sku": "A", "amount": 2.5}]


def test_what_the_child_replaces_need_not_be_settled_in_the_base(project, monkeypatch):
    monkeypatch.setenv("BASE", "_base.yaml")
    family(project, base=BASE.replace("inbox/*", "'??? Which folder?'").replace("out/", "${NO_SUCH}/"))
    project.write("p.yaml", "extends: ${BASE}\nextract: inbox/*\nload: out/{stem}.json")
    assert load_pipeline(project.file).extract.source == "inbox/*"


@pytest.mark.parametrize(
    ("old", "new", "own", "start"),
    [
        ("sku: text", "sku: {requierd: true}", "validate: {columns: {sku: {trim: false}}}", "_base.yaml: line 5: "),
        ("", "", "validate:\n  columns:\n    sku: {requierd: true}", "line 4: validate.columns.sku: unknown key"),
        ("decimal", "decimel", "validate: {columns: {amount: {min: 0}}}", "_base.yaml: line 6: "),
        ("decimal", "{type: decimal, min: x}", "validate: {columns: {amount: {max: 1}}}", "_base.yaml: line 6: "),
        ("lower: sku", "lower: skew", "", "_base.yaml: line 9: transform, step 1"),
        ("lower: sku", "lowr: sku", "", "_base.yaml: line 9: transform[1]"),
        (".csv", ".docx", "", "_base.yaml: line 10: load[1]"),
        ("schedule", "shedule", "", "_base.yaml: line 11: unknown key"),
        ("inbox", "${NO_SUCH}", "", "_base.yaml: line 2: the variable NO_SUCH"),
        ("inbox/*", "'??? Where?'", "", "_base.yaml: line 2: answer this question"),
        ("sku: text", "sku: a: b", "", "_base.yaml: line 5: not valid YAML"),
        ("amount:", "sku:", "", '_base.yaml: line 6: the key "sku" stands twice'),
        ("name: base", "extends: p.yaml", "", "_base.yaml: line 1: extends: the files go in a circle: p.yaml extends"),
        ("name: base", "extends: _gone.yaml", "", "_base.yaml: line 1: extends: there is no file"),
        ("name: base", "extends: [a, b]", "", "_base.yaml: line 1: extends: expected the path of one file"),
        (BASE, "- a", "", "_base.yaml: not a pipeline file"),
    ],
)
def test_an_error_names_the_file_and_line_that_has_it(project, old, new, own, start):
    assert refusal(family(project, own, BASE.replace(old, new))).startswith(f"{project.file}: {start}")


def test_a_base_is_no_pipeline(project):
    family(project)
    project.write("_shared_pipeline.py", "")
    assert pipeline_files(project.folder) == [project.file]
    assert "no pipeline" in refusal(project.folder / "_base.yaml")


def test_commands_name_one_pipeline_of_a_python_file(project):
    file = project.write("feeds_pipeline.py", FEEDS)
    project.deliver("id\n1\n", "north.csv")
    project.deliver("id\n2\n", "south.csv")
    assert [pipeline.name for pipeline in load_pipelines(file)] == ["north", "south", "west"]
    assert [line["batch"] for line in project.json("run", "feeds_pipeline.py:south")] == ["south.csv"]
    assert (project.rows(), Feed(f"{file}:south").batches()) == ([["2"]], ["south.csv"])
    assert "feeds_pipeline.py:north" in refusal(file)
    assert 'Did you mean "north"' in refusal(f"{file}:nort")


def test_dagster_has_each_pipeline_of_a_python_file(project):
    project.write("feeds_pipeline.py", FEEDS)
    project.deliver("id\n2\n", "south.csv")
    assets = list(build_definitions(pipeline_files(project.folder)).assets)
    assert [{key.path[0] for key in each.keys} for each in assets] == [{"north"}, {"south"}, {"west"}]
    instance = dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions("south", ["south.csv"])
    assert dg.materialize([assets[1]], instance=instance, partition_key="south.csv").success
    assert project.rows() == [["2"]]


@pytest.mark.parametrize(("text", "words"), [("", "0 pipelines"), (FEEDS + "again = feed('west')", 'named "west"')])
def test_a_python_file_without_pipelines_or_with_one_name_twice(project, text, words):
    assert words in refusal(project.write("feeds_pipeline.py", text))


def test_variables_in_python_are_filled_once_and_secrets_are_masked(monkeypatch):
    monkeypatch.setenv("HOST", "https://example.org")
    monkeypatch.setenv("API_TOKEN", "${HOST}-family")
    keys = {"name": "p", "validate": {"columns": {"v": Column(default="$${HOST}")}}, "load": "out/{stem}.csv"}
    pipeline = Pipeline(extract=Extract(source="${HOST}/a.csv", token="${API_TOKEN}"), **keys)
    assert (pipeline.extract.location.remote, pipeline.extract.token.get_secret_value()) == (True, "${HOST}-family")
    assert (pipeline.validation.columns["v"].default, redact("${HOST}-family")) == ("${HOST}", "***")
    with pytest.raises(PipelineError, match="NO_SUCH is not set"):
        Pipeline(extract="${NO_SUCH}", **keys)


def test_the_docs(tmp_path):
    follow("docs/families.md", tmp_path)


@pytest.mark.parametrize(("control", "totals"), [("{t: null}", "{n: null}"), ("null", "null")])
def test_null_removes_what_the_base_declares(project, control, totals):
    base = """\
extract: {source: inbox/*, control: {t: {matches: '^T,', columns: {n: {type: integer, at: 2}}}}}
validate: {columns: {sku: text, unit: {default: kg}}, totals: {n: count(*) = t.n}}
transform: [lower: sku]
load: out/{stem}.csv
"""
    columns = "{sku: , unit: {default: null}}"
    own = f"extract: {{control: {control}}}\nvalidate: {{totals: {totals}, columns: {columns}}}"
    assert "totals" in refusal(family(project, "validate:\n  totals:\n", base))
    family(project, f"{own}\ntransform: null", base)
    assert (project.load("sku\nA\n").status, project.rows()) == ("loaded", [["A", ""]])
