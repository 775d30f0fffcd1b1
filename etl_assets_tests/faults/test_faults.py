"""After any fault a reader sees the old result or the new, and the next run ends with exactly the right rows."""

import itertools
import shutil
import signal
import time
from collections import Counter

import pytest

from etl_assets_tests.faults.site import BATCHES, Site
from etl_assets_tests.postgres import PostgresServer

pytestmark = pytest.mark.faults
KILLS = 200


@pytest.fixture
def site(tmp_path, postgres_url):
    return Site(tmp_path, postgres_url)


@pytest.fixture
def seen(request, capsys):
    """Counts what readers saw after each fault, and prints it."""
    counts = Counter()
    yield counts
    with capsys.disabled():
        print(f"\n{request.node.name}: {counts.total()} faults, {dict(sorted(counts.items()))}")


def correct(site, batch):
    """Deliver a new version, and return the results before and after it."""
    old = site.expected()
    site.deliver(batch)
    return old, site.expected()


def usual_seconds(site):
    correct(site, "c")
    process, started = site.start(), time.monotonic()
    process.communicate()
    return time.monotonic() - started


def killed(site, process, seconds):
    """Publishing takes a few milliseconds of the run and has most of the risk, so half of the kills aim at it."""
    if site.random.random() < 0.5:
        process.stdout.readline()
        seconds = 0.015
    time.sleep(site.random.uniform(0, seconds))
    process.kill()
    process.communicate()
    return process.returncode == -signal.SIGKILL


def recover_from_undo(site, batch, undone, old, progress):
    site.project.run()
    if progress == "all old" and site.shown() == old:  # It died before the undo was written down.
        site.history[batch].append(undone)
    site.assert_right()


def test_kills_during_a_correction(site, seen):
    seconds = usual_seconds(site)
    while seen.total() < KILLS:
        batch = site.random.choice(BATCHES)
        old, new = correct(site, batch)
        if killed(site, site.start(), seconds):
            seen[site.progress(old, new)] += 1
        # The sender does not wait for the recovery: the file may change again, or change back.
        if (sequel := site.random.random()) < 0.4:
            site.deliver(batch, site.history[batch][-2] if sequel < 0.2 else None)
        site.recover()


def test_kills_during_an_undo(site, seen):
    seconds = usual_seconds(site)
    while seen.total() < KILLS // 5:
        batch = site.random.choice(BATCHES[1:])
        if not site.history[batch] or site.random.random() < 0.3:
            site.deliver(batch)
            site.recover()
        old, undone = site.expected(), site.history[batch].pop()
        progress = "all new"
        if killed(site, site.start("--undo", f"{batch}.csv"), seconds):
            progress = site.progress(old, site.expected())
            seen[progress] += 1
        recover_from_undo(site, batch, undone, old, progress)


@pytest.mark.parametrize("undo", [False, True], ids=["correction", "undo"])
def test_a_kill_before_each_rename(site, seen, undo):
    for renames in itertools.count(1):
        old, new = correct(site, "c")
        if undo:
            site.recover()
            old, new, undone = new, old, site.history["c"].pop()
        process = site.start("--die-before-rename", renames, *["--undo", "c.csv"] * undo)
        process.communicate()
        if process.returncode == 0:
            break
        progress = site.progress(old, new)
        seen[progress] += 1
        recover_from_undo(site, "c", undone, old, progress) if undo else site.recover()


def test_a_kill_before_each_rename_of_a_file_that_then_changes_back(site, seen):
    """The next run then has no cause to write again what the killed one left half done."""
    for renames in itertools.count(1):
        old, new = correct(site, "c")
        process = site.start("--die-before-rename", renames)
        process.communicate()
        if process.returncode == 0:
            break
        seen[site.progress(old, new)] += 1
        site.deliver("c", site.history["c"][-2])
        site.recover()


@pytest.mark.parametrize("sequel", ["run", "change back", "undo"])
def test_a_crash_between_two_destinations(site, seen, sequel):
    for commits in range(1, 5):
        old, new = correct(site, "c")
        process = site.start("--die-after-commit", commits)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        seen[site.progress(old, new)] += 1
        if sequel == "change back":
            site.deliver("c", site.history["c"][-2])
        elif sequel == "undo":
            site.project.etl("undo", "p.yaml", "c.csv")
            site.history["c"].pop()
        site.recover()
    assert seen == {"some new": 3, "all new": 1}


@pytest.mark.usefixtures("postgres_server")
def test_a_stopped_database(tmp_path, seen):
    with PostgresServer(durable=True) as server:
        site = Site(tmp_path, server.url())
        seconds = usual_seconds(site)
        for _ in range(15):
            old, new = correct(site, "c")
            process = site.start()
            time.sleep(site.random.uniform(0, seconds))
            server.stop()
            said = process.communicate(timeout=30)[0]
            assert process.returncode == 0 or "failed: Cannot write to postgresql://" in said
            assert server.password not in said
            server.start()
            seen[site.progress(old, new)] += 1
            site.recover()


def test_a_full_disk(site, seen):
    """Writes fail past a file size, which strikes the state folder, the staged files and SQLite in turn."""
    for size in (1, 500, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000, 200_000, 400_000):
        old, new = correct(site, "c")
        process = site.start("--largest-file", size)
        said = process.communicate(timeout=60)[0]
        assert "Traceback" not in said
        assert "Unexpected" not in said
        if process.returncode:
            assert "failed: " in said
            seen[site.progress(old, new)] += 1
        site.recover()
    assert seen


def test_a_lost_state_folder(site, seen):
    seconds = usual_seconds(site)
    for _ in range(10):
        old, new = correct(site, site.random.choice(BATCHES))
        killed(site, site.start(), seconds)
        shutil.rmtree(site.folder / ".etl")
        seen[site.progress(old, new)] += 1
        site.recover()
