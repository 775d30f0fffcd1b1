"""After a kill, an amendment is whole or absent, and handing the sheet in again makes it exactly once."""

import itertools
import os
import signal
import subprocess
import sys

import pytest

from etl_assets import Feed
from etl_assets_tests.project import REPOSITORY
from etl_assets_tests.sheets import Sheet

pytestmark = pytest.mark.faults
OLD, NEW = [1], [1, 2]


@pytest.mark.parametrize("sequel", ["run", "amend again"])
@pytest.mark.parametrize("death", ["die_before_rename", "die_after_commit"])
def test_a_kill_at_each_step(project, death, sequel):
    def shown():
        return [key for (key,) in project.query("select id from t order by 1")], [int(row[0]) for row in project.rows()]

    project.declare(load="{destination: 'sqlite:///w.db', table: t}, {destination: 'out/{stem}.csv'}")
    project.load("id,v\n1,a\nx,b\n")
    feed = Feed(project.file)
    sheet = Sheet(feed).type(3, id="2")
    sheet.book.save(project.folder / "fix.xlsx")
    for step in itertools.count(1):
        words = [sys.executable, "-m", "etl_assets_tests.faults.amend_victim", death, str(step)]
        done = subprocess.run(words, cwd=project.folder, env=os.environ | {"PYTHONPATH": str(REPOSITORY)}, timeout=60)
        if done.returncode == 0:
            break
        assert done.returncode == -signal.SIGKILL
        assert all(rows in (OLD, NEW) for rows in shown())
        recorded = "Amended by" in feed.status()[0].message
        (result,) = feed.run() if sequel == "run" else [sheet.hand_in()]
        assert result.ok
        if recorded or sequel != "run":
            assert (shown(), len(result.amendments)) == ((NEW, NEW), 1)
            assert feed.undo("a.csv").ok
        assert shown() == (OLD, OLD)
        assert not list(project.folder.rglob("*.partial"))
    print(f"{step - 1} kills")
    assert step > 2
    assert shown() == (NEW, NEW)
