import datetime as dt
import json
import re
from decimal import Decimal

import polars as pl
import pytest

from etl_assets.core.errors import Held, PipelineError
from etl_assets.pipeline.draft import draft
from etl_assets_tests.formats.test_parquet import parquet
from etl_assets_tests.formats.test_workbook import workbook


def loaded(project, content, name="a.csv", answer=None):
    """The rows that the draft loads from its own sample."""
    text = draft(project.deliver(content, name))
    if answer:
        project.write("p.yaml", text)
        with pytest.raises(PipelineError, match="question"):
            project.run()
        text = re.sub(r"'\?\?\?[^']*'", answer, text)
    project.write("p.yaml", text)
    (result,) = project.run()
    assert (result.status, result.counts.rejected) == ("loaded", 0)
    return pl.read_parquet(project.folder / "out/*/*.parquet")


def test_the_command_prints_a_pipeline_that_runs(project):
    project.deliver('Order No.,zip,paid,ok\n1,01234,£5.5,yes\n2,99999,"£1,200.25",no\n')
    project.write("p.yaml", project.etl("init", "inbox/a.csv").stdout)
    assert project.json("run", "p.yaml")[0]["loaded"] == 2
    assert pl.read_parquet(project.folder / "out/a/a.parquet").to_dicts()[0] == {
        "order_no": 1,
        "zip": "01234",
        "paid": Decimal("5.50"),
        "ok": True,
    }


def test_a_european_export(project):
    content = "Umsätze März;;\n\nTag;Betrag;Empfänger\n"
    content += "31.01.2026;1.234,50 €;Müller\n01.02.2026;-3,00 €;Jürgen Größe\nTotal;1.231,50 €;\n"
    assert loaded(project, content.encode("cp1252")).rows() == [
        (dt.date(2026, 1, 31), Decimal("1234.50"), "Müller"),
        (dt.date(2026, 2, 1), Decimal("-3.00"), "Jürgen Größe"),
    ]


@pytest.mark.parametrize(("answer", "month"), [("'%d/%m/%Y'", 4), ("'%m/%d/%Y'", 3)])
def test_day_or_month_first_is_asked(project, answer, month):
    assert loaded(project, "d\n03/04/2026\n", answer=answer)["d"][0].month == month


@pytest.mark.parametrize(("answer", "value"), [("'.'", Decimal("1.2")), ("','", 1200)])
def test_a_doubtful_decimal_mark_is_asked(project, answer, value):
    assert loaded(project, "id;m\n1;1.200\n2;5\n", answer=answer)["m"][0] == value


def test_the_whole_sample_counts(project):
    rows = "".join(f"{at},{at},01/02/2026\n" for at in range(1, 3_000))
    assert loaded(project, f"a,b,d\n{rows}x,0.125,13/02/2026\n").row(0) == ("1", Decimal("1.000"), dt.date(2026, 2, 1))


def test_null_markers_never_blank_a_word(project):
    assert loaded(project, "n,m,land\n1,NA,NA\nNULL,2,DE\n").rows() == [(1, "NA", "NA"), (None, "2", "DE")]


def test_a_file_without_a_header(project):
    content = "AE\t2026-01-31\nDE\t2026-02-01\n".encode("utf-16")
    assert loaded(project, content).rows() == [("AE", dt.date(2026, 1, 31)), ("DE", dt.date(2026, 2, 1))]


def test_awkward_headers_lose_nothing(project):
    rows = loaded(project, ",n,n,_line,${HOME},a b,A_B,2026,it's: #1,null\n" + ",".join("abcdefghij") + "\n")
    assert sorted(rows.row(0)) == list("abcdefghij")


def test_json_in_an_envelope(project):
    records = [{"id": 1, "m": 1.5, "tags": ["a"]}, {"id": 2, "m": None, "late": "x"}]
    rows = loaded(project, json.dumps({"count": 2, "data": records}), "a.json")
    assert rows.rows() == [(1, Decimal("1.50"), '["a"]', None), (2, None, None, "x")]


def test_one_of_several_sheets_is_asked(project):
    content = workbook(A=[["id", "on"], [1, dt.date(2026, 1, 2)]], B=[["sku", "price"], ["x", 2]])
    assert loaded(project, content, "a.xlsx", answer="A").rows() == [(1, dt.date(2026, 1, 2))]


def test_parquet(project):
    frame = pl.DataFrame({"id": [1], "x": [1 / 3], "at": [dt.datetime(2026, 1, 2, 3, tzinfo=dt.UTC)]})
    assert loaded(project, parquet(frame), "a.parquet").rows() == frame.rows()


def test_parquet_keeps_its_own_types_and_nan_is_blank(project):
    columns = [
        pl.Series("code", ["12", "13"]),
        pl.Series("x", [1.0, float("nan")]),
        pl.Series("m", [Decimal("1.5"), None], pl.Decimal(38, 4)),
        pl.Series("day", [None, None], pl.Date),
        pl.Series("big", [1, 2**64 - 1], pl.UInt64),
    ]
    frame = pl.DataFrame(columns)
    expected = frame.with_columns(pl.col("x").fill_nan(None), pl.col("big").cast(pl.Decimal(38, 0)))
    rows = loaded(project, parquet(frame), "a.parquet")
    assert (rows.schema, rows.rows()) == (expected.schema, expected.rows())


def test_a_sample_that_cannot_be_read_is_named(project):
    with pytest.raises(Held, match=r"a\.csv: the file is empty"):
        draft(project.deliver(""))


@pytest.mark.parametrize("short", ["4.00638E+12", "4,00638E+12", "4E+12"])
def test_codes_that_excel_has_shortened_are_asked_about(project, short):
    text = draft(project.deliver(f"id;ean\n1;{short}\n2;4006381333931\n"))
    assert "??? Has Excel shortened" in text
    project.write("p.yaml", re.sub(r"'\?\?\?[^']*'", r"\\d+", text))
    (result,) = project.run()
    assert (result.counts.valid, result.counts.rejected) == (1, 1)


def test_measurements_with_exponents_are_still_numbers(project):
    assert loaded(project, "id,v\n1,1.5E+12\n2,0.25\n")["v"].to_list() == [1.5e12, 0.25]


@pytest.mark.parametrize("name", ["sales_2026-03.csv", "sales2026Q1.csv"])
def test_the_output_folder_of_an_inbox_has_no_date(project, monkeypatch, name):
    monkeypatch.chdir(project.folder)
    assert "out/sales/" in draft(project.deliver("id\n1\n", name))
