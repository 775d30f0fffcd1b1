import collections
import json
import shutil
import threading
import time

import pytest

import etl_assets
from etl_assets_tests.project import REPOSITORY, command, read_csv
from etl_assets_tests.remote.web import Reply

BY_SPEND = ["c07", "c02", "c05", "c01", "c04"]


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.delenv("MIN_SPEND", raising=False)
    shutil.copy(REPOSITORY / "pipelines/customers.yaml", tmp_path)
    for folder in ("customers", "events"):
        shutil.copytree(REPOSITORY / "pipelines/inbox" / folder, tmp_path / "inbox" / folder)
    return tmp_path


@pytest.fixture
def run(example, serve, monkeypatch):
    web = serve(profile)
    monkeypatch.setenv("PROFILE_URL", web.url)

    def against(answer):
        web.answer = answer
        (result,) = etl_assets.run(example / "customers.yaml")
        return result, web

    return against


def profile(request):
    return {"region": f"r-{request.last}", "tier": "gold"}


def outputs(example):
    return json.loads((example / "out/customers/2026-01.json").read_bytes()), read_csv(
        example / "out/customers/2026-01.csv"
    )


def test_one_command_serves_profiles_and_runs_the_example(example):
    server = REPOSITORY / "pipelines/profile_server.py"
    done = command("python", server, "--port", "0", "--", "etl", "run", "customers.yaml", cwd=example)
    assert done.returncode == 0, done.stdout + done.stderr
    report, rows = outputs(example)
    assert (report["ok"], [row["id"] for row in rows if row["region"] and row["tier"]]) == (True, BY_SPEND)
    assert command("python", server, "--port", "0", "--", "python", "-c", "exit(3)", cwd=example).returncode == 3


def test_the_report_and_the_csv(example, run):
    four = threading.Event()

    def slow(request):
        """The first four wait for each other, and then answer in reverse."""
        if next(arrivals) == 4:
            four.set()
        four.wait(2)
        time.sleep(0.1 - int(request.last[1:]) / 100)
        return profile(request)

    arrivals = iter(range(1, 99))
    result, web = run(slow)
    report, rows = outputs(example)
    assert (result.status, web.most_active, web.asked()) == ("loaded", 4, sorted(BY_SPEND))
    assert list(rows[0]) == ["id", "name", "email", "department", "spend", "region", "tier"]
    assert [",".join(row.values()) for row in rows] == [
        "c07,Hélène Novak,helene@example.com,Sales,2300,r-c07,gold",
        "c02,Bruno Okafor,bruno@example.com,Sales,1250,r-c02,gold",
        "c05,Evans, Freya,freya.evans@example.com,Engineering,980,r-c05,gold",
        "c01,Ada Brandt,ada.brandt@example.com,Engineering,420,r-c01,gold",
        "c04,Dmitri Sato,dmitri@example.com,Support,100,r-c04,gold",
    ]
    assert [(row["id"], row["active"], row["enriched"]) for row in report["customers"]] == [
        (key, True, True) for key in BY_SPEND
    ]
    assert report["departments"] == [
        {"department": "Sales", "count": 2, "spend": 3550},
        {"department": "Engineering", "count": 2, "spend": 1400},
        {"department": "Support", "count": 1, "spend": 100},
    ]
    assert [event["kind"] for event in report["events"]] == ["login", "purchase", "refund"]
    assert (report["ok"], report["counts"]["read"], report["counts"]["filtered"]) == (True, 8, 3)
    assert report["inputs"] == {"events": {"files": 2, "read": 3, "rows": 3}}


def test_a_failing_profile_is_visible_until_a_rerun_gets_it(example, run):
    tries = collections.Counter()

    def unwell(request):
        tries[request.last] += 1
        failing = request.last == "c02" or (request.last == "c05" and tries["c05"] == 1)
        return Reply(status=503) if failing else profile(request)

    result, web = run(unwell)
    report, rows = outputs(example)
    assert (result.status, report["ok"]) == ("incomplete", False)
    assert [row["region"] for row in rows] == ["r-c07", "", "r-c05", "r-c01", "r-c04"]
    assert report["customers"][1]["error"] == "HTTP 503 Service Unavailable"
    assert web.asked() == ["c01", "c02", "c02", "c04", "c05", "c05", "c07"]
    assert (run(profile)[0].status, outputs(example)[0]["ok"], web.asked()) == ("loaded", True, ["c02"])


def test_neither_file_is_replaced_if_one_cannot_be(example, run):
    (example / "out/customers/2026-01.csv").mkdir(parents=True)
    (example / "out/customers/2026-01.json").write_text("old")
    assert run(profile)[0].status == "failed"
    assert (example / "out/customers/2026-01.json").read_text() == "old"
