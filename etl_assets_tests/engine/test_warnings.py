import json

import dagster as dg
import pytest

from etl_assets import PipelineError
from etl_assets.engine.in_memory import validate as validate_rows
from etl_assets_tests.orchestration.running import checks, materialize
from etl_assets_tests.project import rejects

MODEST = "warnings: {modest: 100 / id > 1 or v = 'ok'}"


def test_rows_load_and_are_counted_with_examples(project):
    project.declare(validate=MODEST)
    result = project.load("id,v\n1,a\n500,<b>\nx,bad\n,c\n0,d\n600,e\n700,f\n")
    assert (result.status, result.counts.loaded) == ("loaded", 6)
    assert result.warnings == ["modest: 100 / id > 1 or v = 'ok' does not hold for 4 rows, the first on line 3."]
    for page in (result.report, result.report.with_suffix(".md")):
        text = page.read_text()
        assert ("id: 500, v: &lt;b" in text, "id: 600" in text, "id: 700" in text) == (True, True, False)
    assert project.run()[0].warnings == result.warnings


def test_no_sensitive_value_is_kept(project):
    project.declare("id: integer, v: {sensitive: true}", validate=MODEST)
    assert "id: 500, v: (hidden)" in project.load("id,v\n500,hush-hush\n").report.read_text()
    kept = [path for path in project.folder.glob(".etl/**/*.*") if path.is_file()]
    assert kept
    assert not [path for path in kept if b"hush-hush" in path.read_bytes()]


@pytest.mark.parametrize(
    ("validate", "cause"),
    [
        ("warnings: {w: idd > 1}", "validate.warnings.w: unknown column"),
        ("warnings: {w: id + 1}", "not a condition"),
        ("unique: [[id, w]]", "validate.unique: unknown column"),
        ("unique: [id, v]", "list of lists"),
    ],
)
def test_what_cannot_work_is_refused(project, validate, cause):
    with pytest.raises(PipelineError, match=cause):
        project.declare(validate=validate).run()


def test_columns_that_are_unique_together(project):
    project.declare("a: text, b: text, c: float", validate="unique: [[a, b], [b, c]]")
    result = project.load("a,b,c\n7,41,0\n74,1,0\n7,41,1\n7,,0\n7,,0\n8,41,-0.0\n9,41,1\n")
    assert rejects(result, "line", "message") == [
        ("4", "unique: an earlier record has the same a and b."),
        ("7", "unique: an earlier record has the same b and c."),
    ]
    assert len(validate_rows([{"a": "1", "b": "2", "c": None}] * 2, project.file).invalid) == 1


@pytest.mark.parametrize(
    ("column", "validate", "words", "told", "check"),
    [
        ("integer", "warnings: {small: id < 2}", "small: id", "must be less than 2", "warnings"),
        ("integer", "totals: {few: count(*) < 2}", "few", "(2) must be less than 2", "quality_gate"),
        ("{type: integer, unique: table}", "", "in the batch jan.csv", "also in an earlier file", "quality_gate"),
    ],
)
def test_a_batch_check_shows_everywhere(project, column, validate, words, told, check):
    project.declare(f"id: {column}", validate=validate, load="{destination: 'sqlite:///w.db', table: t}")
    assert project.load("id\n1\n", "jan.csv").status == "loaded"
    project.deliver("id\n1\n2\n", "feb.csv")
    (dry,) = project.run("feb.csv", dry_run=True)
    assert words in dry.message
    with dg.DagsterInstance.ephemeral() as instance:
        assert checks(materialize(project, instance, "feb.csv"), "feb.csv")[check] is False
    (result,) = project.run("feb.csv")
    assert words in json.dumps(result.summary())
    assert told in result.report.read_text()


@pytest.fixture(params=["mode: snapshot", "mode: history, key: id, full: true"])
def lists(project, request):
    load = f"{{destination: 'sqlite:///w.db', table: t, newest_by: day, {request.param}}}"
    return project.declare("id: integer, day: date", load=load)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_list_that_takes_the_place_of_one_of_the_same_day_says_so(lists, dry_run):
    lists.deliver("id,day\n1,2026-03-01\n", "earlier.csv")
    lists.deliver("id,day\n1,2026-03-02\n2,2026-03-02\n", "part9.csv")
    lists.deliver("id,day\n3,2026-03-02\n", "part10.csv")
    earlier, first, second = lists.run(dry_run=dry_run)
    assert (earlier.warnings, first.warnings, second.status) == ([], [], "loaded")
    assert second.warnings[0].startswith("This batch takes the place of part9.csv (2 rows) in ")


def test_a_correction_that_loses_by_its_name_is_told_the_winner_and_the_cure(lists):
    lists.load("id,day\n1,2026-03-02\n", "day.csv")
    assert lists.load("id,day\n2,2026-03-02\n", "day.csv").warnings == []
    lists.load("id,day\n3,2026-03-02\n", "day (1).csv")
    message = lists.load("id,day\n4,2026-03-02\n", "day.csv").message
    assert "This batch gives way to day (1).csv in " in message
    assert message.endswith("If this batch is the right one, undo day (1).csv.")
    lists.etl("undo", "p.yaml", "day (1).csv", "--reason", "a stray copy")
    assert lists.query("select id from t") == [(4,)]
