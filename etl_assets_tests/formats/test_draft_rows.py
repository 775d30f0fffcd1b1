"""What a draft makes of rows that are not records, and of files that no common delimiter splits."""

import datetime as dt
import re
from decimal import Decimal

import polars as pl
import pytest

from etl_assets.pipeline.draft import draft
from etl_assets_tests.formats.test_draft import loaded
from etl_assets_tests.formats.test_parquet import parquet
from etl_assets_tests.formats.test_workbook import workbook

TRADES = "Date,Action,Amount\n2031-04-27,Buy,-30.00\n2031-04-28,Total Energies,10.00\n"
ROWS = [(dt.date(2031, 4, 27), "Buy", Decimal(-30)), (dt.date(2031, 4, 28), "Total Energies", Decimal(10))]


@pytest.mark.parametrize(
    "content",
    [
        TRADES + "All trades,,-20.00\n",
        TRADES + ",,-20.00\n",
        TRADES + 'Grand total,,"1,000.00"\n,,\nAll figures exclude VAT.,,\n"Generated on 3 May 2031, by SAP",,\n',
        TRADES + "\nSource: the bank\n* provisional, may change\nConfidential,,\n1 Includes all fees\n",
        TRADES.replace("\n", "\n,,(EUR)\n", 1),
        TRADES.replace("\n", "\n,,(EUR)\nDay,,Net\n", 1),
        TRADES.replace("\n", "\n----,------,------\n", 1),
        TRADES + "Total,,-20.00\nAverage,,-10.00\nCount,,2\n",
        TRADES + "Mean,,-10.00\nReport generated,2031-05-03,\n",
        TRADES + "Notes:,,\n1,Provisional,\n",
        "Report,Sales,January\n\n" + TRADES,
        TRADES.replace(",", "~|~"),
        TRADES.replace(",", "||"),
        "Account,12345,\n" + TRADES,
        TRADES.replace(",", "^") + "Total^^-20.00\n",
        TRADES.replace(",", "\x01"),
        TRADES.replace(",", ":"),
    ],
)
def test_only_the_records_are_loaded_and_typed(project, content):
    assert loaded(project, content).rows() == ROWS


def test_a_sheet_with_units_a_total_and_a_note(project):
    rows = [["item", "qty"], [None, "pcs"], ["nut", 1], ["tap", 4], [None, 5], [], ["* Counted by the night shift."]]
    assert loaded(project, workbook(S=rows), "a.xlsx").rows() == [("nut", 1), ("tap", 4)]


def test_a_drafted_total_fits_the_next_file_and_catches_a_cut(project):
    loaded(project, TRADES + "Total 2 rows,,-20.00\n")
    whole = project.load("Date,Action,Amount\n2031-05-01,Buy,1200.00\nTotal 1 rows,,1200.00\n", "b.csv")
    assert (whole.status, whole.counts.read) == ("loaded", 1)
    assert project.load(TRADES, "c.csv").status == "held"


@pytest.mark.parametrize(
    "content", ["id,v\n1,a\n2,b\n3,\n", "n,m\nA,TBD\nB,1.5\nC,2.5\nD,4.0\n", "n,m\nA,1\nB,2\nTotal Energies,9\n"]
)
def test_an_odd_record_stays_a_record(project, content):
    assert loaded(project, content).height == content.count("\n") - 1


def test_a_record_that_is_cut_off_is_no_note(project):
    assert "control" not in draft(project.deliver("id,name,n\n1,a,2\n2,b,3\n3,big red nut\n"))


def test_a_label_on_several_rows_is_asked(project):
    assert "??? Are all 2 rows" in draft(project.deliver("sex,n\nMale,1\nTotal,3\nMale,2\nTotal,5\n"))


@pytest.mark.parametrize(
    ("content", "width"),
    [
        ("name\nAnn Lee\nBob  Kim\nSue Ng\n", 1),
        ("id\n" + "123e4567-e89b-12d3-a456-426614174000\n" * 4, 1),
        ("formula\nx^2\nnone\nnone\n", 1),
        ("id  ,name  ,x\n1   ,Ann   ,2\n2   ,Bo    ,3\n", 3),
    ],
)
def test_what_only_resembles_fixed_width_or_a_rare_delimiter(project, content, width):
    assert loaded(project, content).width == width


def test_a_doubtful_century_is_asked(project):
    assert "format: '%d-%b-%y', from_year: '???" in draft(project.deliver("born\n17-MAR-58\n02-JAN-05\n"))
    assert "???" not in draft(project.deliver("born\n17-MAR-98\n02-JAN-05\n"))


def test_two_drafts_in_one_folder_do_not_share_an_output(project):
    samples = ("orders/jan.csv", "refunds/jan.csv", "refunds/jan.tsv")
    for number, sample in enumerate(samples):
        project.deliver(f"id\n{number}\n", sample)
        project.write(f"p{number}.yaml", project.etl("init", f"inbox/{sample}").stdout)
        project.etl("run", f"p{number}.yaml")
    outputs = (project.folder / "out" / name / "jan.parquet" for name in ("orders", "refunds", "refunds_tsv"))
    assert [pl.read_parquet(path).item() for path in outputs] == [0, 1, 2]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("company,staff,sales\nAcme,10,1.5\nBolt,20,2.5\nCore,35,2.5\nSmith and Sons Ltd,,\n", 5),
        ("company,staff\nAcme,10\nBolt,20\nCore,35\nSmith and Sons Ltd\n", 5),
        ("company,staff\nAcme,10\nBolt,20\nTotal,55\n", 4),
        ("measure,n\nWidth,10\nHeight,20\nCount,3\n", 4),
        ("version,downloads\nlatest,many\n1,5\n2,7\n", 2),
        ("sku,name,size\nA1,Shirt,kg\nA2,Shoe,38\nA3,Shoe,40\n", 2),
        (TRADES.replace("\n", "\nDatum,Aktion,Betrag\n", 1), 2),
        ("Ann,1\nBob,2\n\npayee,amount\nCy,3\nDi,4\n", 1),
    ],
)
def test_a_row_that_may_be_a_record_is_asked(project, content, line):
    assert f"??? Is line {line}," in draft(project.deliver(content))


def test_the_pattern_in_a_question_answers_it(project):
    text = draft(project.deliver(TRADES.replace("\n", "\nDatum,Aktion,Betrag\n", 1)))
    project.write("p.yaml", re.sub(r"\?\?\? Is line 2, which matches (\S+), no record[^']*", r"\1", text))
    assert project.run()[0].counts.loaded == 2


def test_a_size_is_no_unit(project):
    assert loaded(project, "sku,name,size\nA1,Shirt,M\nA2,Shoe,38\nA3,Shoe,40\nA4,Boot,42\n").height == 4


@pytest.mark.parametrize(
    "content",
    [
        "item,qty\nPens,10\nInk,5\nTotal,15\nAverage,7\n",
        "Account,12345\nOpening balance,100.00\n\nitem,qty\nPens,10\nInk,5\n",
        "item qty\nPens 10\nInk 5\n",
        "item,qty\nPens,10,\nInk,5,\n",
    ],
)
def test_a_narrow_table(project, content):
    assert loaded(project, content).to_dict(as_series=False) == {"item": ["Pens", "Ink"], "qty": [10, 5]}


@pytest.mark.parametrize(
    ("total", "record"),
    [(",,35", ",,7"), ("UK,,35", "UK,,7"), ("Total,all,35", "Total,x,7"), ("Total (3 rows),,35", "Total 2 Go,x,7")],
)
def test_a_drafted_total_takes_no_later_record(project, total, record):
    loaded(project, f"site,name,n\nA,a,10\nB,b,20\nC,c,5\n{total}\n")
    result = project.load(f"site,name,n\nA,a,10\n{record}\nB,b,18\n{total}\n", "b.csv")
    assert (result.status, result.counts.loaded) == ("loaded", 3)


def test_records_that_may_all_have_shifted_are_asked(project):
    assert loaded(project, "id,name,note\n1,Lee,Ann,\n2,Ray,Bob,\n", answer="trim").shape == (2, 3)


def test_a_nan_that_is_also_a_text_is_asked(project):
    content = parquet(pl.DataFrame({"t": ["NaN", "x"], "f": [1.5, float("nan")]}))
    assert loaded(project, content, "a.parquet", answer="[NaN]")["f"].to_list() == [1.5, None]


def test_uneven_trailing_delimiters_count_as_records(project):
    assert "Drafted from 3 records. Try" in draft(project.deliver("id,name\n1,a,\n2,b\n3,c\n"))
