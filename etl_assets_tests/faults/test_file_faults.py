"""A kill before each step of a change to files: none is ever torn, and the next run ends right with nothing stray."""

import itertools
import os
import shutil
import signal
import subprocess
import sys

import pytest

import etl_assets
from etl_assets_tests.files.outboxes import *  # noqa: F403  Its fixtures.
from etl_assets_tests.project import REPOSITORY

pytestmark = pytest.mark.faults


class Site:
    """One batch, with a file at a fixed path and one whose path has a value that each delivery changes."""

    def __init__(self, project, outbox, rows):
        load = f"{outbox.entry('fixed/{stem}.csv')}, {outbox.entry('v={v}/{stem}.csv')}"
        self.project = project.declare(
            "v: integer, text: text", load=load, more="guards: {shrinking_correction: false}"
        )
        self.outbox, self.rows, self.version = outbox, rows, 0
        self.deliver()
        self.recover()

    def text(self, version):
        return ("v,text\n" + f"{version},{'x' * 1000}\n" * self.rows).encode()

    def deliver(self):
        self.version += 1
        self.project.deliver(self.text(self.version))

    def files(self, version):
        return dict.fromkeys(("fixed/a.csv", f"v={version}/a.csv"), self.text(version))

    def shown(self):
        return {name: self.outbox.read(name) for name in self.outbox.names()}

    def killed(self, step, *undo):
        command = [sys.executable, "-m", "etl_assets_tests.faults.file_victim", str(step), *undo]
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
        code = subprocess.run(command, cwd=self.project.folder, env=environment, timeout=120).returncode
        assert code in (0, -signal.SIGKILL)
        old, new, shown = self.files(self.version - 1), self.files(self.version), self.shown()
        assert len(shown) >= 2
        assert [name for name, text in shown.items() if text not in (old.get(name), new.get(name))] == []
        return bool(code)

    def recover(self, version=None):
        assert all(result.ok for result in self.project.run())
        right = self.shown() == self.files(version or self.version)
        assert right, self.outbox.names()
        assert self.outbox.strays() == []


@pytest.mark.parametrize("sequel", ["run", "correct again", "lose the state folder"])
@pytest.mark.parametrize(("outbox", "rows"), [("folder", 10), ("s3", 10), ("s3", 5300)], indirect=["outbox"])
def test_a_kill_before_each_step_of_a_correction(project, outbox, rows, sequel, capsys):
    site = Site(project, outbox, rows)
    for step in itertools.count(1):
        site.deliver()
        if not site.killed(step):
            break
        if sequel == "correct again":
            site.deliver()
        elif sequel == "lose the state folder":
            shutil.rmtree(project.folder / ".etl")
        site.recover()
    assert step > 5
    with capsys.disabled():
        print(f"\n{step - 1} kills")


def test_a_kill_before_each_step_of_an_undo(project, outbox, capsys):
    site = Site(project, outbox, 10)
    for step in itertools.count(1):
        site.deliver()
        site.recover()
        if not site.killed(step, "a.csv"):
            break
        if step == 1:  # It died before the undo was written down.
            etl_assets.undo(project.file, "a.csv")
        site.recover(site.version - 1)
        site.deliver()
        site.recover()
    assert step > 4
    with capsys.disabled():
        print(f"\n{step - 1} kills")
