import pytest

from etl_assets.core.errors import Held, PipelineError

TWO = [("1", "a"), ("2", "b")]


def values(result):
    return [tuple(value.strip() for value in row[1:]) for row in result.rows]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffid;v\r\n1;a\r\n2;b",
        "id\tv\r1\ta\r2\tb\r",
        "id|v\r\n1|a\n2|b\r",
        "id,v\r\r\n1,a\r\r\n2,b\r\r\n",
        "sep=;\nid;v\n1;a\n2;b\n",
        "sep=^\r\nid^v\n1^a\n2^b\n",
        'Orders, "March\n\nid,v\n1,a\n2,"b"\n',
        '"Orders; all\nid,v\n1,a\n2,"b"\n',
        " V , ID \na,1\nb,2\n",
        "id,v,\n1,a,\n2,b\n",
        "id,v,,\n1,a,,\n2,b, ,\n",
        '"id", "v"\n1, "a"\n "2" , "b" \n',
        ",,\n,id,v\n,1,a\n,,\n,2,b\n",
        'id,v\n\n1,a\n  \n,\n"",""\n,,,,\n2,b\n\n',
        "id,v\n1,a\n2,b\n\x1a",
        "id,v\n1,a\n2,b\x1a",
    ],
)
@pytest.mark.parametrize("chunk_bytes", [3, 2**20])
def test_spellings_of_one_table(read, content, chunk_bytes):
    result = read(content, chunk_bytes=chunk_bytes)
    assert (values(result), result.rejects, result.info.others) == (TWO, [], [])


def test_ragged_rows_are_rejects_with_their_text(read):
    result = read('id,v\r\n1,"a\r\nb"\r\n2\r\n\r\n3,c,d\r\n4,3" pipe\r\n5,"x" y\r\n')
    assert result.rows == [(2, "1", "a\r\nb"), (7, "4", '3" pipe')]
    assert result.records == ['1,"a\r\nb"', '4,3" pipe']
    assert result.faults.select("line", "rule", "record").rows() == [
        (4, "fields", "2"),
        (6, "fields", "3,c,d"),
        (8, "quote", '5,"x" y'),
    ]


@pytest.mark.parametrize("rest", ["3,c\n4,d\n", '3,c\n4,"d"\n5,e\n', '3,""c\n'])
def test_an_open_quote_holds(read, rest):
    with pytest.raises(Held, match="line 3: a quote is never closed"):
        read(f'id,v\n1,a\n2,"b\n{rest}')


def test_rows_between_two_stray_quotes_are_each_rejected(read):
    result = read('id,v\n1,a\n2,"b\n3,c\n4,pipe 3"\n5,e\n', {"id": "integer", "v": "text"})
    assert result.rows == [(2, "1", "a"), (6, "5", "e")]
    assert result.rejects == [(3, "quote"), (4, "quote"), (5, "quote")]


def test_stray_quotes_among_text_columns(read):
    result = read('id,v\na,"b\nc,d\ne,f"\ng,h\n')
    assert (result.rows, len(result.rejects)) == ([(5, "g", "h")], 3)


def test_an_address_with_a_comma_is_no_stray_quote(read):
    result = read('id,v\n1,"12 High St\nLondon, UK"\n', {"id": "integer", "v": "text"})
    assert result.rows == [(2, "1", "12 High St\nLondon, UK")]


def test_a_repeated_header_is_never_loaded(read):
    result = read('id,v\n1,a\n\ufeff"id",v\n2,b\nID,V\n')
    assert (values(result), result.rejects) == (TWO, [(3, "header"), (5, "header")])
    with pytest.raises(Held, match="line 3: the header comes again"):
        read("id,v\n1,a\nv,id\nb,2\n")


@pytest.mark.parametrize("title", ["Amount\n", "Amount;2026\n\n"])
def test_a_title_is_not_the_header_of_one_column(read, title):
    assert values(read(f"{title}id;amount;note\n1;5;x\n", "amount")) == [("5",)]


def test_one_column(read):
    assert values(read("v\nx^a;b\n\nc|d\n", "v")) == [("x^a;b",), ("c|d",)]
    assert values(read("m\n18,40\n", {"m": "decimal"}, mark=",")) == [("18,40",)]


def test_columns_that_all_have_defaults_still_need_a_header(read):
    columns = {"id": {"default": "0"}, "v": {"default": "x"}, "w": {"default": "y"}}
    assert read("Report\nv\nid;v\n1;a\n", columns).rows == [(4, "1", "a", "")]
    with pytest.raises(Held, match="no row is a header"):
        read("a,b\n1,2\n", columns)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("Title\nid,amuont\n1,5\n", 'line 2: the header lacks "amount" .the nearest is "amuont"'),
        ("1,5\n2,6\n", "header: false"),
        ("id,Amount,AMOUNT\n", '"Amount" and "AMOUNT" both match'),
        (" \n,\n", "empty"),
        ("\ufeff", "empty"),
        ("id,amount\r1,2\r3,é\r".encode("cp1252"), "line 3: not UTF-8.*encoding: cp1252"),
        ("id,amount\n1,2\n".encode("utf-16"), '"encoding: utf-16"'),
        ("id,amount\n1,2\n".encode("utf-16-le"), '"encoding: utf-16-le"'),
        ('[{"id": 1}]', "format: json"),
        ("<!DOCTYPE html><p>Sign in", "web page"),
    ],
)
def test_refusals_name_their_cause(read, content, says):
    with pytest.raises(Held, match=says):
        read(content, "id amount")


@pytest.mark.parametrize("chunk_bytes", [1, 5, 64, 2**20])
@pytest.mark.parametrize(
    "wrong", [b"\xe9", b"\xc3", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2a\x82\xac"]
)
def test_bytes_that_are_not_utf8_hold_wherever_a_block_ends(read, wrong, chunk_bytes):
    good = "id,v\n1,é€😀\n".encode()
    assert read(good, chunk_bytes=chunk_bytes).rows == [(2, "1", "é€😀")]
    with pytest.raises(Held, match="line 3: not UTF-8"):
        read(good + b"2," + wrong + b"\n3,a\n", chunk_bytes=chunk_bytes)


def test_an_exact_header_settles_two_spellings(read):
    assert read("a b,A_B\n1,2\n", {"x": {"header": "A_B"}}).rows == [(2, "2")]


def test_kept_columns_lose_nothing(read):
    result = read("ID,n,n,,_line,id2,\n1,2,3,4,5,6,\n", {"id2": {"header": "ID"}}, keep=True)
    assert result.frame.columns == ["_line", "id2", "n", "n_2", "column_4", "_line_2", "id2_2"]
    assert result.rows == [(2, "1", "2", "3", "4", "5", "6")]


def test_without_a_header(read):
    result = read("1;a,b\n2;c\n3\n", header=False)
    assert (result.rows, result.rejects) == ([(1, "1", "a,b"), (2, "2", "c")], [(3, "fields")])


def test_without_declared_columns(read):
    result = read("Prices, March;;\n\ncode;name;price\nA;x;1,5\nB;y;2\n", "", keep=True)
    assert result.frame.columns == ["_line", "code", "name", "price"]


@pytest.mark.parametrize("chunk_bytes", [2, 2**20])
def test_footer_rows_are_left_off_whatever_their_shape(read, chunk_bytes):
    result = read("id,v\n1,a\n2,b\n\nTotal,2\nEnd of report\n\n", skip_footer=2, chunk_bytes=chunk_bytes)
    assert (values(result), result.rejects) == (TWO, [])
    assert read("id,v\nTotal,0\n", skip_footer=5, chunk_bytes=chunk_bytes).rows == []


@pytest.mark.parametrize("delimiter", ["¦", " ", "^", "]", "\\"])
def test_a_rare_delimiter(read, delimiter):
    content = 'id,v\n1,"a,"\n2,b"\n'.replace(",", delimiter)
    assert read(content, delimiter=delimiter).rows == [(2, "1", f"a{delimiter}"), (3, "2", 'b"')]


@pytest.mark.parametrize("width", [300, 1_500])
def test_wide_files(read, width):
    row = ",".join(f"c{at}" for at in range(width))
    result = read(f"{row}\n{row.replace('c', '')}\n1,2\n", f"c0 c{width - 1}")
    assert (result.rows, result.rejects) == ([(2, "0", str(width - 1))], [(3, "fields")])


def test_lines_stay_exact_past_the_first_blocks(read):
    content = "id,v\r\n" + "".join(f'{at},"é\r\n{at}"\r\n' for at in range(30_000))
    result = read(content, chunk_bytes=70_001)
    assert result.rows == [(2 + 2 * at, str(at), f"é\r\n{at}") for at in range(30_000)]


@pytest.mark.parametrize(
    ("content", "limits", "key"),
    [
        ("id,v\n1," + "a" * 2_000 + "\n", {"record_size": 1_000}, "record_size"),
        ('id,v\n1,"' + "a\n" * 2_000, {"record_size": 1_000}, "record_size"),
        ("id,v,w\n", {"columns": 2}, "columns"),
    ],
    ids=["long", "open", "wide"],
)
def test_limits(read, content, limits, key):
    with pytest.raises(Held, match=f'raise "{key}"'):
        read(content, limits=limits, chunk_bytes=500)


def test_a_value_past_the_last_name_is_a_field_too_many(read):
    result = read("id,v,\n1,a,\n2,b,c\n")
    assert (result.rows, result.rejects) == ([(2, "1", "a")], [(3, "fields")])


def test_an_address_whose_two_lines_look_like_rows_is_a_value(read):
    result = read('id,v\n1,"Flat 2\n10, High Street"\n', {"id": "integer", "v": "text"})
    assert result.rows == [(2, "1", "Flat 2\n10, High Street")]


def test_one_column_can_hold_its_own_name(read):
    assert values(read("code\nCode\n", "code")) == [("Code",)]


def test_records_under_a_misspelled_header_are_no_title(project):
    assert project.declare().load("Title\nidd,v\n1,a\nid,v\n2,b\n").status == "held"


def test_without_a_header_a_last_column_with_a_default_can_be_absent(project):
    project.declare("id: integer, v: text, w: {default: x}", extract="header: false").load("1,a\n2,b\n")
    assert project.rows() == [["1", "a", "x"], ["2", "b", "x"]]


SALES = {"id": "integer", "item": "text", "amount": "decimal"}


@pytest.mark.parametrize(
    "content",
    [
        "id,m,note\n1,5,\n2,1,200,\n3,7,late\n",
        "id,m,note\n1,5,\n2,1,200, \n3,7,\n",
        "id,m,note,x\n1,5,,\n2,1,200,,\n3,7,,\n",
        "id,m,note,\n1,5,,\n2,1,200,,\n3,7,late,\n",
        "id,m,note,\n1,5,\n2,1,200,\n3,7,\n",
        "id,m,note\n1,5,,\n2,1,200,,\n3,7,,\n",
    ],
)
@pytest.mark.parametrize("chunk_bytes", [3, 2**20])
def test_a_delimiter_in_a_value_shifts_nothing_into_a_blank_last_column(read, content, chunk_bytes):
    result = read(content, "id m note", chunk_bytes=chunk_bytes)
    assert ([row[1:3] for row in result.rows], result.rejects) == ([("1", "5"), ("3", "7")], [(3, "fields")])
    assert "needs quotes" in result.faults["message"][0]


def test_shifted_rows_are_rejects_even_as_the_majority(read):
    result = read("1,1,200,\n2,2,300,\n3,5,\n", "id m note", header=False)
    assert (result.rows, result.rejects) == ([(3, "3", "5", "")], [(1, "fields"), (2, "fields")])


@pytest.mark.parametrize(
    "lines",
    [
        '2,",20.00\n3,",30.00',
        '2,",x\n3,",y',
        '2,nut,"\n3,tap,"',
        '",nut,1\n",tap,2',
        '2,",20.00\n3,tap,"',
        '"2,5",",20.00\n3,",30.00',
        '2,"Big pipe,20.00\n3,pipe 3",30.00',
    ],
)
def test_two_lone_quotes_merge_no_records(read, lines):
    result = read(f"id,item,amount\n1,nut,10\n{lines}\n4,tap,40\n", SALES)
    assert ([row[0] for row in result.rows], result.rejects) == ([2, 5], [(3, "quote"), (4, "quote")])
    assert "quote: none" in result.faults["message"][0]


@pytest.mark.parametrize("end", ["\n", "\r"])
def test_without_quoting_a_quote_is_text(read, end):
    result = read(f'id,v{end}1,"{end}2,"a"{end}3, "b{end}4,"c,d"{end}', quote="none")
    assert (result.rows, result.rejects) == ([(2, "1", '"'), (3, "2", '"a"'), (4, "3", ' "b')], [(5, "fields")])


def test_a_stated_quote_is_trusted(read):
    content = 'id,v\nAnn,"12 High St\nSoho,London\nEngland,UK"\n'
    assert """quote: '"'""" in read(content).faults["message"][0]
    assert read(content, quote='"').rows == [(2, "Ann", "12 High St\nSoho,London\nEngland,UK")]


@pytest.mark.parametrize("start", ["", "Flat 2, "])
def test_an_address_of_three_lines_is_a_value(read, start):
    address = f"{start}High St\nLeeds, West Yorks\nLS1, UK"
    assert read(f'id,v\nAnn,"{address}"\n').rows == [(2, "Ann", address)]
    assert len(read('id, v\na, "b\nc, d\ne, f"\n').rejects) == 3


@pytest.mark.parametrize("quote", ["'", "^", "]", "\\", "|", "¬"])
def test_another_quote(read, quote):
    content = "'id','v'\n'1','a,''b'''\n2, 'c\nd' \n3,\"e\n".replace("'", quote)
    assert read(content, quote=quote).rows == [(2, "1", f"a,{quote}b{quote}"), (3, "2", "c\nd"), (5, "3", '"e')]


@pytest.mark.parametrize("keys", ["quote: ab", "quote: x", "quote: ';', delimiter: ';'"])
def test_an_impossible_quote_is_refused(project, keys):
    with pytest.raises(PipelineError, match="quote"):
        project.declare(extract=keys).run()


@pytest.mark.parametrize(("name", "text"), [("a.csv", "id,v\n"), ("a.json", "[]"), ("a.jsonl", '{"v": "ü"}')])
@pytest.mark.parametrize(
    ("saved", "stated", "cure"),
    [
        ("utf-8", "cp1252", "utf-8"),
        ("utf-8", "utf-16", "utf-8"),
        ("utf-16-le", "latin-1", "utf-16"),
        ("utf-16-be", "utf-16-le", "utf-16"),
        ("utf-32-le", "utf-16", "utf-32"),
    ],
)
def test_a_byte_order_mark_that_contradicts_the_encoding_holds(read, name, text, saved, stated, cure):
    content = f"\ufeff{text}".encode(saved)
    with pytest.raises(Held, match=f'byte-order mark.*"encoding: {cure}"'):
        read(content, name=name, encoding=stated)
    assert read(content, name=name, encoding=cure).rejects == read(content, name=name, encoding=saved).rejects == []


@pytest.mark.parametrize(
    ("content", "line"),
    [("~\n", 1), ("x~\n", 1), ("~\nid,v\n", 1), ("id,v~\n", 1), ("id,v\n1,a\n~\n", 3), ('id,v\n1,"a\nb"~x\n2,b\n', 2)],
)
@pytest.mark.parametrize("commas", [5_000, 400_000])
def test_a_line_of_commas_is_refused_wherever_it_stands(read, content, line, commas):
    with pytest.raises(Held, match=f'line {line}: the number of fields.*raise "columns"'):
        read(content.replace("~", "," * commas))


def test_a_line_of_commas_is_refused_before_it_is_read_whole(read):
    with pytest.raises(Held, match='raise "columns"'):
        read("id,v\n" + "1,a\n" * 70_000 + "," * 200_000, limits={"record_size": 100_000}, chunk_bytes=20_000)


def test_commas_inside_quotes_are_no_fields(read):
    value = f"a\n{',' * 6_000}\nb"
    assert read(f'id,v\n1, "{value}"\n').rows == [(2, "1", value)]
