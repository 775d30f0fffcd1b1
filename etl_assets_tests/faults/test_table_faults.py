"""Kills and races on every kind of table, each with a table in every mode."""

import json
import random
import signal
import time

import pytest

from etl_assets_tests.destinations.warehouse import KINDS, warehouse_in
from etl_assets_tests.faults.site import start
from etl_assets_tests.faults.test_faults import seen  # noqa: F401
from etl_assets_tests.histories.model import BATCHES, MODES, shown
from etl_assets_tests.project import Project

pytestmark = pytest.mark.faults
KILLS = 40
TABLES = {name.replace(" ", "_"): MODES[name] for name in ("batch", "upsert", "replace", "snapshot", "full history")}


class Site:
    def __init__(self, folder, warehouse):
        self.folder, self.warehouse, self.random = folder, warehouse, random.Random(warehouse.kind)
        load = ", ".join(json.dumps(warehouse.declared(keys | {"table": f"t_{name}"})) for name, keys in TABLES.items())
        self.project = Project(folder).declare("id: integer, at: integer, v: text", load=load)
        self.history = {batch: [] for batch in BATCHES}

    def deliver(self, batch):
        day = self.random.randrange(5)
        rows = [(key, day, self.random.choice("aaaaabd")) for key in sorted(self.random.sample(range(300), 280))]
        self.project.deliver("id,at,v\n" + "".join("{},{},{}\n".format(*row) for row in rows), batch)
        self.history[batch].append(rows)

    def expected(self):
        current = {batch: versions[-1] for batch, versions in self.history.items() if versions}
        return {name: shown(keys, current) for name, keys in TABLES.items()}

    def shown(self):
        columns = {
            name: 'id, "at", v, _batch, _line' + ", _valid_from, _valid_to" * ("history" in name) for name in TABLES
        }
        return {name: self.warehouse.rows(columns[name], f"t_{name}") for name in TABLES}

    def recover(self):
        results = self.project.run()
        assert all(result.ok for result in results), results

    def assert_right(self):
        assert self.shown() == self.expected()
        assert not [path for name in TABLES for path in self.warehouse.strays(f"t_{name}")]


@pytest.fixture(params=KINDS)
def site(request, tmp_path):
    site = Site(tmp_path, warehouse_in(tmp_path, request.param, request))
    for batch in BATCHES:
        site.deliver(batch)
    return site


def until_publishing(process):
    started = time.monotonic()
    process.stdout.readline()
    return time.monotonic() - started


def test_kills(site, seen):  # noqa: F811
    site.recover()
    site.deliver(BATCHES[0])
    staging = until_publishing(process := start(site.folder))
    publishing = until_publishing(process)
    process.communicate()
    while seen.total() < KILLS:
        old, batch = site.expected(), site.random.choice(BATCHES)
        undone = site.history[batch].pop() if len(site.history[batch]) > 1 and site.random.random() < 0.3 else None
        if not undone:
            site.deliver(batch)
        process = start(site.folder, *["--undo", batch] * bool(undone))
        if aims_at_publishing := site.random.random() < 0.5:
            until_publishing(process)
        time.sleep(site.random.uniform(0, publishing if aims_at_publishing else staging))
        process.kill()
        process.communicate()
        now, new = site.shown(), site.expected()
        assert all(now[name] in (old[name], new[name]) for name in TABLES)
        if process.returncode == -signal.SIGKILL:
            seen["all new" if now == new else "all old" if now == old else "some new"] += 1
        site.recover()
        if undone and now == old == site.shown():  # It died before the undo was written down.
            site.history[batch].append(undone)
        site.assert_right()


@pytest.mark.parametrize("kind", ["postgres", "duckdb"])
def test_kills_during_a_head_start(project, kind, request):
    table, rows, chance = warehouse_in(project.folder, kind, request), 300_000, random.Random(kind)
    project.declare(load=json.dumps(table.declared()))

    def run(number):
        project.deliver("id,v\n" + "".join(f"{at},{number:0200}\n" for at in range(rows)), f"{number}.csv")
        return start(project.folder)

    staging = until_publishing(process := run(0))
    process.communicate()
    for number in range(1, 11):
        process = run(number)
        time.sleep(chance.uniform(0, staging))
        process.kill()
        process.communicate()
        assert table.sql("select count(*) from t")[0][0] in (number * rows, (number + 1) * rows)
        assert all(result.ok for result in project.run())
        assert table.sql("select count(*) from t group by _batch") == [(rows,)] * (number + 1)


@pytest.mark.parametrize("machines", ["one", "several"])
def test_runs_at_once_lose_no_commit(site, machines, tmp_path, monkeypatch):
    processes = []
    for batch in BATCHES:
        if machines == "several":  # They then share no lock but the table's own.
            monkeypatch.setenv("TMPDIR", str(tmp_path / batch))
            (tmp_path / batch).mkdir()
        processes.append(start(site.folder, "--run", batch, "--wait"))
    for process in processes:
        print(file=process.stdin, flush=True)
    said = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * len(BATCHES), said
    site.assert_right()
