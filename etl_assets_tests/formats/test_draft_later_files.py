"""A draft asks what its samples cannot tell, so that it does not misread a later file."""

import re
from decimal import Decimal

import pytest

from etl_assets.core.errors import Held
from etl_assets.pipeline.draft import draft
from etl_assets_tests.formats.test_draft_feeds import PACKED, PAID, TYPED, answered, drafted, rows, zipped
from etl_assets_tests.formats.test_workbook import workbook
from etl_assets_tests.project import REPOSITORY


def answer(project, text, *answers):
    """Each question in turn gets the next answer."""
    left = list(answers)
    project.write("p.yaml", re.sub(r"'\?\?\?(?:[^']|'')*'", lambda _: left.pop(0), text))
    assert not left


def statuses(project):
    return [result.status for result in project.run()]


class TestFixedWidth:
    def test_a_heading_of_two_words_is_one_column(self, project):
        names = "FIRST NAME  LAST NAME   UNIT PRICE\n"
        line = "Ann         Lee        {:>11}\n".format
        drafted(project, names + line("2.50") + line("14.00"), suffix=".txt")
        project.deliver(names + line("1234.50") + line("-14.00"), "1.txt")
        assert rows(project)["unit_price"].to_list()[2:] == [Decimal("1234.50"), -14]

    @pytest.mark.parametrize(
        ("content", "place"),
        [
            ("CODE  ITEM       AMOUNT\nA1    tea          2.50\nA2    cake        14.00\n", "ITEM ends and AMOUNT"),
            ("CODE  FULL NAME\nA1    Anna Lee\nA2    Bo   Li\n", "FULL ends and NAME"),
            ("CITY       CODE\nOslo         A1\nRome         B2\nBonn         C3\n", "CITY ends and CODE"),
        ],
    )
    def test_blanks_that_either_column_may_grow_into_are_asked(self, project, content, place):
        assert f"??? The sample does not show where {place} starts." in drafted(project, content, suffix=".txt")

    def test_columns_that_grow_the_same_way_are_not_asked(self, project):
        names = "ID    NAME      AMOUNT\n"
        assert "???" not in drafted(project, f"{names}A1    tea       2.50\nA2    cake      14.00\n", suffix=".txt")
        project.deliver(f"{names}A1    room 12   1234567.89\n", "1.txt")
        assert rows(project).row(-1) == ("A1", "room 12", "1234567.89")

    def test_a_sign_past_the_last_column_holds_the_batch(self, project):
        content = "ID    NAME     AMOUNT\nA1    tea        2.50\nA2    cake      14.00\n"
        drafted(project, content, suffix=".txt")
        project.deliver(content.replace("2.50", "2.50-"), "1.txt")
        assert statuses(project) == ["loaded", "held"]


class TestSeveralSamples:
    @pytest.mark.parametrize(("totals", "odd"), [(("20.00", "9.50"), 1), (("9.50", "20.00", "20.00"), 0)])
    def test_a_total_that_one_breaks_is_asked(self, project, totals, odd):
        text = drafted(project, *(f"{PAID}Total,{total}\n".replace("Ann", f"A{at}") for at, total in enumerate(totals)))
        assert f"but not in {odd}.csv." in text
        answer(project, text, re.search(r"held, write (.*)\.'", text)[1])
        assert statuses(project) == ["held" if at == odd else "loaded" for at in range(len(totals))]

    @pytest.mark.parametrize(("required", "status"), [("true", "held"), ("false", "loaded")])
    def test_a_trailer_that_one_lacks_is_asked_and_still_checked(self, project, required, status):
        text = drafted(project, TYPED + "T,3,20.00\n", TYPED)
        assert "There is no such row in 1.csv" in text
        answer(project, text, required)
        project.deliver(TYPED + "T,3,21.00\n", "2.csv")
        project.deliver(TYPED + "T,,\n", "3.csv")
        assert statuses(project) == ["loaded", status, "held", "held"]

    @pytest.mark.parametrize(
        ("samples", "empty"),
        [
            ((TYPED + "T,3,20.00\n", "H,20260303,ACME\nT,0,0.00\n"), 1),
            (("H,20260303,ACME\nT,0,0.00\n", TYPED + "T,3,20.00\n"), 0),
            ((PACKED, "H0042\nT00000000000\n"), 1),
        ],
    )
    def test_one_with_only_a_head_and_a_trailer_is_read_as_the_others_are(self, project, samples, empty):
        text = drafted(project, *samples)
        assert (f"no records in {empty}.csv" in text, "count(*) = tail.rows" in text) == (True, True)
        answer(project, answered(text), "0")
        assert statuses(project) == ["loaded", "loaded"]

    def test_a_member_with_only_a_head_and_a_trailer_is_one_of_the_series(self, project):
        members = {"d1.csv": TYPED + "T,3,20.00\n", "d2.csv": "H,20260303,ACME\nT,0,0.00\n"}
        assert "???" not in drafted(project, zipped(members), suffix=".zip")
        assert rows(project).height == 3

    def test_a_member_of_another_format_is_not_one_without_records(self, project):
        members = {"d1.json": '[{"a": 1, "b": 2}]', "d2.json": '[{"a": 3, "b": 4}]', "readme.txt": "a,b\n"}
        assert "left out: readme.txt" in drafted(project, zipped(members), suffix=".zip")

    def test_statements_without_entries_do_not_become_the_records(self, project):
        full = "<d><Stmt><Id>A</Id><Ntry><Amt>1.50</Amt></Ntry></Stmt></d>"
        text = drafted(project, "<d><Stmt><Id>A</Id></Stmt><Stmt><Id>B</Id></Stmt></d>", full, suffix=".xml")
        assert ("records: d.Stmt.Ntry" in text, "no records in 0.xml" in text) == (True, True)

    def test_a_column_that_may_be_renamed_is_asked(self, project):
        text = drafted(project, "id,net_amount\n1,2.50\n", "id,amount\n2,1.00\n")
        answer(project, text, re.search(r"If so, write (\[.*\])", text)[1])
        assert rows(project)["net_amount"].to_list() == [Decimal("2.50"), 1]

    def test_columns_that_one_sample_has_both_of_are_not_renamed(self, project):
        assert "???" not in drafted(project, "id,n,a\n1,2,3\n", "id,n,b\n1,2,4\n", "id,n,a,b\n1,2,3,4\n")


@pytest.mark.parametrize(
    ("record", "trailer", "either"),
    [
        ("1,2.50", "3,7.50", "count(*) = tail.rows, or else sum(column_3) = tail.rows"),
        ("1,2.50", "3,3,7.50", "count(*) = tail.rows, or else sum(column_3) = tail.rows"),
        ("2.50,2.50", "7.50", "sum(column_3) = tail.column_3, or else sum(column_4) = tail.column_3"),
    ],
)
def test_a_value_that_two_figures_fit_is_asked(project, record, trailer, either):
    assert f"Write {either}." in drafted(project, "H,20260301\n" + f"D,a,{record}\n" * 3 + f"T,{trailer}\n")


NAMES, DAYS = "day,item,amount\n", "2026-01-01,t,1.00\n2026-01-02,t,2.00\n"


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (f"Account,001\n{NAMES}{DAYS}Subtotal,,3.00\nAccount,002\n{DAYS}Subtotal,,3.00\n", ".csv"),
        (f"Account: North,,\n{NAMES}{DAYS}Account: South,,\n{DAYS}", ".csv"),
        (f"{NAMES}Account,001\n{DAYS}Account,002\n{DAYS}", ".csv"),
        (
            workbook(S=[["Store 1"], ["item", "n", "m"], *[["a", 1, 2]] * 2, ["Store 2"], *[["b", 3, 4]] * 2]),
            ".xlsx",
        ),
    ],
    ids=["title", "padded", "short", "sheet"],
)
def test_the_head_of_a_section_is_asked(project, content, suffix):
    text = drafted(project, content, suffix=suffix)
    assert ("section: {matches: '???" in text, "short_rows" in text, rows(project).height) == (True, False, 4)


@pytest.mark.parametrize(("top", "end"), [("'type','name','amt'", ""), ("'H','20260301'", "'T','2','6.00'\n")])
def test_apostrophes_as_quotes(project, top, end):
    assert "???" not in drafted(project, f"{top}\n'D','a, b','2.50'\n'D','c','3.50'\n{end}")
    assert rows(project).rows() == [("D", "a, b", Decimal("2.50")), ("D", "c", Decimal("3.50"))]


def test_apostrophes_around_a_few_values_are_asked(project):
    answer(project, drafted(project, "name,n\n'a, b',1\nc,2\nd,3\n"), '"\'"')
    assert rows(project)["name"][0] == "a, b"


def test_apostrophes_inside_values_are_text(project):
    assert "quote" not in drafted(project, "name,n\nO'Neil,1\n't Hooft,2\nthe Smiths',3\n")


class TestXml:
    ROWS = '<row id="7" amt="2.50"/><row id="9" amt="3.00"/>'

    def test_the_records_of_a_camt_statement_are_its_entries(self, project):
        (sample,) = (REPOSITORY / "pipelines/inbox/camt053").glob("*.xml")
        assert "???" not in drafted(project, sample.read_bytes(), suffix=".xml")
        found = rows(project)
        assert found.height == sample.read_text().count("<Ntry>")
        assert (found["id_iban"][0], found["othr_id"][-1]) == ("DE72000000000000001001", "0000001003")

    @pytest.mark.parametrize(
        ("content", "choices"),
        [
            (
                "<d>" + f"<s>{'<b><v>1</v></b>' * 2}{'<e><x>1</x><y>2</y></e>' * 2}</s>" * 2 + "</d>",
                "d.s.e or d.s.b or d.s",
            ),
            ("<d><b>1</b><b>2</b><e><w>0</w><x>1</x><y>2</y><z>3</z></e></d>", "d.e or d.b"),
        ],
    )
    def test_what_repeats_may_not_be_the_record(self, project, content, choices):
        assert f"Which one: {choices}?" in drafted(project, content, suffix=".xml")

    @pytest.mark.parametrize(
        ("name", "content"),
        [
            ("a.xml", "<d><a><x>1</x></a><a><x>2</x></a><b><y>3</y></b><b><y>4</y></b></d>"),
            ("a.json", '{"d": {"a": [{"x": 1}, {"x": 2}], "b": [{"y": 3}, {"y": 4}]}}'),
        ],
    )
    def test_another_record_can_be_drafted(self, project, name, content):
        project.deliver(content, name)
        assert "draft again with --records" in project.etl("init", f"inbox/{name}").stdout
        project.write("p.yaml", project.etl("init", f"inbox/{name}", "--records", "d.b").stdout)
        assert rows(project)["y"].to_list() == [3, 4]

    @pytest.mark.parametrize(("content", "name"), [(f"<d>{ROWS}</d>", "a.xml"), (PAID, "a.csv")])
    def test_records_that_the_sample_lacks_are_refused(self, project, content, name):
        with pytest.raises(Held, match=r'"d\.rwo" is not'):
            draft(project.deliver(content, name), records="d.rwo")

    @pytest.mark.parametrize(
        "content",
        [
            f'<feed count="2" total="5.50">{ROWS}</feed>',
            f"<d><rows>{ROWS}</rows><Trailer><Count>2</Count><Sum>5.50</Sum></Trailer></d>",
            f'<d xmlns="urn:x"><Hdr><NbOfTxs>2</NbOfTxs><CtrlSum>5.5</CtrlSum></Hdr>{ROWS}</d>',
            "<d>"
            + f"<b><NbOfTxs>2</NbOfTxs><CtrlSum>5.50</CtrlSum>{ROWS}</b>".replace("row", "CdtTrfTxInf") * 2
            + "</d>",
        ],
    )
    def test_a_count_and_a_sum_outside_the_records_are_totals(self, project, content):
        text = drafted(project, content, suffix=".xml")
        assert ("count(*) = total.rows" in text, "sum(amt) = total.amt" in text) == (True, True)
        project.deliver(content.replace("3.00", "3.01", 1), "1.xml")
        assert statuses(project) == ["loaded", "held"]

    def test_a_count_that_does_not_hold_is_marked_and_a_version_is_no_count(self, project):
        text = drafted(project, f'<feed version="2" count="5">{self.ROWS}</feed>', suffix=".xml")
        assert ("# not checked" in text, "totals" in text, rows(project).height) == (True, False, 2)
