"""What sources, inputs and the `http` step share: an answer is taken whole and in its charset, or not at all."""

import gzip
import json
import zlib

import pytest

from etl_assets_tests.remote.web import Reply, refusing_port

TEXT = '{"id": 1, "v": "é€"}'
BODY = TEXT.encode()
BARE = zlib.compress(BODY, wbits=-zlib.MAX_WBITS)


@pytest.fixture(params=["source", "input", "step"])
def ask(request, project, fetch):
    """Gets `v` from a URL. Returns it, or None, with the message."""

    def by_source(url):
        message = fetch(url).message
        return next((row[1] for row in project.rows()), None), message

    def by_input(url):
        more = f"inputs: {{n: {{source: '{url}', attempts: 1, columns: {{id: integer, v: text}}}}}}"
        project.declare("id: integer", enrich="{lookup: {key: id, input: n, take: v}}", more=more)
        message = project.load("id\n1\n").message
        return next((row[1] for row in project.rows()), None), message

    def by_step(url):
        project.declare("id: integer", enrich=f"{{http: {{url: '{url}', fields: v}}}}").load("id\n1\n")
        ((_, value, _, error),) = project.rows()
        return value or None, error

    return {"source": by_source, "input": by_input, "step": by_step}[request.param]


def packed(coding, body, **options):
    return Reply(body, headers={"Content-Encoding": coding}, **options)


def labelled(charset, encoding):
    return Reply(TEXT.encode(encoding), headers={"Content-Type": f"application/json; charset={charset}"})


WHOLE = {
    "members": packed("gzip", gzip.compress(BODY[:9]) + gzip.compress(b"") + gzip.compress(BODY[9:]) + b"\0\0"),
    "members by the byte": packed("gzip", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:]), drip=0.001),
    "x-gzip": packed("X-Gzip", gzip.compress(BODY)),
    "deflate": packed("deflate", zlib.compress(BODY)),
    "bare deflate": packed("deflate", BARE),
    "206 of all": Reply(BODY, 206, {"Content-Range": f"bytes 0-{len(BODY) - 1}/{len(BODY)}"}),
    "cp1252": labelled("Windows-1252", "cp1252"),
    "latin-1": labelled('"ISO-8859-1"', "cp1252"),
    "latin-9": labelled("iso-8859-15", "iso-8859-15"),
    "utf-16": labelled("utf-16", "utf-16"),
    "mislabelled": labelled("ISO-8859-1", "utf-8"),
    "mislabelled latin-9": labelled("ISO-8859-15", "utf-8"),
    "mislabelled cyrillic": labelled("windows-1251", "utf-8"),
    "mislabelled chinese": labelled("gbk", "utf-8"),
    "no charset": labelled("binary", "utf-8"),
}
PARTS = {
    "gzip": (packed("gzip", gzip.compress(BODY)[:-4]), "cut off"),
    "second member": (packed("gzip", gzip.compress(BODY) + gzip.compress(b" ")[:5]), "cut off"),
    "deflate": (packed("deflate", zlib.compress(BODY)[:-2]), "cut off"),
    "bare deflate": (packed("deflate", BARE[:-1]), "cut off"),
    "text after gzip": (packed("gzip", gzip.compress(BODY) + BODY), "damaged"),
    "short": (Reply(BODY, headers={"Content-Length": 99, "Connection": "close"}), "connection broke"),
    "206": (Reply(BODY, 206, {"Content-Range": f"bytes 0-{len(BODY) - 1}/99"}), "206"),
    "206 of unknown size": (Reply(BODY, 206, {"Content-Range": f"bytes 0-{len(BODY) - 1}/*"}), "206"),
    "206 without a range": (Reply(BODY, 206), "206"),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_answer_is_read(serve, ask, name):
    assert ask(serve(lambda r: WHOLE[name]).url)[0] == "é€"


@pytest.mark.parametrize("name", PARTS)
def test_part_of_an_answer_is_refused(serve, ask, name):
    reply, reason = PARTS[name]
    value, message = ask(serve(lambda r: reply).url)
    assert value is None
    assert reason in message


@pytest.mark.parametrize(
    ("extract", "charset"), [("", "shift_jis"), ("paging: offset", "shift_jis"), ("encoding: shift_jis", "cp1251")]
)
def test_csv_is_read_in_the_answers_charset_unless_an_encoding_is_declared(project, serve, fetch, extract, charset):
    def answer(request):
        text = "id,v\n" if request.query.get("offset") == "1" else "id,v\n1,東京\n"
        return Reply(text.encode("shift_jis"), headers={"Content-Type": f"text/csv; charset={charset}"})

    fetch(serve(answer).url, extract)
    assert project.rows() == [["1", "東京"]]


@pytest.mark.parametrize(("text", "charset"), [("茅", "gbk"), ("東京", "iso-2022-jp"), ("ab", "utf-16-le")])
def test_text_that_is_valid_utf8_by_chance_is_read_in_its_charset(project, serve, fetch, text, charset):
    body = f"id,v\n1,{text}\n".encode(charset)
    assert text not in body.decode()
    fetch(serve(lambda r: Reply(body, headers={"Content-Type": f"text/csv; charset={charset}"})).url)
    assert project.rows() == [["1", text]]


def test_a_cookie_goes_back_to_its_own_port_only(serve, ask):
    other = serve(lambda r: BODY)
    home = serve(
        lambda r: Reply(status=302, headers={"Set-Cookie": "s=1", "Location": other.url if r.last else "/again"})
    )
    assert ask(home.url)[0] == "é€"
    assert [r.headers.get("Cookie") for r in home.requests + other.requests] == [None, "s=1", None]


@pytest.mark.parametrize(
    ("no_proxy", "way"),
    [
        ("::1,[::1],fd00::/8,[::1]:80", "proxy"),
        ("[::1], 127.0.0.1", "direct"),
        ("fe80::/10,127.0.0.0/8", "direct"),
        ("127.0.0.1:{port}", "direct"),
        ("127.0.0.1:1,*.example.com", "proxy"),
        ("example.com,*", "direct"),
    ],
)
def test_no_proxy_takes_addresses_and_networks(project, serve, fetch, monkeypatch, no_proxy, way):
    proxy, direct = (serve(lambda r, v=v: json.dumps({"id": 1, "v": v})) for v in ("proxy", "direct"))
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", no_proxy.format(port=direct.server_port))
    fetch(direct.url)
    assert project.rows() == [["1", way]]


def test_a_proxy_that_is_no_url_is_named(fetch, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "odd://ann:hidden@127.0.0.1")
    with refusing_port() as port:
        message = fetch(f"http://127.0.0.1:{port}").message
    assert ("HTTP_PROXY" in message, "hidden" in message) == (True, False)


def test_an_xml_answer_is_read_by_its_records(project, serve, fetch):
    reply = Reply("<d><r><id>1</id><v>é</v></r></d>", headers={"Content-Type": "application/xml"})
    fetch(serve(lambda r: reply).url, "records: d.r")
    assert project.rows() == [["1", "é"]]
