"""Costly work is not done again for each sheet, column, stage or section. The tests count it, and time nothing."""

import gc
import json
import subprocess
import sys

import polars as pl
import pyiceberg.table
import pytest

from etl_assets import Feed, formats
from etl_assets.columns import number_advice
from etl_assets.formats import json_values, typed, xlsx, xml_strays, xml_values
from etl_assets.formats.dialect import Dialect
from etl_assets.pipeline.draft import draft
from etl_assets_tests.formats.test_workbook import workbook


@pytest.fixture
def calls(monkeypatch):
    """Gives a list that grows with each call of a function."""

    def counting(owner, name):
        made, function = [], getattr(owner, name)

        def counted(*arguments, **keys):
            made.append(name)
            return function(*arguments, **keys)

        monkeypatch.setattr(owner, name, counted)
        return made

    return counting


def test_a_draft_opens_a_workbook_once_and_sees_a_later_change(project, calls):
    opened = calls(xlsx, "opened")
    for name in ("amount", "cost"):
        sheets = {f"S{at}": [["id", name], [1, 2.5], [2, 4]] for at in range(3)}
        assert f"{name}: decimal" in draft(project.deliver(workbook(**sheets), "a.xlsx"))
    assert len(opened) == 2


def test_a_draft_does_not_word_why_a_guess_fails(project, calls):
    explained = calls(number_advice, "explain")
    assert "code: text" in draft(project.deliver("id,code\n" + "".join(f"{at},Q{at}x\n" for at in range(30))))
    assert not explained


def test_a_header_without_names_is_sought_only_in_the_first_rows(project, calls):
    split, counts = calls(Dialect, "cells_at"), []
    for rows in (200, 900):
        draft(project.deliver("id,v\n" + "1,a\n" * rows))
        counts.append(len(split))
        split.clear()
    assert counts[0] == counts[1]


def test_a_draft_of_csv_imports_no_library_of_another_format(project):
    project.deliver("id,v\n1,a\n2,b\n")
    code = (
        "import sys, pathlib; from etl_assets.pipeline.draft import draft; draft(pathlib.Path('inbox/a.csv'));"
        "print({'lxml', 'python_calamine'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project.folder, text=True) == "set()\n"


def test_undeclared_columns_do_not_each_build_the_schema(project, calls):
    project.declare("id: integer", validate="other_columns: keep", load='"out/{stem}.parquet"')
    built = calls(pl.Schema, "__init__")
    assert project.load("id," + ",".join(f"c{at}" for at in range(900)) + "\n" + "1," * 900 + "1\n").ok
    assert len(built) < 900


@pytest.mark.parametrize(("where", "fate"), [({"v": "A"}, "loaded"), ({"v": "b"}, "rejected"), ({"v": "a"}, "loaded")])
def test_a_search_reads_a_file_once_for_all_stages(project, calls, where, fate):
    project.declare(transform="{lower: v}").load("id,v\n1,A\nx,b\n")
    read = calls(formats, "read")
    assert not list(Feed(project.file).trace({"v": "nowhere"}))
    assert len(read) == 1
    assert [found.fate for found in Feed(project.file).trace(where)] == [fate]


def test_totals_leave_no_rows_for_the_garbage_collector(project):
    """The command line collects seldom, so rows in a cycle would pile up."""

    def plans():
        return sum(type(each) is pl.LazyFrame for each in gc.get_objects())

    project.declare(validate="totals: {sound: sum(id) = 3}")
    gc.collect()
    gc.disable()
    try:
        before = plans()
        assert project.load("id,v\n1,a\n2,b\n").ok
        assert plans() <= before
    finally:
        gc.enable()


def test_a_commit_to_iceberg_copies_its_snapshots_a_few_times(project, calls):
    project.declare(load=json.dumps({"destination": "iceberg:///lake", "table": "s.t"})).load("id,v\n1,a\n")
    copies = calls(pyiceberg.table, "update_table_metadata")
    assert project.load("id,v\n2,b\n", "b.csv").counts.loaded == 1
    assert 0 < len(copies) <= 5


def test_flat_parquet_columns_are_not_each_searched_for_every_declared_path(project, calls):
    frame, folded = pl.DataFrame({f"c{at}": [1] for at in range(40)}), calls(typed, "fold")
    frame.write_parquet(project.deliver(b"", "a.parquet"))
    assert "c39: integer" in draft(project.folder / "inbox/a.parquet")
    assert len(folded) < 40


def test_a_json_column_is_not_compared_with_every_key(project, calls):
    names, folded = [f"c{at}" for at in range(40)], calls(json_values, "_folded")
    project.deliver(json.dumps(dict.fromkeys(names, 1)), "a.jsonl")
    project.write("p.yaml", draft(project.folder / "inbox/a.jsonl"))
    folded.clear()
    assert project.run()[0].ok
    assert len(folded) < 3 * len(names)


def test_xml_names_are_not_folded_again_for_each_record(project, calls):
    records = "<s><h><i>1</i></h><r><a><b>1</b></a></r></s>\n" * 200
    project.deliver(f"<d>{records}</d>", "a.xml")
    extract = "extract: {source: inbox/*.xml, records: d.s.r}"
    project.write("p.yaml", extract + "\nvalidate: {columns: {b: {header: a.b}}}\nload: out/{stem}.csv\n")
    folded = calls(xml_values, "fold"), calls(xml_strays, "fold")
    assert project.run()[0].counts.read == 200
    assert max(map(len, folded)) < 50


def test_an_iceberg_table_keeps_few_manifests(project):
    project.declare(load=json.dumps({"destination": "iceberg:///lake", "table": "s.t"}))
    for at in range(21):
        project.deliver(f"id,v\n{at},a\n", f"{at}.csv")
    assert all(result.ok for result in project.run())
    table = pyiceberg.table.StaticTable.from_metadata(str(max(project.folder.glob("lake/**/*.metadata.json"))))
    assert len(table.current_snapshot().manifests(table.io)) < 20
    assert table.scan().to_arrow().num_rows == 21
