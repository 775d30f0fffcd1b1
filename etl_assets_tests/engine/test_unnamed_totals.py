"""A total that the pipeline does not name holds its batch, and a payee called Total does not."""

import pytest

from etl_assets import Feed
from etl_assets_tests.formats.test_workbook import workbook

COLUMNS = "payee: text, amount: decimal"


def file(rows):
    return "payee,amount\n" + rows.replace(";", "\n") + "\n"


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("X,1;Y,7;Total,8", 4),
        ("X,1;Y,7;SUMME:,8", 4),
        ("X,1;Y,7;Total EUR,8", 4),
        ("Total,8;X,1;Y,7", 2),
        ("X,1;Y,7;Total,8;Printed by Bo,", 4),
        ("X,1;Y,2;Subtotal,3;Z,4;Subtotal,4", 4),
        ("Subtotal,3;X,1;Y,2;Subtotal,4;Z,4", 2),
        ("X,1;Y,2;Subtotal,3;Z,4;W,5;Subtotal,9;Grand total,12", 4),
        ("X,1;Y,7;Total,9", None),
        ("X,1;Y,7;Total Energies,8", None),
        ("X,0;Total,0", None),
        ("Shell,50;Total,50;BP,20;Total,35;Total,61;Shell,9", None),
    ],
)
def test_a_row_with_a_label_and_a_sum(project, rows, line):
    result = project.declare(COLUMNS).load(file(rows))
    assert (result.status, result.causes) == (("held", ["unnamed_total"]) if line else ("loaded", []))
    assert not line or result.message.count(f"on line {line} has the label of a total") == 1


@pytest.mark.parametrize(
    ("sections", "status"),
    [
        ({"extract": "control: {total: {matches: '^Total,'}}"}, "loaded"),
        ({"transform": "{filter: \"payee <> 'Total'\"}"}, "loaded"),
        ({"validate": "rules: {named: payee <> 'Total'}"}, "loaded"),
        ({"more": "guards: {unnamed_total: false}"}, "loaded"),
        ({"transform": "{filter: amount > 1}"}, "held"),
    ],
)
def test_only_a_total_that_would_load_counts(project, sections, status):
    result = project.declare(COLUMNS, **sections).load(file("X,1;Y,7;Total,8"))
    assert (result.status, bool(result.warnings)) == (status, status == "held")


def test_a_trailer_that_counts_the_records(project):
    project.declare(f"id: {{type: integer, required: true}}, {COLUMNS}")
    assert project.load("id,payee,amount\n11,X,1\n12,Y,7\n2,Total,8\n").causes == ["unnamed_total"]


def test_it_names_the_sheet_and_can_be_released(project):
    rows = [["payee", "amount"], ["X", 1], ["Y", 7]]
    book = workbook(North=rows, South=[*rows, ["Total", 8]], West=[*rows, ["Total", 8]])
    held = project.declare(COLUMNS, extract="sheet: '*'").load(book, "a.xlsx")
    assert ('on part "South", line 4 ' in held.message, "So 1 more does." in held.message) == (True, True)
    assert "adds up other rows" in held.report.read_text()
    assert Feed(project.file).release("a.xlsx", reason="they are payees").counts.loaded == 8
