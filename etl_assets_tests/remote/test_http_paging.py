"""A fetch loads all of a service's records or none, and an answer that is whole is not held."""

import pytest

from etl_assets_tests.remote.web import Reply

FIRST, SECOND = [{"id": 1, "n": 20}, {"id": 2, "n": 30}], [{"id": 3, "n": 5}]
CSV = {"Content-Type": "text/csv"}
LINK = {"Link": "</2>; rel=next"}


@pytest.fixture
def pages(serve, fetch):
    """Fetches from a service that gives these answers in turn."""

    def run(extract, *answers):
        rest = iter(answers)
        return fetch(serve(lambda r: next(rest)).url, extract, "id: integer", gate="min_rows: 0")

    return run


@pytest.mark.parametrize(
    "link",
    [
        '</2;a=1,2>; rel="next"',
        '</2;a=1,2>; at="YQ=="; REL = "Next"',
        '</2;a=1,2>;title="a, <b>; \\"rel=prev";crossorigin;rel="last next";',
        '</no>; title="; rel=next, "; rel=prev; rel=next, , </2;a=1,2>; rel=next',
        '</no>; rel=next; anchor="/other", </2;a=1,2>; rel=next; anchor=""',
        "</2;a=1,2>; rel='next'",
        ["</no>; rel=first", "</2;a=1,2>; rel=next"],
    ],
)
def test_link_headers_are_read_by_the_standard(serve, fetch, link):
    web = serve(lambda r: SECOND if r.last else Reply(FIRST, headers={"Link": link}))
    assert fetch(web.url, columns="id: integer").counts.loaded == 3
    assert web.requests[1].target == "/2;a=1,2"


@pytest.mark.parametrize("link", ['</2; rel="next"', "</2> rel=next", '</2>; title="a; rel=next'])
def test_a_malformed_link_to_a_next_page_fails(pages, link):
    assert "Link header" in pages("", Reply(FIRST, headers={"Link": link})).message


def test_a_cursor_may_come_in_a_header(serve, fetch):
    web = serve(lambda r: SECOND if r.query == {"cursor": "c"} else Reply(FIRST, headers={"x-next-cursor": "c"}))
    assert fetch(web.url, "paging: {by: cursor, header: X-Next-Cursor}", "id: integer").counts.loaded == 3


def test_pages_of_records_may_come_as_206(pages):
    first, second = Reply(FIRST, 206, {"Content-Range": "0-1/3"}), Reply(SECOND, 206, {"Content-Range": "2-2/3"})
    assert pages("paging: offset", first, second, []).counts.loaded == 3


MODES = ["link", "{by: next, path: next}", "{by: cursor, path: next}", "{by: page, start: 1}", "offset"]


@pytest.mark.parametrize("paging", [*MODES, "{by: offset, more: next}"])
@pytest.mark.parametrize(
    "error",
    [
        {"d": None, "error": "rate limited"},
        {"d": None, "message": "rate limited"},
        {"d": [], "errors": [{"code": 17}], "next": None},
        {"d": [], "success": False},
        {"d": [], "meta": {"status": 429}},
        {"d": None, "retry_after": 30},
        {"d": [], "status": "OVER_QUERY_LIMIT"},
        {"d": [], "code": "RequestDenied"},
    ],
)
def test_an_error_in_place_of_a_page_fails_the_fetch(project, pages, paging, error):
    result = pages(f"records: d, paging: {paging}", Reply({"d": FIRST, "next": "/2"}, headers=LINK), error)
    assert (result.status, project.rows()) == ("failed", [])
    assert "seems to be an error" in result.message


@pytest.mark.parametrize(
    ("extract", "answers"),
    [
        ("records: d", [{"d": None, "error": "rate limited"}]),
        ("records: d", [Reply({"d": FIRST}, headers=LINK), {"d": [], "message": "rate limited"}]),
        ("records: d", [Reply({"d": FIRST}, headers=LINK), {"d": [], "status": "BACKEND_BUSY"}]),
        ("", [Reply(FIRST, headers=LINK), [{"error": "rate limited"}]]),
        ("format: jsonl", [Reply('{"id": 1}', headers=LINK), {"message": "rate limited"}]),
        ("format: jsonl", [Reply('{"id": 1}', headers=LINK), "Too many requests"]),
        ("format: csv, header: false", [Reply("1,a", headers=LINK), "Too many requests"]),
    ],
)
def test_an_error_is_told_in_every_format(pages, extract, answers):
    assert "seems to be an error" in pages(extract, *answers).message


@pytest.mark.parametrize(
    ("paging", "last"),
    [
        ("link", {"d": None, "prev_cursor": "a"}),
        ("offset", {"d": [], "status": "failed"}),
        ("link", {"d": [], "status": "ZERO_RESULTS"}),
        ("link", {"d": [], "code": 200, "result": "no_error"}),
        ("link", Reply(status=204)),
        ("link", {"d": [], "error": None, "errors": [], "message": "OK", "previous": "/1"}),
        ("offset", {"d": [], "message": "No more results", "error": {"code": 0}, "total": 0}),
        ("{by: offset, check_end: false}", {"d": None, "error": "Out of range"}),
    ],
)
def test_an_empty_last_page_is_no_error(pages, paging, last):
    first = Reply({"d": FIRST, "message": "OK", "status": "failed", "total": 2}, headers=LINK)
    assert pages(f"records: d, paging: {paging}", first, last).counts.loaded == 2


def test_a_lone_row_under_its_header_is_no_error(serve, fetch):
    web = serve(lambda r: Reply("v\nBo", headers=CSV) if r.last else Reply('v\n"Ann, B"', headers=CSV | LINK))
    assert fetch(web.url, columns="v: text").counts.loaded == 2


def test_an_empty_answer_where_more_was_promised_fails(pages):
    result = pages("records: d, paging: {by: offset, more: more}", {"d": FIRST, "more": True}, Reply())
    assert (result.status, "it is empty" in result.message) == ("failed", True)


@pytest.mark.parametrize("paging", MODES)
@pytest.mark.parametrize(
    ("first", "last"), [({"total": 9}, {}), ({"total_pages": 3}, {}), ({}, {"has_more": True})], ids=str
)
def test_pages_that_end_before_the_service_says_fail(pages, paging, first, last):
    answers = Reply({"d": FIRST, "next": "/2"} | first, headers=LINK), {"d": []} | last
    result = pages(f"records: d, paging: {paging}", *answers)
    assert (result.status, "check_end: false" in result.message) == ("failed", True)


@pytest.mark.parametrize(
    ("paging", "totals"),
    [("offset", (3, 4)), ("offset", (4, 3)), ("{by: offset, start: 6}", (9, 9)), ("{by: page, start: 4}", (9, 9))],
)
def test_a_total_that_moves_or_that_counts_skipped_pages_is_no_fault(pages, paging, totals):
    answers = {"d": FIRST, "total_count": totals[0]}, {"d": SECOND, "total_count": totals[1]}, {"d": []}
    assert pages(f"records: d, paging: {paging}", *answers).counts.loaded == 3


@pytest.mark.parametrize(
    ("sign", "envelope"),
    [
        ("total", {"total": 9}),
        ("count", {"count": "9"}),
        ("meta.total", {"meta": {"total": 9}}),
        ("@odata.count", {"@odata.count": 9}),
        ("pages", {"page": 1, "pages": 2}),
        ("cursor", {"cursor": "abc", "count": 2}),
        ("offset", {"offset": "itr1/rec2"}),
        ("pageInfo.endCursor", {"pageInfo": {"endCursor": "abc"}}),
        ("more", {"more": True}),
        ("totalSize", {"totalSize": 9}),
        ("done", {"done": False}),
        ("info.more_records", {"info": {"more_records": True}}),
        ("total", {"total": {"value": 9, "relation": "eq"}}),
        ("rowCount", {"rowCount": 9}),
        ("timed_out", {"timed_out": True}),
        ("paging.cursors.after", {"paging": {"cursors": {"after": "abc"}}}),
        ("recordsFiltered", {"recordsTotal": 9, "recordsFiltered": 3}),
        ("last", {"last": False}),
        ("exceededTransferLimit", {"exceededTransferLimit": True}),
        ("links", {"links": [{"rel": "self", "href": "/"}, {"rel": "next", "href": "/2"}]}),
    ],
)
def test_an_envelope_that_has_more_holds_the_batch_unless_one_page_is_wanted(pages, sign, envelope):
    result = pages("records: d", {"d": FIRST} | envelope)
    assert (result.status, f'"{sign}"' in result.message, "paging: none" in result.message) == ("held", True, True)
    assert pages("records: d, paging: none", {"d": FIRST} | envelope).counts.loaded == 2


@pytest.mark.parametrize("body", [Reply(FIRST), Reply("id\n1\n2\n", headers=CSV)], ids=["json", "csv"])
@pytest.mark.parametrize(
    ("header", "more", "whole"),
    [
        ("X-Next-Page", "2", ""),
        ("X-Total-Count", "3", "2"),
        ("X-WP-TotalPages", "2", "1"),
        ("X-Has-More", "True", "False"),
        ("X-Cursor", "abc", "null"),
        ("CB-After", "1742", ""),
        ("Content-Range", "items 0-1/3", "items 0-1/2"),
        ("X-Pagination", '{"TotalCount": 3}', '{"TotalCount": 2}'),
    ],
)
def test_a_header_that_has_more_holds_the_batch(pages, body, header, more, whole):
    result = pages("", Reply(body.body, headers=body.headers | {header: more}))
    assert (result.status, header.lower() in result.message.lower()) == ("held", True)
    assert pages("", Reply(body.body, headers=body.headers | {header: whole})).counts.loaded == 2


@pytest.mark.parametrize(
    ("paging", "answer"),
    [("link", {"d": FIRST, "next_cursor": "c"}), ("{by: cursor, path: next}", Reply({"d": FIRST}, headers=LINK))],
)
def test_the_wrong_kind_of_paging_holds_the_batch(pages, paging, answer):
    assert pages(f"records: d, paging: {paging}", answer).status == "held"


@pytest.mark.parametrize(
    "envelope",
    [
        {"total": 2, "count": 2, "page": 1, "pages": 1, "offset": 0, "last": True},
        {"total": 50},
        {"total": 60, "currency": "EUR"},
        {"total": 60.5},
        {"owner": {"count": 70, "cursor": "hand"}, "pages": 300},
        {"offset": "+01:00", "after": "2026-01-01"},
        {"cursor": "abc", "total": 2},
        {"next_cursor": "abc", "has_more": False},
        {"links": {"next": {"href": None}}, "errors": 3},
        {"cursor": "asked"},
        {"recordsTotal": 9, "recordsFiltered": 2},
        {"iTotalRecords": 9, "iTotalDisplayRecords": 2},
        {"totalSize": 2, "done": True, "rowCount": 2, "info": {"more_records": False}},
        {"totalSize": 50},
        {"title": "Shopping", "done": False},
        {"total": {"value": 9, "unit": "kg"}},
        {"paging": {"cursors": {"before": "a", "after": "b"}}},
        {"errors": ["Row 7 was late"], "status": "failed"},
    ],
    ids=str,
)
def test_a_whole_answer_is_not_held(serve, fetch, envelope):
    web = serve(lambda r: Reply({"d": FIRST} | envelope, headers={"X-RateLimit-Total": 99, "X-Nextjs-Cache": "HIT"}))
    assert fetch(f"{web.url}/?from=asked", "records: d", "id: integer").counts.loaded == 2


@pytest.mark.parametrize("paging", [*MODES, "{by: offset, more: next}"])
@pytest.mark.parametrize("stated", [{"total": 9}, {"meta": {"total_pages": 9}}], ids=str)
@pytest.mark.parametrize("at", range(3))
def test_a_total_on_any_page_binds_the_fetch(pages, paging, stated, at):
    bodies = [{"d": FIRST, "next": "/2"}, {"d": SECOND, "next": "/3"}, {"d": [{"id": 4}], "next": False}]
    bodies[at] = bodies[at] | stated | {"limit": 2}
    answers = Reply(bodies[0], headers=LINK), Reply(bodies[1], headers={"Link": "</3>; rel=next"}), bodies[2]
    result = pages(f"records: d, paging: {paging}", *answers, {"d": []})
    assert (result.status, "says that there are more records" in result.message) == ("failed", True)


@pytest.mark.parametrize(("first", "second"), [({"total": 3}, {}), ({"total": 50}, {"total": 5})])
def test_a_total_that_is_met_or_is_each_pages_sum_is_no_fault(pages, first, second):
    assert pages("records: d", Reply({"d": FIRST} | first, headers=LINK), {"d": SECOND} | second).counts.loaded == 3


@pytest.mark.parametrize(
    "answers",
    [
        [{"d": FIRST, "errors": [{"message": "timeout"}]}],
        [Reply({"d": FIRST}, headers=LINK), {"d": SECOND, "errors": [{"message": "timeout"}]}],
        [Reply({"d": FIRST, "error": None}, headers=LINK), {"d": SECOND, "error": "shard 2 is down"}],
    ],
)
def test_an_error_beside_records_fails_the_fetch(pages, answers):
    result = pages("records: d", *answers)
    assert (result.status, "seems to be incomplete" in result.message) == ("failed", True)


def test_the_records_may_be_errors(pages):
    assert pages("records: errors", {"errors": [{"id": 1, "message": "disk full"}]}).counts.loaded == 1


@pytest.mark.parametrize(
    ("last", "status"), [({"d": None}, "failed"), (Reply(status=204), "failed"), ({"d": None, "has_more": 0}, "loaded")]
)
def test_nothing_after_a_page_that_has_more_fails_unless_it_denies_that(pages, last, status):
    assert pages("records: d", Reply({"d": FIRST, "has_more": True}, headers=LINK), last).status == status


@pytest.mark.parametrize("second", [{"error": "x"}, {"errors": ["x"]}, "<html>Sorry</html>", "Sorry"], ids=str)
def test_a_later_page_that_cannot_be_read_blames_the_service(pages, second):
    message = pages("records: d", Reply({"d": FIRST}, headers=LINK), second).message
    assert "page 2" in message
    assert "seems to have sent an error" in message
    assert not any(advice in message for advice in ("Set ", "set ", "saved"))


def xml_page(beside, attributes=""):
    records = "".join(f"<r><id>{at}</id></r>" for at in range(300))
    return Reply(f"<d {attributes}>{records}{beside}</d>", headers={"Content-Type": "application/xml"})


@pytest.mark.parametrize(
    ("page", "sign"),
    [
        (xml_page("<IsTruncated>true</IsTruncated>"), "IsTruncated"),
        (xml_page("<paging><NextToken>a</NextToken></paging>"), "paging.NextToken"),
        (xml_page('<link rel="next" href="/2"/><link rel="self" href="/1"/>'), "next"),
        (xml_page("", 'numberMatched="301"'), "numberMatched"),
    ],
)
def test_an_xml_answer_that_has_more_is_held(pages, page, sign):
    assert f'one page of several, since it has "{sign}"' in pages("records: d.r", page).message
    assert pages("records: d.r, paging: none", page).counts.loaded == 300


def test_a_whole_xml_answer_is_loaded(pages):
    page = xml_page("<IsTruncated>false</IsTruncated><NextToken/><Total>4500</Total>", 'totalCount="300"')
    assert pages("records: d.r", page).counts.loaded == 300
