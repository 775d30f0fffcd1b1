import datetime as dt
import gzip
import json
import math

import dagster as dg
import pytest

from etl_assets import Feed, summaries
from etl_assets.store.home import Store
from etl_assets_tests.engine.simulated_feeds import FAULTS, SHAPES, shares
from etl_assets_tests.orchestration.running import checks, materialize
from etl_assets_tests.webhook import webhook

COLUMNS = "id: integer, amount: decimal, note: text"
FEW = "Unusual: 10 rows, where the last 5 had 200 to 204."


def text(rows=200, amount="12.50", note="x", first=1000):
    return "id,amount,note\n" + "".join(f"{first + at},{amount},{note}\n" for at in range(rows))


def with_history(project, gate="", columns=COLUMNS, **declared):
    project.declare(columns, gate=gate, **declared)
    for at, name in enumerate("abcde"):
        project.deliver(text(200 + at), f"{name}.csv")
    assert [result.warnings for result in project.run()] == [[]] * 5
    return Feed(project.file)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (text(10), "10 rows, where the last 5 had 200 to 204"),
        (text(100), "100 rows, where the last 5 had 200 to 204"),
        (text(2000, first=500), "2,000 rows, where the last 5 had 200 to 204"),
        (text(amount="1200"), "amount is typically 1,200, where the last 5 had 13"),
        (text(amount="0.12"), "amount is typically 0.12, where the last 5 had 13"),
        (text(amount="0.00"), "amount is zero in 100% of the rows, where the last 5 had 0%"),
        (text(amount="-12.50"), "amount is negative in 100% of the rows, where the last 5 had 0%"),
        (text(note=""), "note is blank in 100% of the rows, where the last 5 had 0%"),
        (text(note="y").replace("y", "", 120), "note is blank in 60% of the rows, where the last 5 had 0%"),
        (text()[:-1], "the last line has no line end, where the last 5 had one, so the file may be cut off"),
    ],
    ids=lambda value: value[:20],
)
def test_it_loads_with_the_figure_and_the_usual_range(project, content, said):
    with_history(project)
    result = project.load(content, "z.csv")
    assert (result.status, result.warnings) == ("loaded", [f"Unusual: {said}."])


def test_the_line_end_is_that_of_the_unpacked_text(project):
    with_history(project)
    assert project.load(gzip.compress(text(first=1001).replace("\n", "\r\n").encode()), "y.csv.gz").warnings == []
    assert "no line end" in project.load(gzip.compress(text()[:-1].encode()), "z.csv.gz").unusual


@pytest.mark.parametrize("note", ["{default: none}", "{keep_empty: true}", "{type: json, default: '1'}"])
def test_a_blank_is_one_also_where_something_stands_in_for_it(project, note):
    project.declare(f"id: integer, amount: decimal, note: {note}")
    for at in range(6):
        row = {"amount": 1, "note": "x" if at < 5 else "" if "keep" in note else None}
        result = project.load(json.dumps([row | {"id": 50 + id} for id in range(30 + at)]), f"{at}.json")
    assert "note is blank in 100%" in result.unusual


def test_a_zero_that_stands_in_for_a_blank_is_told_once(project):
    with_history(project, columns="id: integer, amount: {type: decimal, default: 0}, note: text")
    said = project.load(text(amount=""), "z.csv").unusual
    assert said == "Unusual: amount is blank in 100% of the rows, where the last 5 had 0%."


def test_one_batch_with_too_many_or_too_few_rows_excuses_no_other_and_two_do(project):
    with_history(project)
    sent = {"f": 600, "g": 601, "h": 70, "i": 71, "j": 72}
    warned = [bool(project.load(text(rows), f"{name}.csv").unusual) for name, rows in sent.items()]
    assert warned == [True, True, True, True, False]


@pytest.mark.parametrize("name", ["store{}_2026-03-0{}.csv", "store{}_day{}.csv", "{2}_2026030{1}_08{1}5.csv"])
def test_each_sender_is_compared_with_itself(project, name):
    project.declare(COLUMNS)
    for day in range(2, 7):
        project.deliver(text(400 + day), name.format(1, day, "big"))
        project.deliver(text(40 + day), name.format(2, day, "small"))
    project.run()
    assert project.load(text(40), name.format(2, 9, "small")).unusual == ""
    assert "41 rows, where the last 5 had 402 to 406" in project.load(text(41), name.format(1, 9, "big")).unusual


def test_ten_times_two_rows_stand_out_in_a_very_small_feed(project):
    project.declare(COLUMNS)
    for at, name in enumerate("abcde"):
        project.load(text(7, first=1000 + at), f"{name}.csv")
    assert [bool(project.load(text(rows), "z.csv").unusual) for rows in (15, 20)] == [False, True]


def test_a_day_of_the_month_or_an_hour_may_start_again(project):
    project.declare(COLUMNS)
    for name, stamp in zip("abcde", range(19, 24), strict=True):
        project.load(text(amount=stamp), f"{name}.csv")
    said = [project.load(text(amount=stamp), "z.csv").unusual for stamp in (0, 1, 2400)]
    assert said == ["", "", "Unusual: amount is typically 2,400, where the last 5 had 19 to 23."]


def test_a_feed_without_a_number_column(project):
    with_history(project, columns="id: text, amount: text, note: text")
    assert project.load(text(10), "z.csv").warnings == [FEW]


def test_four_batches_are_no_history(project):
    project.declare(COLUMNS)
    assert [project.load(text(rows), f"{rows}.csv").warnings for rows in (200, 201, 202, 203, 10)] == [[]] * 5


def test_it_shows_in_a_dry_run_the_report_json_and_status(project):
    feed = with_history(project)
    project.deliver(text(10), "z.csv")
    assert [FEW in result.message for result in project.run("z.csv", dry_run=True)] == [True]
    (line,) = project.json("run", "p.yaml", "z.csv")
    (again,) = project.run("z.csv")
    assert (line["warnings"], again.status, again.warnings) == ([FEW], "unchanged", [FEW])
    assert [
        FEW.removeprefix("Unusual: ") in again.report.with_suffix(suffix).read_text() for suffix in (".html", ".md")
    ] == [True, True]
    assert [line["unusual"] for line in project.json("status", "p.yaml")] == [""] * 5 + [FEW]
    (summary,) = summaries(project.folder)
    assert (summary.state, summary.batch, summary.message, summary.unusual) == ("unusual", "z.csv", FEW, ["z.csv"])
    feed.undo("z.csv")
    assert (feed.summary().state, feed.summary().unusual) == ("loaded", [])


def test_a_feed_is_unusual_only_by_its_latest_batches(project):
    feed = with_history(project)
    project.load(text(10), "y.csv")
    store = Store(project.folder / ".etl", "p")
    manifest = store.read("y.csv")
    manifest.current.arrived -= dt.timedelta(days=1)
    store.write(manifest)
    assert (feed.summary().state, feed.status()[-1].unusual) == ("loaded", FEW)


def test_one_alert_and_none_for_the_release(project):
    with webhook() as hook:
        with_history(project, more=f"alerts: {hook.url}")
        project.load(text(10), "y.csv")
        project.run()
        project.declare(COLUMNS, gate="unusual: hold", more=f"alerts: {hook.url}").load(text(note=""), "z.csv")
        Feed(project.file).release("z.csv", "no notes today")
    assert [alert["title"] for alert in hook.received] == ["p/y.csv is unusual", "p/z.csv is held"]
    assert [alert["message"].count("Unusual") for alert in hook.received] == [1, 1]
    assert FEW in hook.received[0]["message"]


def test_a_lasting_change_becomes_the_usual_through_releases(project):
    feed, states = with_history(project, "unusual: hold"), []
    for at in range(5):
        states.append(project.load(text(10 + at, amount="1250"), f"new{'x' * at}.csv").status)
        if states[-1] == "held":
            released = feed.release(f"new{'x' * at}.csv", "the sender has changed")
            assert (released.status, len(released.warnings), feed.summary().state) == ("loaded", 1, "loaded")
    assert states == ["held"] * 3 + ["loaded"] * 2


def test_held_and_undone_batches_teach_nothing(project):
    feed = with_history(project, "unusual: hold")
    for at in range(4):
        assert project.load(text(10, first=1001 + at), f"held{at}.csv").message == FEW
        assert project.load(text(10, first=1101 + at), f"undone{at}.csv").message == FEW
        feed.release(f"undone{at}.csv", "by mistake")
        feed.undo(f"undone{at}.csv")


def test_a_correction_is_compared_with_the_other_batches_and_replaces_what_it_taught(project):
    feed = with_history(project)
    project.load(text(2000, first=500), "f.csv")
    assert (
        project.load(text(2001, first=500), "f.csv").unusual == "Unusual: 2,001 rows, where the last 5 had 200 to 204."
    )
    assert feed.undo("f.csv").unusual.startswith("Unusual: 2,000 rows")
    assert project.load(text(10), "z.csv").unusual == "Unusual: 10 rows, where the last 6 had 200 to 2,000."


def test_a_batch_that_is_run_again_keeps_its_verdict_and_is_not_held(project):
    with_history(project)
    for at in range(5):
        project.load(text(10 + at), f"new{at}.csv")
    before = [result.warnings for result in project.run()]
    project.declare(COLUMNS, gate="unusual: hold")
    assert [(one.status, one.warnings) for one in project.run(force=True)] == [("loaded", one) for one in before]


@pytest.mark.parametrize("setting", ["warn", "ignore"])
def test_changing_the_setting_lifts_a_hold_and_makes_no_batch_stale(project, setting):
    with_history(project, "unusual: hold")
    project.load(text(10), "z.csv")
    (project.folder / "inbox/z.csv").unlink()
    project.file.write_text(
        project.file.read_text().replace("gate: {unusual: hold},", f"gate: {{unusual: {setting}}},")
    )
    assert [(one.batch, one.warnings) for one in project.run() if one.status == "loaded"] == [
        ("z.csv", [FEW] if setting == "warn" else [])
    ]
    project.file.write_text(project.file.read_text().replace(f"gate: {{unusual: {setting}}},", ""))
    assert {one.state for one in Feed(project.file).status()} == {"loaded"}


def test_a_damaged_manifest_of_another_batch_is_passed_over(project):
    with_history(project)
    project.load(text(205), "f.csv")
    next(project.folder.glob(".etl/pipelines/p/ledger/f_csv*")).write_text("{")
    assert project.load(text(10), "z.csv").warnings == [FEW]


def test_a_sensitive_column_is_checked_and_gives_away_no_figure(project):
    with_history(project, columns="id: integer, amount: {type: decimal, sensitive: true}, note: {sensitive: true}")
    project.deliver(text(amount="1250", note=""), "z.csv")
    said = (
        "Unusual: the typical size of amount is far from the usual one; "
        "note is blank in a share of the rows that is far from the usual one."
    )
    assert [project.run("z.csv", dry_run=dry)[0].warnings for dry in (True, False)] == [[said], [said]]
    for path in project.folder.glob(".etl/pipelines/p/ledger/*.json"):
        assert list(json.loads(path.read_text())["deliveries"][0]["stages"]["validate"]["figures"]) == ["id"]


def test_a_backfill_of_weekends_month_ends_and_growth_is_usual_and_reads_few_manifests(project, monkeypatch):
    project.declare(COLUMNS, gate="unusual: hold")
    days = [dt.date(2026, 1, 5) + dt.timedelta(at) for at in range(111)]
    for at, day in enumerate(days):
        factor = (0.1 if day.weekday() > 4 else 1) * (5 if (day + dt.timedelta(1)).day == 1 else 1)
        project.deliver(text(round(300 * factor * math.exp(at / 150)), first=1000 + at), f"{day}.csv")
    read, real = [], Store.read
    monkeypatch.setattr(Store, "read", lambda store, name: read.append(name) or real(store, name))
    assert {(result.status, result.unusual) for result in project.run()} == {("loaded", "")}
    assert len(read) < 20 * len(days)
    read.clear()
    assert "of this weekday" in project.load(text(60), "2026-04-27.csv").message  # As many as on a Sunday.
    assert len({name for name in read if name.endswith(".csv")}) == 101


def test_the_dagster_check_agrees_with_the_ledger(project):
    feed, instance = with_history(project, "unusual: hold"), dg.DagsterInstance.ephemeral()

    def shown(**options):
        found = checks(materialize(project, instance, "z.csv", **options))
        return found["warnings"], found["quality_gate"]

    project.deliver(text(10), "z.csv")
    assert shown(stages=["extract", "validate"]) == (False, False)
    feed.release("z.csv", "a quiet day")
    assert shown() == (False, False)
    project.load(text(205), "z.csv")
    assert shown() == (True, True)


@pytest.mark.parametrize("kind", SHAPES)
def test_a_simulated_year(kind):
    found = shares(SHAPES[kind], seeds=[50], tried=0.3)
    faults = FAULTS[1:] if kind == "very small" else FAULTS
    assert found["right"] < 0.01
    assert sum(found[fault] for fault in faults) / len(faults) >= 0.95
