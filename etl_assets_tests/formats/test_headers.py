"""Headers of several rows, and columns that go by several names."""

import pytest

from etl_assets import load_pipeline
from etl_assets.core.errors import Held, PipelineError
from etl_assets_tests.formats.test_skipped_lines import skipped, written

PLAN = [["Site", "Plan", None, "Actual", None], [None, "Units", "Cost", "Units", "Cost"]]


@pytest.fixture(params=["csv", "xlsx"])
def table(read, request):
    return lambda rows, columns, **keys: read(written(request.param, rows), columns, f"a.{request.param}", **keys)


def test_two_rows_make_one_header(table):
    result = table([["Budget"], [], *PLAN, ["A", 1, 10, 2, 20]], "site plan_cost actual_cost", header_rows=2, keep=True)
    assert result.rows == [(5, "A", "10", "20", "1", "2")]
    assert result.info.others == ["Plan Units", "Actual Units"]
    assert skipped(result) == [(1, "title"), (3, "header"), (4, "header")]


def test_a_cell_reaches_no_further_than_its_group(table):
    rows = [["A", None, None, "B", None, None], ["x", None, "y", None, None, None], ["p", "q", "p", "q", None, "r"]]
    result = table([*rows, [1, 2, 3, 4, None, 6]], "a_x_q", header_rows=3, keep=True)
    assert result.info.others == ["A x p", "A y p", "B q", "r"]


def test_a_header_cell_of_two_lines(table):
    result = table(
        [["Net\nsales", None], ["old\nyear", "new"], [1, 2]], "net_sales_old_year net_sales_new", header_rows=2
    )
    assert [row[1:] for row in result.rows] == [("1", "2")]


def test_header_rows_that_come_again_are_never_loaded(table):
    result = table([*PLAN, ["A", 1, 10, 2, 20], *PLAN], "site plan_cost", header_rows=2)
    assert (result.rows, result.rejects) == ([(3, "A", "10")], [(4, "header"), (5, "header")])


def test_a_record_is_not_taken_for_the_second_header_row(table):
    with pytest.raises(Held, match='no row is a header with "id"'):
        table([["id", "v"], [1, "a"], [2, "b"]], "id v", header_rows=2)


def test_a_record_above_two_header_rows_holds(table):
    with pytest.raises(Held, match=r"line 1: the row looks like a record.*line 2"):
        table([["B", 1, 2, 3, 4], *PLAN], {"site": "text", "plan_cost": "integer"}, header_rows=2)


def test_a_file_that_ends_inside_its_header_holds(read):
    with pytest.raises(Held, match="header_rows"):
        read("id,v\n", header_rows=2)


@pytest.mark.parametrize("keys", ["header_rows: 0", "header_rows: 2, header: false"])
def test_impossible_header_rows_are_refused(project, keys):
    with pytest.raises(PipelineError, match="header_rows"):
        project.declare(extract=keys).run()


RENAMED = {"amount": {"header": ["net_amount", "amount"]}}
FORMATS = ["csv", "xlsx", "json", "jsonl", "parquet"]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("header", ["Net Amount", "amount"])
def test_any_listed_header_will_do(read, kind, header):
    result = read(written(kind, [["id", header], ["a", "5"]]), RENAMED, f"a.{kind}")
    assert (result.frame["amount"].to_list(), result.info.others, result.info.absent) == (["5"], ["id"], [])


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_with_two_listed_headers_holds(read, kind):
    with pytest.raises(Held, match='"net_amount" and "amount" both match'):
        read(written(kind, [["net_amount", "amount"], ["4", "5"]]), RENAMED, f"a.{kind}")


def test_a_listed_header_can_be_a_path(read):
    columns = {"city": {"header": ["town", "address.city"]}}
    for kind in ("json", "parquet"):
        assert read(written(kind, [["address"], [{"city": "Oslo"}]]), columns, f"a.{kind}").rows == [(1, "Oslo")]


def test_a_file_with_no_listed_header_holds(read):
    with pytest.raises(Held, match='lacks "net_amount"'):
        read("id,sum\n1,5\n", RENAMED | {"id": "text"})


def test_a_column_that_shares_any_header_with_a_sensitive_one_is_sensitive(project):
    project.declare("ssn: {sensitive: true, header: [ssn, tax_id]}, copy: {header: [other, tax_id]}")
    assert load_pipeline(project.folder / "p.yaml").plan.sensitive == {"ssn", "copy"}
