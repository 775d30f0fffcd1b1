import asyncio
import collections
import logging
import signal
import subprocess
import sys
import threading
import time

import polars as pl
import pytest

from etl_assets import PipelineError
from etl_assets.steps.base import Context
from etl_assets.steps.catalogue import parse_step
from etl_assets.steps.loop import apply_steps
from etl_assets_tests.formats.test_archives import zipped
from etl_assets_tests.project import rejects
from etl_assets_tests.remote.web import Reply, refusing_port


def tier(request):
    return {"tier": f"t{request.last}", "unwanted": 1}


def ids(*values):
    return "id\n" + "".join(f"{value}\n" for value in values)


@pytest.fixture
def declare(project):
    def declared(url, options="", *, fields="[tier]", columns="id: text", **sections):
        step = f"{{http: {{url: '{url}/people/{{id}}', fields: {fields}, {options}}}}}"
        return project.declare(columns, enrich=step, **sections)

    return declared


def test_each_distinct_url_is_asked_once_and_filtered_rows_cost_nothing(serve, declare):
    web = serve(tier)
    project = declare(web.url, "token: abc", transform="{filter: \"id <> '9'\"}")
    assert project.load(ids(2, 1, 9, 2)).status == "loaded"
    assert project.rows() == [["2", "t2", "true", ""], ["1", "t1", "true", ""], ["2", "t2", "true", ""]]
    assert web.requests[0].headers["Authorization"] == "Bearer abc"
    assert web.asked() == ["1", "2"]


def test_a_url_is_asked_once_across_chunks_even_inside_a_running_loop(serve):
    web = serve(lambda r: Reply(status=404) if r.last == "3" else tier(r))
    step = parse_step({"http": {"url": f"{web.url}/{{id}}", "fields": "tier"}})
    chunks = [pl.DataFrame({"id": chunk}, {"id": pl.Int64}) for chunk in ([1, 3], [], [3, 2, 1])]

    async def inside():
        return pl.concat(apply_steps([step], chunks, Context()))

    assert asyncio.run(inside())["tier"].to_list() == ["t1", None, None, "t2", "t1"]
    assert web.asked() == ["1", "2", "3"]


@pytest.mark.parametrize(("options", "bound"), [("", 4), ("concurrency: 1", 1), ("concurrency: 12", 12)])
def test_the_server_sees_exactly_the_allowed_concurrency(serve, declare, options, bound):
    together = threading.Barrier(bound, timeout=2)
    web = serve(lambda r: (together.wait(), time.sleep(0.01), tier(r))[-1])
    assert declare(web.url, options).load(ids(*range(bound * 3))).status == "loaded"
    assert web.most_active == bound


def test_failures_stay_visible_and_a_rerun_asks_only_for_them(serve, declare):
    tries = collections.Counter()

    def answer(request):
        tries[request.last] += 1
        return {
            "flaky": lambda: Reply(status=503) if tries["flaky"] == 1 else tier(request),
            "down": lambda: Reply("private", status=500),
            "gone": lambda: Reply(status=404),
            "slow": web.hang,
            "drip": lambda: Reply(tier(request), drip=0.1),
            "bare": lambda: {"other": 1},
            "html": lambda: "<html>",
        }.get(request.last, lambda: tier(request))()

    web = serve(answer)
    project = declare(web.url, "timeout: 0.4, concurrency: 8")
    result = project.load(ids("ok", "flaky", "down", "gone", "slow", "drip", "bare", "html"))
    assert (result.status, result.counts.loaded) == ("incomplete", 8)
    assert project.rows() == [
        ["ok", "tok", "true", ""],
        ["flaky", "tflaky", "true", ""],
        ["down", "", "false", "HTTP 500 Internal Server Error"],
        ["gone", "", "false", "HTTP 404 Not Found"],
        ["slow", "", "false", "timed out after 0.4 s"],
        ["drip", "", "false", "timed out after 0.4 s"],
        ["bare", "", "false", 'the answer lacks "tier"'],
        ["html", "", "false", "the answer is not a JSON object"],
    ]
    assert tries == {"ok": 1, "flaky": 2, "down": 2, "gone": 1, "slow": 2, "drip": 2, "bare": 1, "html": 1}
    web.asked()
    web.answer = tier
    assert [project.run()[0].status for _ in range(2)] == ["loaded", "unchanged"]
    assert web.asked() == ["bare", "down", "drip", "gone", "html", "slow"]
    assert all(row[1:] == [f"t{row[0]}", "true", ""] for row in project.rows())


def test_on_failure_reject_sets_the_row_aside(serve, declare):
    project = declare(serve(lambda r: Reply(status=404) if r.last == "2" else tier(r)).url, "on_failure: reject")
    result = project.load(ids(1, 2, 3))
    assert (result.status, [row[0] for row in project.rows()]) == ("loaded", ["1", "3"])
    assert rejects(result, "line", "stage", "column", "value", "message") == [
        ("3", "enrich", "id", "2", "http: HTTP 404 Not Found")
    ]


def test_fields_are_typed_and_checked_like_columns(serve, declare):
    bodies = {"1": '{"a": {"sum": 12345678901234567.89}, "tier": null}', "2": '{"a": {"sum": "private"}}'}
    fields = "{total: {header: a.sum, type: decimal}, tier: {default: basic}}"
    project = declare(serve(lambda r: bodies[r.last]).url, "prefix: crm_", fields=fields, validate="decimal_mark: ','")
    project.load(ids(1, 2))
    good, bad = project.rows()
    assert good == ["1", "12345678901234567.89", "basic", "true", ""]
    assert (bad[:4], '"total" in the answer: ' in bad[4], "private" in bad[4]) == (["2", "", "", "false"], True, False)
    assert (project.folder / "out/a.csv").read_text().startswith("id,total,tier,crm_enriched,crm_error")


def test_values_stay_inside_their_place_in_the_url(serve):
    web = serve(tier)
    step = parse_step({"http": {"url": f"{web.url}/p/{{id}}/x?q={{id}}", "fields": "tier", "concurrency": 1}})
    values = ["a/b?c#d&e=é %2e", "{id}", None, " ", ".", "..", "../up", "a\\..\\b"]
    (result,) = apply_steps([step], [pl.DataFrame({"id": values})], context := Context())
    escaped = "a%2Fb%3Fc%23d%26e%3D%C3%A9%20%252e"
    assert [r.target for r in web.requests] == [f"/p/{escaped}/x?q={escaped}", "/p/%7Bid%7D/x?q=%7Bid%7D"]
    assert (result["enriched"].to_list(), context.tally.incomplete) == ([True] * 2 + [False] * 6, 6)


def test_allow_missing_excuses_a_blank_key_and_a_404(serve, declare):
    project = declare(serve(lambda r: Reply(status=404)).url, "allow_missing: true", columns="id: text, v: text")
    assert project.load("id,v\n1,a\n,b\n").status == "loaded"
    assert [row[3:] for row in project.rows()] == [["false", "HTTP 404 Not Found"], ["false", '"id" is blank']]


@pytest.mark.parametrize(("status", "most"), [(None, 24), (500, 88), (401, 44)])
def test_a_dead_service_is_soon_left_alone(serve, declare, status, most):
    web = serve(lambda r: Reply(status=status) if status else web.hang())
    project = declare(web.url, f"timeout: {3 if status else 0.1}, retry_delay: 0")
    result = project.load(ids(*range(1000)))
    assert (result.status, result.counts.loaded) == ("incomplete", 1000)
    assert len(web.requests) <= most
    assert project.rows()[-1][3].startswith("not asked, since the service kept failing")


def test_a_refused_connection_is_named(declare):
    with refusing_port() as port:
        project = declare(f"http://127.0.0.1:{port}")
        project.load(ids(1))
    assert project.rows() == [["1", "", "false", "no connection could be made"]]


def test_urls_that_always_fail_do_not_starve_the_others(serve, declare):
    web = serve(lambda r: Reply(status=500) if int(r.last) < 3 else tier(r))
    project = declare(web.url, "give_up_after: 3, concurrency: 1, attempts: 1")
    project.load(ids(*range(6)))
    assert web.asked() == ["0", "1", "2"]
    project.run()
    assert [row[1] for row in project.rows()] == ["", "", "", "t3", "t4", "t5"]


def test_the_rate_holds_across_connections(serve, declare):
    project, began = declare(serve(tier).url, "rate: 20"), time.monotonic()
    assert project.load(ids(*range(9))).status == "loaded"
    assert time.monotonic() - began >= 0.4


def test_retry_after_pauses_every_request(serve, declare):
    replies = iter([Reply(status=429, headers={"Retry-After": "0.3"})])
    web = serve(lambda r: next(replies, None) or tier(r))
    declare(web.url, "attempts: 1, concurrency: 1").load(ids(1, 2))
    assert web.requests[1].time - web.requests[0].time >= 0.3


def test_no_request_is_made_in_a_dry_run_or_behind_a_closed_gate(serve, declare):
    web = serve(tier)
    project = declare(web.url, "on_failure: reject", columns="id: integer", gate="max_errors: 0")
    assert project.load(ids(1, 2), dry_run=True).counts.loaded == 2
    assert project.load(ids(1, "x")).status == "held"
    assert web.requests == []


@pytest.mark.parametrize("header", ["Cookie", "X-Api-Key"])
def test_a_new_credential_does_not_ask_again_for_what_was_answered(serve, project, header):
    web = serve(lambda r: Reply(status=403) if r.last == "2" and r.headers[header] == "old" else tier(r))
    step = f"{{http: {{url: '{web.url}/{{id}}', fields: tier, headers: {{{header}: OWN}}}}}}"
    assert project.declare("id: text", enrich=step.replace("OWN", "old")).load(ids(1, 2)).status == "incomplete"
    (result,) = project.declare("id: text", enrich=step.replace("OWN", "new")).run()
    assert result.status == "loaded"
    assert web.asked() == ["1", "2", "2"]


def test_neither_keys_nor_secrets_reach_the_log_or_the_memo(serve, project, caplog):
    caplog.set_level(logging.DEBUG)
    web = serve(lambda r: Reply(status=500) if r.last == "private" else tier(r))
    step = f"{{http: {{url: '{web.url}/{{id}}?code=hidden-one', fields: tier, token: hidden-two}}}}"
    assert project.declare("id: text", enrich=step).load(ids(1, "private")).status == "incomplete"
    stored = b"".join(path.read_bytes() for path in project.folder.glob(".etl/**/*") if path.is_file())
    assert "private" not in caplog.text
    assert "hidden-" not in f"{caplog.text} {stored}"


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("url: 'http://{id}/a', fields: x", "path or the query only"),
        ("url: 'http://127.0.0.1{id}', fields: x", "path or the query only"),
        ("url: 'http://127.0.0.1/{id', fields: x", "path or the query only"),
        ("url: '{id}', fields: x", "path or the query only"),
        ("url: 'http://127.0.0.1/{idd}', fields: x", 'Did you mean "id"'),
        ("url: 'http://127.0.0.1/{id}', fields: v", '"v" exists already'),
        ("url: 'http://127.0.0.1/{id}', fields: error", 'adds "error" itself'),
        ("url: 'http://127.0.0.1/{id}', fields: [{x: text}]", "list of names"),
    ],
)
def test_a_wrong_step_is_refused_when_the_pipeline_loads(project, step, message):
    with pytest.raises(PipelineError, match=message):
        project.declare(enrich=f"{{http: {{{step}}}}}").run()


def test_an_interrupted_run_ends_at_once_and_keeps_its_answers(serve, declare):
    waiting = threading.Event()
    web = serve(lambda r: tier(r) if r.last == "1" else (waiting.set(), web.hang()))
    project = declare(web.url, "timeout: 30, concurrency: 1")
    project.deliver(ids(1, 2))
    code = "import signal, etl_assets; signal.signal(2, signal.default_int_handler); etl_assets.run('p.yaml')"
    with subprocess.Popen([sys.executable, "-c", code], cwd=project.folder, stderr=subprocess.PIPE) as process:
        assert waiting.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=25)[1].endswith(b"KeyboardInterrupt\n")
    web.asked()
    web.answer = tier
    assert (project.run()[0].status, web.asked()) == ("loaded", ["2"])


PARTS = zipped({"a.csv": ids(1, 2), "b.csv": ids(3, 1)})
IN_PARTS = {"extract": "members: '*.csv'", "load": "{destination: 'sqlite:///w.db', table: t}"}
BY_PLACE = "select _part, _line, tier from t order by 1, 2"


def test_parts_share_answers_and_a_reject_names_its_part(serve, declare):
    web = serve(lambda r: Reply(status=400) if r.last == "3" else tier(r))
    project = declare(web.url, "on_failure: reject", **IN_PARTS)
    assert rejects(project.load(PARTS, "a.zip"), "_part", "line", "record") == [("b.csv", "2", "3")]
    assert project.query(BY_PLACE) == [("a.csv", 2, "t1"), ("a.csv", 3, "t2"), ("b.csv", 3, "t1")]
    assert web.asked() == ["1", "2", "3"]


def test_the_next_run_asks_again_for_the_failed_row_of_a_part(serve, declare):
    web = serve(lambda r: Reply(status=400) if r.last == "3" else tier(r))
    project = declare(web.url, **IN_PARTS)
    assert (project.load(PARTS, "a.zip").status, web.asked()) == ("incomplete", ["1", "2", "3"])
    web.answer = tier
    assert ([result.status for result in project.run()], web.asked()) == (["loaded"], ["3"])
    assert project.query(BY_PLACE) == [("a.csv", 2, "t1"), ("a.csv", 3, "t2"), ("b.csv", 2, "t3"), ("b.csv", 3, "t1")]


def test_the_part_can_stand_in_the_url(serve, project):
    step = f"{{http: {{url: '{serve(tier).url}/{{_part}}', fields: [tier]}}}}"
    project.declare("id: text", enrich=step, **IN_PARTS).load(PARTS, "a.zip")
    assert [row[2] for row in project.query(BY_PLACE)] == ["ta.csv", "ta.csv", "tb.csv", "tb.csv"]
