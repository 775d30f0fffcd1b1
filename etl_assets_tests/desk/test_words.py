"""The pages speak of a file as its sender does."""

from etl_assets_tests.desk.serving import words
from etl_assets_tests.engine.test_report_can_be_acted_on import COLUMNS, workbook


def test_the_search_tells_of_a_record_in_the_files_terms(project, desk):
    project.declare(COLUMNS).load(workbook(Jan=[[1, 2], [3, "x"]]), "a.xlsx")
    text = " ".join(words(desk.get("/p?column=our_id&value=3")).split())
    assert "row 3" in text
    assert "Order No: 3 Total Due: x Total Due: The value must be a number" in text


def test_a_field_of_fixed_width_has_our_name_beside_its_position(project, desk):
    project.declare("kind: {at: 1-1}, net_sum: {type: integer, at: 2-3}", extract="format: fixed").load("Dxx\nD01\n")
    text = words(desk.get("/p/a.csv"))
    assert "kind (character 1)" in text
    assert "net sum (characters 2\N{NON-BREAKING HYPHEN}3) 1 record" in text


def test_a_refused_record_is_shown_without_a_list_of_rejects(project, desk):
    project.execute("create table t (id integer check (id < 2), v text)")
    project.declare(load="{destination: 'sqlite:///w.db', table: t}").load("id,v\n1,a\n7,seventh\n")
    text = words(desk.get("/p/a.csv"))
    assert "seventh" in text
    assert not any(link in text for link in ("Rejects", "List of problems", "Amend"))
