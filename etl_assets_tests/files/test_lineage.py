import json

import polars as pl
import pytest

from etl_assets.destinations.contract import Payload
from etl_assets_tests.destinations.sending import publish


def test_each_row_names_its_batch_and_line(project, outbox):
    project.declare(load=outbox.entry("{stem}.csv", "lineage: true")).load("id,v\n1,x\nbad,x\n\n2,y\n")
    assert outbox.read("a.csv") == b"id,v,_batch,_line\n1,x,a.csv,2\n2,y,a.csv,5\n"


@pytest.mark.parametrize(
    ("lineage", "text"), [(True, "id,_batch,_part,_line\n1,jan.csv,north,2\n"), (False, "id\n1\n")]
)
def test_the_part_goes_with_the_line(tmp_path, lineage, text):
    rows = pl.DataFrame({"_line": [2], "_part": ["north"], "id": [1]})
    publish(tmp_path, [{"destination": "a.csv", "lineage": lineage}], Payload([rows]))
    assert (tmp_path / "a.csv").read_text() == text


def test_a_row_that_is_no_record_of_the_file_has_no_line(project, folder):
    sections = "{rows: [], totals: [{aggregate: {by: v, columns: {n: count(*)}}}], names: {input: names}}"
    project.write("names.csv", "name\nAda\n")
    load = folder.entry("{stem}.json", f"lineage: true, sections: {sections}")
    project.declare(load=load, more="inputs: {names: names.csv}").load("id,v\n1,x\n")
    document = json.loads(folder.read("a.json"))
    assert [document[name][0]["_line"] for name in ("rows", "totals", "names")] == [2, None, None]
