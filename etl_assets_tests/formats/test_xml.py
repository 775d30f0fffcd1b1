import gzip
import json

import pytest

from etl_assets.core.errors import Held
from etl_assets_tests.manual import blocks
from etl_assets_tests.project import rejects


@pytest.fixture(params=[2**20, 7])
def xml(read, request):
    def run(content, columns="id v", name="a.xml", records="d.r", **more):
        return read(content, columns, name, records=records, chunk_bytes=request.param, **more)

    return run


def test_records_have_their_values_lines_and_texts(xml):
    first = '<p:r\n id="1"><v>a &amp; <![CDATA[<r>]]><!-- <r> -->&#233;</v></p:r>'
    rest = '<!-- <r id="9"/> -->\n\n<r id="2"/>\n<r id="3"><r/><V>b<i>c</i>d</V></r><x><r id="8"/></x>'
    found = xml(
        f'<?xml version="1.0"?>\r\n<d xmlns="u" xmlns:p="p">\n{first}\n{rest}</d>', {"id": {"header": "@id"}, "v": {}}
    )
    assert found.rows == [(3, "1", "a & <r>é"), (7, "2", ""), (8, "3", "bcd")]
    assert found.records == [first, '<r id="2"/>', '<r id="3"><r/><V>b<i>c</i>d</V></r>']


def test_lines_are_exact_in_a_long_file_and_distinct_in_one_line(read, xml):
    long = read("<d>\n" + "<r>\n<id>1</id>\n</r>\n" * 30_000 + "</d>", name="a.xml", records="d.r", chunk_bytes=50_000)
    assert long.frame["_line"].to_list() == list(range(2, 90_000, 3))
    assert xml("<d><r>a</r><r>b</r><r>c</r></d>", "r").rows == [(1, "a"), (2, "b"), (3, "c")]


def test_an_element_that_repeats_is_a_reject_or_a_list(xml):
    text = '<d><r><v>a</v><v>b</v></r>\n<r><v>a</v><w/><w>1</w></r>\n<r><v k="1">c</v></r></d>'
    found = xml(text, "v")
    assert (found.rows, found.rejects) == ([(2, "a"), (3, "c")], [(1, "xml")])
    assert list(map(json.loads, xml(text, {"v": "json"}).frame["v"])) == [["a", "b"], ["a"], [{"@k": "1", "v": "c"}]]


@pytest.mark.parametrize(
    "text", ["a", " é ", "a>b", 'a"b', "a\\n", "a\r\nb", "a&amp;b", "", "null", "{1}", "1</v><v>2"]
)
def test_a_flat_record_reads_as_one_with_an_attribute_does(xml, text):
    flat, other = (xml(f"<d><r{more}>\n <id>1</id> <v>{text}</v>\n</r>\n<r/></d>") for more in ("", ' k="1"'))
    assert (flat.rows, flat.rejects) == (other.rows, other.rejects)


def test_values_around_a_record_go_onto_it(xml):
    text = '<d n="x"><s><a><i>A</i></a><r>1</r><r>2</r></s><s><r>3</r></s><s><a><i>B</i></a><r>4</r></s></d>'
    found = xml(text, {"r": {}, "a": {"header": "d.s.a.i"}, "n": {"header": "d.@n"}}, records="d.s.r")
    assert [row[1:] for row in found.rows] == [("1", "A", "x"), ("2", "A", "x"), ("3", "", "x"), ("4", "B", "x")]
    with pytest.raises(Held, match="repeats"):
        xml("<d>" + "<a>1</a><r/>" * 999 + "</d>", {"a": {"header": "d.a"}})


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("ISO-8859-1", "latin-1"), ("UTF-16", "utf-16"), ("utf-16", "utf-8"), ("UTF-8", "utf-8-sig")],
)
def test_the_declared_encoding_is_read(xml, declared, encoding):
    content = f'<?xml version="1.0" encoding="{declared}"?><d><r><v>é</v></r></d>'.encode(encoding)
    assert xml(gzip.compress(content), "v", "a.xml.gz").rows == [(1, "é")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<d><r><v>a</v></r>", "cut off"),
        ("<d><r><v>a</v></r>\n<r><v>hush</r></d>", "line 2"),
        ("<d><r/></d><d><r/></d>", "second document"),
        ("hush,v\n1,a\n", "does not start as XML"),
        ("<d/>\n<?xml version='1.0'?><d/>", "line 2.*second document"),
        ("<d>" * 300, "nested too deep"),
        ("<d><r><v>&hush;</v></r></d>", "entities|not well formed"),
        ('<!DOCTYPE d [<!ENTITY e "hush">]><d><r v="&e;"><v>&e;</v></r></d>', "entities"),
        ('<!DOCTYPE d [<!ENTITY e SYSTEM "{folder}/private">]><d><r><v>&e;</v></r></d>', "entities"),
        ('<!DOCTYPE d SYSTEM "{folder}/private"><d><r><v>a&e;</v></r></d>', "entities"),
        ('<!DOCTYPE d SYSTEM "{folder}/private"><d><r v="a&e;"/></d>', "entities"),
        ("<e><r/><r/></e>", '"records: e.r"'),
        ("<d><s><R/></s></d>", '"records: d.s.R"'),
        ("<d><r><v>" + "a" * 300 + "</v></r></d>", "record_size"),
        ("<d><r>" + "<v>" * 9 + "</v>" * 9 + "</r></d>", "nesting"),
    ],
)
def test_bad_xml_is_held(xml, tmp_path, text, cause):
    (tmp_path / "private").write_text('<!ENTITY e "hush">')
    with pytest.raises(Held, match=cause) as held:
        xml(text.format(folder=tmp_path), limits={"record_size": 299, "nesting": 5})
    assert "hush" not in str(held.value)


def test_a_dtd_is_not_read_and_a_file_may_have_no_records(xml, tmp_path):
    (tmp_path / "broken.dtd").write_text("<!not a DTD")
    assert xml(f'<!DOCTYPE d SYSTEM "{tmp_path}/broken.dtd"><d><r><v>a</v></r></d>', "v").rows == [(1, "a")]
    assert xml("<d><total>0</total></d>").rows == []


def test_without_records_a_path_is_proposed(read):
    with pytest.raises(Held, match=r'Set "records: d\.s\.r"'):
        read("<d><s><r><v/></r><r><v/></r></s></d>", name="a.xml")


def test_the_statement_in_the_manual(project):
    entry = '<Ntry><Amt Ccy="EUR">{}</Amt><BookgDt><Dt>2026-01-02</Dt></BookgDt>{}</Ntry>\n'
    details = "<NtryDtls><TxDtls><RmtInf><Ustrd>a</Ustrd><Ustrd>b</Ustrd></RmtInf></TxDtls></NtryDtls>"
    project.file.write_text(blocks("docs/xml.md", "yaml")[0].text)
    result = project.load(
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt><Stmt>\n'
        f"<Acct><Id><IBAN>DE02</IBAN></Id></Acct>\n{entry.format('1.50', details) * 30}{entry.format('x', '')}"
        "</Stmt></BkToCstmrStmt></Document>",
        "a.xml",
    )
    assert rejects(result, "line", "record") == [("33", entry.format("x", "").strip())]
    row = json.loads((project.folder / "out/a.json").read_text())[0]
    assert (row["account"], row["currency"], row["details"]) == ("DE02", "EUR", [{"RmtInf.Ustrd": ["a", "b"]}])


def test_a_blank_line_before_the_declaration_changes_only_the_lines(xml):
    assert xml('\r\n <?xml version="1.0" encoding="latin1"?><d>\n<r><v>é</v></r></d>'.encode("latin1"), "v").rows == [
        (3, "é")
    ]


@pytest.mark.parametrize(
    "groups",
    [
        "<g><i/><c>USD</c></g>",
        "<g><i/><c>USD</c></g><g><c>GBP</c><i/></g>",
        "<g><c>GBP</c><i/></g><g><c/><i/><c>USD</c></g><g/>",
        "<g><i/><c>USD</c><i/></g>",
    ],
)
def test_a_value_that_comes_after_its_record_is_held(xml, groups):
    with pytest.raises(Held, match=r"r\.g\.c comes after the record"):
        xml(f"<r>{groups}</r>", {"c": {"header": "r.g.c", "default": "EUR"}}, records="r.g.i")


def test_a_path_from_the_root_may_lead_into_the_record(xml):
    assert xml("<d><r><v>a</v></r><r><v>b</v></r></d>", {"w": {"header": "d.r.v"}}).rows == [(1, "a"), (2, "b")]


RECORD = "<r><id>1</id><v>a</v></r>"


@pytest.mark.parametrize(
    ("other", "path"),
    [
        ("<refund><id>2</id><v>b</v></refund>", "d.refund"),
        ("<refund><id>2</id><v>b</v><why>c</why></refund>", "d.refund"),
        ("<R><id>2</id><v>b</v></R>", "d.R"),
        (f"<more>{RECORD}</more>", "d.more.r"),
    ],
)
@pytest.mark.parametrize("order", ["{0}{1}", "{1}{0}{0}"])
def test_elements_like_the_records_are_held_until_they_are_named(xml, other, path, order):
    text = f"<d>{order.format(RECORD, other)}</d>"
    with pytest.raises(Held, match=f"element: {path}, required"):
        xml(text)
    found = xml(text, control={"other": {"element": path}})
    assert (len(found.rows), found.info.skipped_counts) == (order.count("0"), {"control other": 1})


def test_an_element_that_only_shares_a_column_is_no_record(xml):
    assert xml(f"<d><balance><v>9</v><day>1</day></balance>{RECORD}<total><v>1</v></total></d>", "v").rows == [(1, "a")]
    assert xml("<d><v>9</v><r><v>a</v></r></d>", "v").rows == [(1, "a")]


def test_an_empty_element_is_empty_text_unless_it_is_nil(xml):
    records = '<r><v/></r><r><v k="1"></v></r><r><v x:nil="true"/></r><r/>'
    found = xml(f'<d xmlns:x="http://www.w3.org/2001/XMLSchema-instance">{records}</d>', {"v": {"keep_empty": True}})
    assert found.frame["v"].to_list() == ["", "", None, None]


REFUND = '<refund ref="7"><sum>2</sum></refund>'


@pytest.mark.parametrize("order", ["{0}{1}{0}", "{0}{1}{1}", "{0}" * 300 + "{1}" + "{0}" * 300], ids=range(3))
def test_elements_of_another_shape_among_the_records_are_held_until_they_are_named(xml, order):
    text = f"<d>{order.format(RECORD, REFUND)}</d>"
    with pytest.raises(Held, match=r"element: d\.refund, required"):
        xml(text)
    found = xml(text, control={"other": {"element": "d.refund"}})
    assert (len(found.rows), found.info.others) == (order.count("0"), [])


def test_other_elements_that_nothing_reads_are_undeclared_columns(xml):
    group = f"<s><a><i>A</i></a><bal><n>1</n></bal><bal><n>2</n></bal>{RECORD * 2}<n>2</n><end><n>2</n></end></s>"
    text = f"<d><made>today</made>{group * 2}<refunds>{REFUND * 2}</refunds></d>"
    found = xml(text, {"id": {}, "v": {}, "a": {"header": "d.s.a.i"}}, records="d.s.r")
    assert (len(found.rows), sorted(found.info.others)) == (4, ["d.refunds", "d.s.bal", "d.s.end"])


def test_a_last_element_of_another_shape_gets_a_warning(project):
    result = project.declare(extract="records: d.r").load(f"<d>{RECORD}{REFUND}</d>", "a.xml")
    assert (result.status, result.warnings) == ("loaded", ["Undeclared columns were ignored: d.refund."])


@pytest.mark.parametrize("header", ["v", "d.r.v"])
def test_a_br_in_a_text_is_a_line_break(xml, header):
    text = '<d><r><v>one<br/>t<b>w<!-- x -->o<BR xmlns="h"/></b>three<i/>!</v></r></d>'
    assert xml(text, {"note": {"header": header}}).rows == [(1, "one\ntwo\nthree!")]
