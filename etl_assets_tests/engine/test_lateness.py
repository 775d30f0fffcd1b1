from datetime import UTC, datetime, timedelta

import pytest

from etl_assets import Feed, PipelineError, load_pipeline
from etl_assets.engine.lateness import due_after
from etl_assets_tests.webhook import webhook

WEEKDAYS = "expect_by: {cron: 0 9 * * 1-5, timezone: Europe/Oslo}"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("declared", "arrived", "due"),
    [
        (WEEKDAYS, "2026-01-08 07:00", "2026-01-09 08:00"),  # Thursday's file, and Friday's is due
        (WEEKDAYS, "2026-01-09 07:59", "2026-01-12 08:00"),  # Friday's, and none is due over the weekend
        (WEEKDAYS, "2026-01-10 12:00", "2026-01-13 08:00"),  # One on Saturday counts for Monday
        (WEEKDAYS, "2026-03-27 07:00", "2026-03-30 07:00"),  # The clocks go forward in between
        ("expect_by: {cron: 30 2 * * *, timezone: Europe/Oslo}", "2026-10-25 01:10", "2026-10-27 01:30"),
        ("expect_by: 0 0 1 * *", "2026-01-31 23:00", "2026-03-01 00:00"),
        (f"{WEEKDAYS}\nexpect_every: 2d", "2026-01-09 07:00", "2026-01-11 07:00"),
    ],
)
def test_when_the_next_arrival_is_due(project, declared, arrived, due):
    assert due_after(load_pipeline(project.declare(more=declared).file), utc(arrived)) == utc(due)


@pytest.mark.parametrize("cron", ["weekdays", "0 25 * * *", "0 0 9 * * *", "0 9 30 2 *"])
def test_a_wrong_cron_line_is_refused(project, cron):
    with pytest.raises(PipelineError, match=r"expect_by: .* is not a cron line"):
        load_pipeline(project.declare(more=f"expect_by: {cron}").file)


def test_a_feed_that_never_delivered_is_late_from_the_first_look_until_a_file_comes(project, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=5)

    with webhook() as hook:
        feed = Feed(project.declare(more=f"{WEEKDAYS}\nalerts: {hook.url}").file)
        assert (feed.summary().state, (project.folder / ".etl").exists()) == ("empty", False)
        assert not feed.watch_lateness().late
        with monkeypatch.context() as patched:
            patched.setattr("etl_assets.engine.lateness.datetime", Later)
            assert (feed.summary().state, hook.received) == ("late", [])
            assert [feed.watch_lateness().late, feed.watch_lateness().late] == [True, True]
        assert [alert["title"] for alert in hook.received] == ["p is late"]
        project.load("id,v\n1,a\n")
        assert feed.watch_lateness().since == feed.summary().arrived
