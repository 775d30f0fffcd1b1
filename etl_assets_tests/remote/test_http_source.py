import datetime as dt
import email.utils
import gzip
import io
import itertools
import logging
import shlex
import ssl
import subprocess
import zipfile

import polars as pl
import pytest
import xlsxwriter

from etl_assets import PipelineError
from etl_assets_tests.project import rejects
from etl_assets_tests.remote.web import Reply, refusing_port

PAGES = [[{"id": 1, "v": "a"}, {"id": 2, "v": "b"}], [{"id": 3, "v": "c"}], [{"id": 4, "v": "d"}, {"id": 5, "v": "e"}]]
RECORDS = list(itertools.chain(*PAGES))
ROWS = [[str(record["id"]), record["v"]] for record in RECORDS]
CSV = {"Content-Type": "text/csv"}


def number(request, name="p"):
    return int(request.query.get(name, 0))


def onward(request, form="{}"):
    return form.format(number(request) + 1) if number(request) < 2 else None


def by_link(request):
    link = onward(request, '</first>; rel="first", <?p={}>; rel="next"')
    return Reply(PAGES[number(request)], headers={"Link": link} if link else {})


def by_last_id(request):
    rest = RECORDS[number(request, "after") :]
    return {"data": rest[:2], "has_more": len(rest) > 2}


@pytest.mark.parametrize(
    ("extract", "answer"),
    [
        ("", by_link),
        ("paging: link", by_link),
        (
            "records: value, paging: {by: next, path: '@odata.nextLink'}",
            lambda r: {"value": PAGES[number(r)], "@odata.nextLink": onward(r, "/items?p={}")},
        ),
        (
            "records: a.b, paging: {by: cursor, path: meta.next, parameter: p}",
            lambda r: {"meta": {"next": onward(r)}, "a": {"b": PAGES[number(r)]}},
        ),
        (
            "records: data, paging: {by: cursor, path: next, parameter: p}",
            lambda r: {"data": [[], RECORDS, None][number(r)], "next": onward(r) or ""},
        ),
        ("records: data, paging: {by: cursor, path: data.-1.id, parameter: after, more: has_more}", by_last_id),
        ("paging: {by: page, start: 0}", lambda r: [*PAGES, []][number(r, "page")]),
        ("paging: {by: page, start: 1, parameter: p}", lambda r: [None, *PAGES, Reply(status=204)][number(r)]),
        (
            "records: results, paging: {by: page, start: 0, parameter: p, more: next}",
            lambda r: {"results": PAGES[number(r)], "next": onward(r)},
        ),
        ("paging: offset", lambda r: RECORDS[number(r, "offset") :][: 1 + number(r, "offset") % 2]),
    ],
)
def test_every_kind_of_paging_goes_past_a_short_page(project, serve, fetch, extract, answer):
    result = fetch(f"{serve(answer).url}/items", extract)
    assert (result.status, result.message, project.rows()) == ("loaded", "", ROWS)


def test_the_sources_own_query_goes_with_every_page(serve, fetch):
    web = serve(
        lambda r: {"data": PAGES[0 if "cursor" in r.query else 1], "next": "cursor" not in r.query and "a+b&c="}
    )
    fetch(f"{web.url}/items?since=2026", "records: data, paging: {by: cursor, path: next}")
    assert [request.query for request in web.requests] == [{"since": "2026"}, {"since": "2026", "cursor": "a+b&c="}]


def test_an_equal_fetch_makes_no_batch_whatever_its_envelope(project, serve, fetch):
    records, calls = list(RECORDS), itertools.count()
    url = serve(lambda r: {"request": next(calls), "data": records}).url
    first, second = fetch(url, "records: data"), fetch(url, "records: data")
    assert (first.status, second.status, second.batch) == ("loaded", "unchanged", first.batch)
    records.pop()
    third = fetch(url, "records: data")
    assert (third.status, third.counts.loaded, third.batch > first.batch) == ("loaded", 4, True)


def test_records_keep_every_digit_and_what_is_no_object_is_a_reject(project, serve, fetch):
    body = '\ufeff {\r\n "data": [\r\n {"id": 9007199254740993,\r\n "v": 12345678901234567.89}, 7, null]}\n'
    result = fetch(serve(lambda r: body).url, "records: data", "id: integer, v: decimal")
    assert project.rows() == [["9007199254740993", "12345678901234567.89"]]
    assert rejects(result, "line", "record") == [("2", "7"), ("3", "null")]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_csv_pages_share_one_header(project, serve, fetch, encoding):
    lines = ['1;"é\r\n\r\nx"', '2;3"', "3;c"]

    def answer(request):
        return Reply("\r\n".join(["id;v", *lines[number(request, "offset") :][:2]]).encode(encoding), headers=CSV)

    assert fetch(serve(answer).url, f"paging: offset, encoding: {encoding}").status == "loaded"
    assert project.rows() == [["1", "é\r\n\r\nx"], ["2", '3"'], ["3", "c"]]


def test_json_lines_are_paged_too(project, serve, fetch):
    pages = ['{"id": 1, "v": "a"}\n\n{"id": 2, "v": "b"}', '{"id": 3, "v": "c"}\n', ""]
    fetch(f"{serve(lambda r: pages[number(r, 'page')]).url}/a.ndjson", "paging: {by: page, start: 0}")
    assert project.rows() == ROWS[:3]


def written(write):
    write(out := io.BytesIO())
    return out.getvalue()


def workbook(out):
    with xlsxwriter.Workbook(out) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "v"])
        sheet.write_row(1, 0, [1, "é"])


def archive(out):
    with zipfile.ZipFile(out, "w") as packed:
        packed.writestr("inner.json", '{"data": [{"id": 1, "v": "é"}]}')


OTHER = {"Content-Type": "application/octet-stream"}


@pytest.mark.parametrize(
    ("path", "extract", "body", "headers"),
    [
        ("/a.CSV?v=1.json", "", "id,v\n1,é", {}),
        ("/a.json", "format: csv", "id,v\n1,é", {}),
        ("/a", "", "id,v\n1,é", {"Content-Type": "text/csv; charset=utf-8"}),
        ("/a", "", "id,v\n1,é", OTHER | {"Content-Disposition": 'attachment; filename="b.csv"'}),
        ("/a", "", {"id": 1, "v": "é"}, {"Content-Type": "application/vnd.api+json"}),
        ("/a", "encoding: cp1252", '[{"id": 1, "v": "é"}]'.encode("cp1252"), {}),
        ("/a.csv.gz", "encoding: cp1252", gzip.compress("id,v\n1,é".encode("cp1252")), OTHER),
        ("/a.csv.gz", "", gzip.compress("id,v\n1,é".encode()), {"Content-Encoding": "gzip"}),
        ("/a.zip", "records: data", written(archive), OTHER),
        ("/a.xlsx", "", written(workbook), OTHER),
        ("/a.parquet", "", written(pl.DataFrame({"id": [1], "v": ["é"]}).write_parquet), OTHER),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_format_comes_from_the_key_the_suffix_or_the_headers(project, serve, fetch, path, extract, body, headers):
    result = fetch(serve(lambda r: Reply(body, headers=headers)).url + path, extract)
    assert (result.message, project.rows()) == ("", [["1", "é"]])


@pytest.mark.parametrize("reply", [Reply({"data": []}), Reply({"data": None}), Reply(status=204)])
def test_no_records_is_for_the_gate_to_judge(serve, fetch, reply):
    result = fetch(serve(lambda r: reply).url, "records: data", gate="min_rows: 0")
    assert (result.status, result.counts.read) == ("loaded", 0)


def second_page(reply):
    return lambda r: reply if number(r) else by_link(r)


@pytest.mark.parametrize(
    ("extract", "answer", "status", "message"),
    [
        (
            "records: d, paging: {by: cursor, path: c}",
            lambda r: {"d": [{"id": r.time}], "c": 7},
            "failed",
            "leads back",
        ),
        ("paging: {by: page, start: 1}", lambda r: RECORDS, "failed", 'knows "page"'),
        ("", second_page(Reply(status=500)), "failed", "page 2 from 127.0.0.1"),
        ("", second_page(Reply(status=404)), "failed", "HTTP 404 Not Found"),
        ("", second_page(Reply("<html>")), "failed", "a web page"),
        ("", second_page(Reply('[{"id": 3')), "failed", "not valid JSON"),
        ("", second_page(Reply({"error": "busy"})), "failed", "no list of records"),
        ("", second_page(Reply()), "failed", "empty"),
        ("", lambda r: Reply("id,v\n1,a\n", headers=CSV | {"Content-Length": 99}), "failed", "connection broke"),
        ("", lambda r: Reply(status=302, headers={"Location": "/again"}), "failed", "redirects"),
        ("", lambda r: Reply(RECORDS, headers={"Link": "<ftp:/a>; rel=next"}), "failed", "not a valid http"),
        ("", lambda r: Reply(status=401), "failed", 'Check "token"'),
        (
            "paging: offset",
            lambda r: Reply(["id,v\n1,a", "v,id\nb,2"][number(r, "offset")], headers=CSV),
            "failed",
            "header",
        ),
        ("", lambda r: Reply("id,v\n1,a", headers=OTHER), "held", 'Set "format"'),
        ("", lambda r: {"items": RECORDS}, "held", '"records: items"'),
        ("records: data", lambda r: {"items": RECORDS}, "held", '"records: items"'),
        ("records: d", lambda r: {"d": RECORDS, "links": {"next": "/2"}}, "held", '"links.next". Set "paging"'),
        ("records: d", lambda r: {"d": RECORDS, "total": 6, "limit": 5}, "held", '"total". Set "paging"'),
        (
            "records: d, paging: {by: next, path: nxt}",
            lambda r: {"d": RECORDS, "next": "/2"},
            "held",
            'nothing at "nxt"',
        ),
        (
            "records: d, paging: {by: offset, more: mor}",
            lambda r: {"d": RECORDS, "more": 1},
            "held",
            'nothing at "mor"',
        ),
        ("limits: {pages: 2}", by_link, "held", '"pages"'),
        ("limits: {response_size: 10}", by_link, "held", '"response_size"'),
        (
            "limits: {response_size: 100KB}",
            lambda r: Reply(gzip.compress(b" " * 200_000 + b"[]"), headers={"Content-Encoding": "gzip"}),
            "held",
            '"response_size"',
        ),
    ],
)
def test_a_fetch_that_is_not_whole_loads_nothing_and_says_why(project, serve, fetch, extract, answer, status, message):
    result = fetch(serve(answer).url, extract)
    assert (result.status, project.rows()) == (status, [])
    assert message in result.message


@pytest.mark.parametrize(
    ("extract", "envelope"),
    [("paging: none", {"next": "/2"}), ("", {"next": None, "total": 900, "next_update": "May"})],
)
def test_one_page_loads_when_it_is_all_or_all_that_is_wanted(project, serve, fetch, extract, envelope):
    fetch(serve(lambda r: {"d": RECORDS, **envelope}).url, f"records: d, {extract}")
    assert project.rows() == ROWS


@pytest.mark.parametrize(("status", "requests"), [(500, 3), (503, 3), (429, 3), (408, 3), (400, 1), (403, 1), (404, 1)])
def test_only_408_429_and_5xx_are_tried_three_times(serve, fetch, status, requests):
    web = serve(lambda r: Reply(status=status))
    assert (fetch(web.url).status, len(web.requests)) == ("failed", requests)


def test_a_broken_or_silent_answer_is_fetched_again_from_its_start(project, serve, fetch):
    replies = iter([Reply(RECORDS * 9, headers={"Content-Length": 9999}), None, RECORDS])
    web = serve(lambda r: next(replies) or web.hang())
    assert (fetch(web.url, "timeout: 0.5").status, project.rows()) == ("loaded", ROWS)


def test_a_dead_host_fails_the_batch(fetch):
    with refusing_port() as port:
        result = fetch(f"http://127.0.0.1:{port}/a")
    assert result.message == f"Cannot fetch page 1 from 127.0.0.1:{port}: no connection could be made."


def test_retry_after_is_waited_for(serve, fetch):
    replies = iter([Reply(status=429, headers={"Retry-After": "0.3"}), RECORDS])
    web = serve(lambda r: next(replies))
    assert fetch(web.url).status == "loaded"
    assert web.requests[1].time - web.requests[0].time >= 0.3


@pytest.mark.parametrize("when", ["3600", email.utils.format_datetime(dt.datetime(2999, 1, 1, tzinfo=dt.UTC), True)])
def test_a_long_retry_after_ends_the_run_instead(serve, fetch, when):
    web = serve(lambda r: Reply(status=503, headers={"Retry-After": when}))
    assert "with a request to wait" in fetch(web.url).message
    assert len(web.requests) == 1


@pytest.mark.parametrize(
    ("login", "extract", "authorization"),
    [("", "token: '${TOKEN}'", "Bearer t0ps3cret"), ("ann:p%40ss@", "", "Basic YW5uOnBAc3M=")],
)
@pytest.mark.parametrize("way", ["Location", "Link"])
def test_credentials_reach_their_own_host_and_no_other(serve, fetch, monkeypatch, login, extract, authorization, way):
    monkeypatch.setenv("TOKEN", "t0ps3cret")
    other = serve(lambda r: PAGES[2])

    def answer(request):
        target = other.url if number(request) else f"{home.url}/?p=1"
        if way == "Link":
            return Reply(PAGES[number(request)], headers={way: f"<{target}>; rel=next"})
        return Reply(status=302, headers={way: target})

    home = serve(answer)
    assert fetch(home.url.replace("//", f"//{login}"), f"headers: {{X-Tenant: t7}}, {extract}").status == "loaded"
    sent = [(r.headers.get("Authorization"), r.headers.get("X-Tenant")) for r in home.requests + other.requests]
    assert sent == [(authorization, "t7"), (authorization, "t7"), (None, None)]


def test_no_secret_is_logged_shown_or_stored(project, serve, fetch, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    replies = iter([RECORDS])
    web = serve(lambda r: next(replies, None) or Reply(r.target, status=500))
    results = [fetch(f"{web.url}/a?code=hidden-one", "token: hidden-two") for _ in range(2)]
    stored = b"".join(path.read_bytes() for path in project.folder.glob(".etl/**/*") if path.is_file())
    assert [result.status for result in results] == ["loaded", "failed"]
    assert "hidden-" not in f"{results} {caplog.text} {capfd.readouterr()} {stored}"


def test_certificates_are_checked(tmp_path, serve, fetch, monkeypatch):
    pem = tmp_path / "server.pem"
    words = shlex.split("openssl req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1")
    subprocess.run([*words, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    web = serve(lambda r: RECORDS, tls=tls)
    assert "certificate is not trusted" in fetch(web.url).message
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    assert fetch(web.url).status == "loaded"


def test_a_url_serves_as_an_input(project, serve):
    project.declare(
        "id: integer",
        enrich="{lookup: {key: id, input: names, take: v}}",
        more=f"inputs: {{names: {{source: '{serve(by_link).url}', columns: {{id: integer, v: text}}}}}}",
    ).load("id\n5\n1\n")
    assert project.rows() == [["5", "e"], ["1", "a"]]


@pytest.mark.parametrize(
    ("extract", "message"),
    [
        ("paging: page", "0 or 1"),
        ("paging: cursor", 'needs "path"'),
        ("paging: {by: link, start: 1}", '"start" has no use'),
        ('token: "hidden\\nline"', "one line of ASCII"),
        ("token: a, headers: {authorization: b}", "only one of the two"),
    ],
)
def test_a_wrong_declaration_is_refused_before_any_request(serve, fetch, extract, message):
    web = serve(by_link)
    with pytest.raises(PipelineError, match=message) as raised:
        fetch(web.url, extract)
    assert ("hidden" in str(raised.value), web.requests) == (False, [])
