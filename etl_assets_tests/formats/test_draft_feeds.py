"""What a draft makes of trailers, fixed width, XML, layers, parts and several samples."""

import bz2
import datetime as dt
import io
import lzma
import re
import zipfile
from decimal import Decimal

import polars as pl
import pytest

from etl_assets.core.errors import Held
from etl_assets.pipeline.draft import draft
from etl_assets_tests.formats.test_draft import loaded
from etl_assets_tests.formats.test_workbook import workbook
from etl_assets_tests.project import REPOSITORY

PAID = "payee,amount\nAnn,12.50\nBob,3.00\nCy,4.50\n"
TYPED = "H,20260302,ACME\nD,Ann,12.50\nD,Bob,3.00\nD,Cy,4.50\n"
REPORT = """PAYEE          AMOUNT
----------  ---------
Ann Lee         12.50
Bob              3.00
Cy Young         4.50
"""
PACKED = "H0042\nDMüller20260301001250\nDLee   20260302000300\nDNg    20260302000450\nT00300002000\n"


def answered(text):
    """With the answer that each question proposes, and cents for an implied point."""
    text = re.sub(r"'\?\?\? [^']*? match(?:es)? (.*?)(?:, no record| no records| totals)\?[^']*'", r"'\1'", text)
    return re.sub(r"'\?\?\?[^']*write fixed.'", "fixed", re.sub(r"'\?\?\? How many[^']*'", "2", text))


def drafted(project, *contents, suffix=".csv"):
    text = draft(*(project.deliver(content, f"{at}{suffix}") for at, content in enumerate(contents)))
    project.write("p.yaml", answered(text))
    return text


def rows(project):
    assert {(result.status, result.counts.rejected) for result in project.run()} == {("loaded", 0)}
    return pl.concat(map(pl.read_parquet, sorted(project.folder.glob("out/*/*.parquet"))))


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "totals"),
    [
        (PAID + "Total,20.00\n", 1),
        (PAID.replace("payee", "total").replace("amount", "order") + "Total,20.00\n", 1),
        (PAID + "Total 3 rows,20.00\n", 2),
        (PAID + "Record count: 3\n", 1),
        (PAID + "\n(3 rows affected)\n", 1),
        (PAID + "TRAILER,3,20.00\n", 2),
        ("HDR,20260302\n" + PAID + "TRL,000003,0000002000\n", 2),
        (TYPED + "T,3,20.00\n", 2),
        (TYPED + "T,5\n", 1),
        (TYPED.replace("H,", "01,").replace("D,", "02,") + "99,20.00,3\n", 2),
        ((TYPED + "T,3,20.00\n").replace(",", "~|~"), 2),
        ((TYPED + "T,3,20.00\n").replace(",", ";").replace(".", ","), 2),
        (re.sub(r"([^,\n]+)", r'"\1"', TYPED + "T,3,20.00\n"), 2),
        (PAID.replace("Cy,4.50", "North total,15.50\nCy,4.50\nSouth total,4.50") + "Grand total,20.00\n", 2),
        (PAID.replace("Cy,4.50", "Subtotal,15.50\nCy,4.50\nSubtotal,4.50"), 1),
        (REPORT + "----------  ---------\nTotal           20.00\n", 1),
    ],
)
def test_a_trailer_proves_the_sample_and_holds_a_file_that_lacks_a_record(project, content, totals):
    text = drafted(project, content)
    assert "???" not in text
    assert len(re.findall(r" = \w+\.\w+'?\n", text)) == totals
    assert rows(project)[:, -1].to_list() == [Decimal("12.50"), 3, Decimal("4.50")]
    assert project.load(re.sub(r".*Bob.*\n", "", content), "b.csv").status == "held"


def test_a_total_in_a_sheet_that_starts_further_right(project):
    table = [[None, "item", "qty", "cost"], [None, "nut", 1, 0.1], [None, "tap", 4, 0.2], [None, "Total", 5, 0.3]]
    text = drafted(project, workbook(S=table), suffix=".xlsx")
    assert "sum(qty) = total.qty" in text
    assert "sum(cost) = total.cost" in text
    assert rows(project).height == 2


def test_debits_and_credits_are_added_up_apart(project):
    text = drafted(project, TYPED.replace("3.00", "-3.00") + "T,3.00,17.00,x\n")
    assert text.count("filter (where") == 2
    assert rows(project).height == 3


@pytest.mark.parametrize(
    "content",
    [
        "grade,n\nA,1\nB,2\nB,3\nF,4\n",
        "1,Ann,5\n2,Bob,6\n2,Cy,7\n9,Di,8\n",
        "toss,n\nH,1\nH,2\nH,4\nT,5\n",
        "H,W,D\n1,2,3\n4,5,6\n7,8,9\n1,1,1\n",
        "payee,n\nAnn,1\nColgate Total,7\nBob,2\nCy,4\n",
    ],
)
def test_a_value_that_resembles_a_record_type_is_not_passed_over_in_silence(project, content):
    assert "??? Are the rows" in drafted(project, content) or rows(project).height == 4


def test_packed_fixed_width_is_a_proposal_that_its_trailer_checks(project):
    text = drafted(project, PACKED, suffix=".dat")
    assert "format: '??? Does each at" in text
    assert rows(project).row(0) == ("D", "Müller", dt.date(2026, 3, 1), Decimal("12.50"))
    assert project.load(PACKED.replace("0450", "0451"), "b.dat").status == "held"


def test_a_count_and_a_sum_that_touch_are_told_apart(project):
    text = drafted(project, "H1\n" + "DAnn   000155\n" * 9 + "DBob   000105\nT000015000010\n", suffix=".txt")
    assert ("at: 2-9" in text, "at: 10-13" in text, rows(project).height) == (True, True, 10)


@pytest.mark.parametrize(
    ("content", "first"),
    [
        (
            "ID   NAME        AMOUNT\n1    Lee, Ann      1,50\n22   Kim, Bo     122,50\n",
            (1, "Lee, Ann", Decimal("1.5")),
        ),
        ("id name    city\n1  Ann     Oslo\n2  Robert  Rome East\n", (1, "Ann", "Oslo")),
        ("000120260101000012500A\n000220260102000002500B\n", ("0001", dt.date(2026, 1, 1), "000012500", "A")),
        ("A1   Ann Lee   000012.50\nB22  Bob Kim   000003.00\n", ("A1", "Ann Lee", Decimal("12.5"))),
        ("Payments of 2 March 2026\n\n" + REPORT, ("Ann Lee", Decimal("12.5"))),
    ],
)
def test_fixed_width_columns(project, content, first):
    drafted(project, content, suffix=".txt")
    assert rows(project).row(0) == first


def test_a_first_record_with_a_blank_number_is_not_taken_for_names_in_silence(project):
    content = "Fay Lu    Graz         \nAnn Lee   Oslo    12.50\nBob Kim   Rome     3.00\nCy Ng     Bern     4.00\n"
    assert "??? Is line 1," in drafted(project, content, suffix=".txt")


def test_the_first_short_ids_are_records(project):
    drafted(project, "".join(f"{at:<6}Ann Lee   {at:8.2f}\n" for at in range(1, 400)), suffix=".txt")
    assert rows(project).height == 399


def test_names_that_come_again_on_each_page(project):
    page = "NAME      QTY\nAnn         1\nBob         2\n"
    drafted(project, f"{page}\f{page}", suffix=".txt")
    assert rows(project)["qty"].to_list() == [1, 2, 1, 2]


def test_a_single_record_between_a_head_and_a_trailer(project):
    drafted(project, "H,20260303,ACME\nD,Ann,1.50\nT,1,1.50\n")
    assert rows(project).height == 1


def test_xml_with_a_single_record_is_asked_unless_another_sample_tells(project):
    single = "<d><r><a>1</a><t>x</t><t>y</t></r></d>"
    assert "??? Which one: d.r.t or d.r?" in drafted(project, single, suffix=".xml")
    drafted(project, single, "<d><r><a>2</a><t>z</t></r><r><a>3</a></r></d>", suffix=".xml")
    assert rows(project)["t"].to_list() == ['["x","y"]', '["z"]', None]


def test_a_longer_number_in_a_later_file_is_read_whole(project):
    drafted(project, REPORT, suffix=".txt")
    project.deliver(REPORT.replace("       12.50", "  1234567.50"), "1.txt")
    assert rows(project)["amount"].max() == Decimal("1234567.50")


def test_a_longer_last_text_in_a_later_file_is_read_whole(project):
    drafted(project, "id   city\n 1   Oslo\n22   Rome\n\n(2 rows affected)\n", suffix=".txt")
    project.deliver("id   city\n" + " 1   Copenhagen\n" * 10 + "(10 rows affected)\n", "1.txt")
    assert rows(project)["city"][-1] == "Copenhagen"


def test_the_record_types_of_an_ach_file(project):
    text = drafted(project, (REPOSITORY / "pipelines/inbox/ach/2026-03-02.ach").read_bytes(), suffix=".ach")
    assert "??? Are the rows that match ^7 no records" in text
    assert "totals" not in text  # The 5 in a sum of 500.25 is no count of the five entries.
    assert rows(project).height == 5


def test_xml_has_attributes_nested_values_lists_and_what_is_around_the_records(project):
    orders = (
        '<Order id="1"><Amt Ccy="EUR">1.50</Amt><To><City>Köln</City><Tag>a</Tag></To></Order>'
        '<Order id="2"><Amt Ccy="USD">2.00</Amt><To><City>Oslo</City><Tag>b</Tag><Tag>c</Tag></To></Order>'
    )
    xml = f'<?xml version="1.0" encoding="latin-1"?><Doc xmlns="urn:x"><Hdr><Id>M1</Id></Hdr>{orders}</Doc>'
    assert "records: Doc.Order\n" in drafted(project, xml.encode("latin-1"), suffix=".xml")
    assert rows(project).to_dicts()[0] == {
        "hdr_id": "M1",
        "id": 1,
        "amt_ccy": "EUR",
        "amt": Decimal("1.50"),
        "to_city": "Köln",
        "to_tag": '["a"]',
    }


@pytest.mark.parametrize(("suffix", "pack"), [(".csv.bz2", bz2.compress), (".csv.xz", lzma.compress), (".dat", bytes)])
def test_layers_and_unknown_suffixes(project, suffix, pack):
    drafted(project, pack(PAID.encode()), suffix=suffix)
    assert rows(project).height == 3


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("v\n12.50 DR\n3.00 CR\n", Decimal("-12.50")),
        ("v\n12.50DR\n3.00\n", Decimal("-12.50")),
        ("v\n12.50 S\n3.00 H\n", Decimal("-12.50")),
        ("v\n12.50 s\n3.00 h\n", "12.50 s"),
        ("v\n21.50 C\n3.00 C\n", "21.50 C"),
        ("v\nDR001\nCR002\n", "DR001"),
        ("v\n14. Okt 2031\n3. März 2031\n", dt.date(2031, 10, 14)),
        ("v\n14-déc-31\n03-oct-31\n", dt.date(2031, 12, 14)),
        ("v\n/Date(86400000)/\n", dt.datetime(1970, 1, 2, tzinfo=dt.UTC)),
        ("created_at\n1767225600\n", dt.datetime(2026, 1, 1, tzinfo=dt.UTC)),
        ("phone\n1767225600\n", 1767225600),
        ("posting_date\n20260302\n", dt.date(2026, 3, 2)),
        ('v,n\n"a \\"b\\" c",1\nd\\,e,2\nf,3\n', 'a "b" c'),
    ],
)
def test_column_rules(project, content, value):
    assert loaded(project, content).row(0)[0] == value


def test_credits_alone_are_asked(project):
    assert loaded(project, "v\n12.50 CR\n3.00\n", answer="CR")["v"].to_list() == [Decimal("-12.50"), 3]


def test_short_rows_are_asked(project):
    assert loaded(project, "a,b,c\n1,x,y\n2,x\n3,x,y\n", answer="pad").height == 3


def test_a_header_of_two_rows(project):
    content = "Site,Plan,,Actual,\n,Units,Cost,Units,Cost\nA,1,2,3,4\nB,5,6,7,8\n"
    assert loaded(project, content).columns == ["site", "plan_units", "plan_cost", "actual_units", "actual_cost"]


def test_several_samples_settle_types_dates_and_columns_that_may_be_absent(project):
    second = "ID,day,n,note\nx2,13/04/2026,1.5,Grüße für Jürgen\n".encode("cp1252")
    assert "???" not in drafted(project, "id,day,n\n1,03/04/2026,1\n", second)
    assert rows(project).row(0) == ("1", dt.date(2026, 4, 3), 1, None)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("sku,price\nx,1\n", "most of their columns"),
        ("payee,amount\nJürgen Größe,1\n".encode("cp1252"), "encoding"),
        (PAID.replace(",", "^"), "delimiter"),
    ],
)
def test_samples_that_no_one_pipeline_reads_are_refused(project, other, cause):
    with pytest.raises(Held, match=cause):
        drafted(project, PAID + "Zoë,1\n", other)


def test_the_command_takes_several_samples(project):
    for name in ("pay_20260301.csv", "pay_20260302.csv"):
        project.write(name, PAID)
    assert "source: 'pay_*.csv'" in project.etl("init", "pay_20260301.csv", "pay_20260302.csv").stdout


SHEET = [["id", "amount"], [1, 2.5], [2, 3], ["Total", 5.5]]
PARTS = [
    (workbook(Jan=SHEET, Feb=SHEET), ".xlsx", "sheet: '*'"),
    (
        workbook(**{"Week 1": SHEET, "Week 2": SHEET, "Notes": [["Read me"]]}),
        ".xlsx",
        "sheet: 'Week *'  # left out: Notes",
    ),
    (zipped({"pay_01.csv": PAID, "pay_02.csv": PAID, "readme.txt": "Hello\n"}), ".zip", "members: 'pay*.csv'"),
]


@pytest.mark.parametrize(("content", "suffix", "line"), PARTS, ids=[line for *_, line in PARTS])
class TestLikeParts:
    def test_they_are_found(self, project, content, suffix, line):
        text = drafted(project, content, suffix=suffix)
        assert (line in text, "{from: _part}" in text, "???" in text) == (True, True, False)

    def test_they_load_as_one_batch(self, project, content, suffix, line):
        drafted(project, content, suffix=suffix)
        found = rows(project)
        assert (found.height, found[:, -1].n_unique()) == (4 if suffix == ".xlsx" else 6, 2)


def test_the_one_table_of_a_zip_loads(project):
    drafted(project, zipped({"pay.csv": PAID, "terms.pdf": "%PDF-1.4"}), suffix=".zip")
    assert rows(project).height == 3


def test_a_list_of_sheets_is_asked_since_the_next_file_may_have_more(project):
    text = drafted(project, workbook(Jan=SHEET, Feb=SHEET, Empty=[]), suffix=".xlsx")
    assert "If not, write [Jan, Feb]." in text
    project.write("p.yaml", re.sub(r"'\?\?\? .*'", '[Jan, Feb, "Mar*"]', text))
    project.deliver(workbook(Jan=SHEET, Feb=SHEET, March=SHEET), "1.xlsx")
    assert rows(project).height == 10


def test_members_have_layers_of_their_own_and_one_that_cannot_be_unpacked_is_left_out(project):
    members = {f"pay_{at}.csv.bz2": bz2.compress(PAID.encode()) for at in (1, 2)} | {"old.gz": b"\x1f\x8bcut"}
    assert "left out: old.gz" in drafted(project, zipped(members), suffix=".zip")
    assert rows(project).height == 6


def test_a_like_sheet_outside_the_series_is_asked(project):
    assert "??? Are Jan, Feb, Year parts" in drafted(
        project, workbook(Jan=SHEET, Feb=SHEET, Year=SHEET), suffix=".xlsx"
    )


def test_a_damaged_member_of_the_series_is_not_left_out(project):
    with pytest.raises(Held, match=r"pay_3\.csv: the file is empty"):
        drafted(project, zipped({"pay_1.csv": PAID, "pay_2.csv": PAID, "pay_3.csv": ""}), suffix=".zip")


def test_xml_elements_among_the_records_are_asked_about(project):
    text = drafted(project, "<d><r><a>1</a></r><f><q>1</q></f><r><a>2</a></r><r><a>3</a></r></d>", suffix=".xml")
    project.write("p.yaml", re.sub(r"'\?\?\? Are the elements at (d\.f) no records[^']*'", r"\1", text, count=1))
    assert ("???" in text, project.run()[0].counts.loaded) == (True, 3)
