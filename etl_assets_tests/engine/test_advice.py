import json

import pytest

from etl_assets import PipelineError
from etl_assets.engine.in_memory import validate
from etl_assets.engine.stages.extract import KeptFile
from etl_assets_tests.project import rejects

KEYS = ("decimal_mark", '"unit"', '"minus"', '"format"', '"language"', "unix_ms", '"scale"')


def file_of(values):
    return "id;v\n" + "".join(f"1;{value}\n" for value in values)


def advised(result):
    said = " ".join([result.message, *result.advice(), *(message for (message,) in rejects(result, "message"))])
    return [key for key in KEYS if key in said]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("decimal", ["1,5", "2.75"]),
        ("decimal", ["1,5", "2,5", "1.250"]),
        ("{type: decimal, sensitive: true}", ["1,5", "1.250"]),
        ("decimal", ["12.5O"]),
        ("decimal", ["12.5O", "3.1O"]),
        ("decimal", ["1x"]),
        ("decimal", ["1x", "2x", "3", "4", "5"]),
        ("decimal", ["1.5k", "2k"]),
        ("decimal", ["12.5S", "3"]),
        ("decimal", ["12 ABC", "3"]),
        ("decimal", ["£1.00", "£4", "£5", "$2"]),
        ("decimal", ["€1,5", "€2.75"]),
        ("decimal", ["12 DR", "13 CR", "14"]),
        ("timestamp", ["12345"]),
        ("date", ["45000", "2026-01-01", "2026-01-02"]),
        ("date", ["03/04/2026", "25/04/2026", "04/25/2026"]),
        ("{type: timestamp, format: unix}", ["1769869800000", "1769869800"]),
    ],
)
def test_no_key_is_advised_that_would_spoil_the_column_or_read_a_typo(project, column, values):
    result = project.declare(f"id: integer, v: {column}").load(file_of(values))
    assert result.counts.rejected
    assert advised(result) == []


@pytest.mark.parametrize(
    ("column", "values", "keys", "cured", "validate"),
    [
        ("decimal", ["1.234,50", "18,40", "1.234", "7"], ["decimal_mark"], "", "decimal_mark: ','"),
        ("decimal, sensitive: true", ["18,40", "7"], ["decimal_mark"], "", "decimal_mark: ','"),
        ("decimal", ["12,50 €", "3 €"], ["decimal_mark", '"unit"'], "unit: €", "decimal_mark: ','"),
        ("decimal", ["CHF 12.50", "3", "4"], ['"unit"'], "unit: CHF", ""),
        ("integer", ["12 pcs", "3 pcs", "4"], ['"unit"'], "unit: pcs", ""),
        ("decimal", ["12 DR", "13 CR"], ['"minus"'], "minus: DR, plus: CR", ""),
        ("decimal", ["12 S", "13 H"], ['"minus"'], "minus: S, plus: H", ""),
        ("date", ["45000", "45001", "2026-01-01"], ['"format"'], "format: excel", ""),
    ],
)
def test_following_the_advice_cures_the_column(project, column, values, keys, cured, validate):
    assert advised(project.declare(f"id: integer, v: {{type: {column}}}").load(file_of(values))) == keys
    project.declare(f"id: integer, v: {{type: {column}, {cured}}}", validate=validate)
    assert project.load(file_of(values)).counts.loaded == len(values)


@pytest.mark.parametrize(("last", "formats"), [("05/04/2026", "%d/%m/%Y or %m/%d/%Y"), ("04/25/2026", "%m/%d/%Y")])
def test_every_date_is_advised_the_orders_that_fit_them_all(project, last, formats):
    result = project.declare("id: integer, v: date").load(file_of(["03/04/2026", last]))
    assert {message.partition('"format": ')[2] for (message,) in rejects(result, "message")} == {f"{formats}."}


def test_a_decimal_too_many_is_no_sign_of_another_mark(project):
    assert advised(project.declare("id: integer, v: decimal").load(file_of(["1.234", "12.5O"]))) == ['"scale"']


def test_an_input_is_advised_alike(project):
    project.declare(more="inputs: {rates: {source: rates.csv, columns: {id: integer, v: decimal}}}")
    project.file.write_text(project.file.read_text().replace("id: integer", "id: {references: rates.id}", 1))
    project.write("rates.csv", file_of(["1,5", "2"]))
    with pytest.raises(PipelineError, match="set decimal_mark"):
        project.load("id,v\n1,a\n")


def test_the_decimal_mark_must_suit_the_other_columns_too(project):
    assert advised(project.declare("id: decimal, v: decimal").load("id;v\n1.250;1,5\n")) == []


def test_a_number_that_the_file_has_typed_suits_either_mark(project):
    result = project.declare("id: decimal, v: decimal").load(json.dumps([{"id": 1.25, "v": "1,5"}]), "a.json")
    assert advised(result) == ["decimal_mark"]


def test_a_value_in_a_far_chunk_counts(project):
    filler = f"1;7;{'x' * 1000}\n" * 20_000
    project.declare("id: integer, v: decimal")
    assert advised(project.load(f"id;v;w\n1;1.250;\n{filler}1;1,5;\n", "a.csv")) == []
    assert advised(project.load(f"id;v;w\n1;1,5;\n{filler}1;1.250;\n", "b.csv")) == []
    assert advised(project.load(f"id;v;w\n1;1,5;\n{filler}", "c.csv")) == ["decimal_mark"]


def test_a_file_is_not_read_again_unless_a_key_could_help(project, monkeypatch):
    monkeypatch.setattr(KeptFile, "chunks_by", lambda *_: pytest.fail("It was read again."))
    assert project.declare("id: integer, v: decimal").load(file_of(["1", "n/a", "12.5O", "1x"])).counts.loaded == 1


def test_rows_in_memory_are_advised_alike():
    def message(*values):
        rows = validate([{"v": value} for value in values], {"columns": {"v": "decimal"}})
        return str(rows[1])

    assert "set decimal_mark" in message("1,5", "2")
    assert "set decimal_mark" not in message("1,5", "1.250")
