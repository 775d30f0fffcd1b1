"""A pipeline with five destinations, and what each should show."""

import itertools
import os
import random
import subprocess
import sys

import polars as pl

from etl_assets_tests.destinations.warehouse import Warehouse
from etl_assets_tests.project import REPOSITORY, Project

BATCHES = ["a", "b", "c"]
ROWS = 2000


class Site:
    def __init__(self, folder, url):
        self.folder, self.postgres, self.sqlite = folder, Warehouse(folder, url), Warehouse(folder)
        self.project = Project(folder).declare(
            load=f"""{{destination: "out/{{stem}}.parquet"}}, {{destination: "out/{{stem}}.csv"}},
            {{destination: "{url}", table: every}},
            {{destination: "{url}", table: newest, mode: upsert, key: id, newest_by: _batch}},
            {{destination: "{self.sqlite.url}", table: latest, mode: snapshot, newest_by: _batch}}""",
            more="guards: {shrinking_correction: false}",
        )
        self.random, self._versions = random.Random(5), itertools.count()
        self.history = {batch: [] for batch in BATCHES}
        for batch in BATCHES:
            self.deliver(batch)
        self.recover()

    def deliver(self, batch, rows=None):
        version = next(self._versions)
        rows = rows or [(key, f"v{version}") for key in sorted(self.random.sample(range(ROWS * 3 // 2), ROWS))]
        self.project.deliver("id,v\n" + "".join(f"{key},{v}\n" for key, v in rows), f"{batch}.csv")
        self.history[batch].append(rows)

    def expected(self):
        current = {batch: versions[-1] for batch, versions in self.history.items() if versions}
        rows = [row for rows in current.values() for row in rows]
        files = {f"{batch}.{suffix}": rows for batch, rows in current.items() for suffix in ("csv", "parquet")}
        return files | {"postgres": (sorted(rows), sorted(dict(rows).items())), "sqlite": current[max(current)]}

    def shown(self):
        """As a reader sees it. The two Postgres tables are read in one statement."""
        readers = {"csv": pl.read_csv, "parquet": pl.read_parquet}
        files = {path.name: readers[path.suffix[1:]](path).rows() for path in self.folder.glob("out/[!.]*")}
        both = self.postgres.sql("select 0, id, v from every union all select 1, id, v from newest")
        tables = tuple(sorted(row[1:] for row in both if row[0] == table) for table in (0, 1))
        return files | {"postgres": tables, "sqlite": self.sqlite.rows(table="latest")}

    def progress(self, old, new):
        """Assert that each destination shows its old result or its new one, and say which they show."""
        shown = self.shown()
        changing = [name for name in {*old, *new, *shown} if not old.get(name) == new.get(name) == shown.get(name)]
        torn = [name for name in changing if shown.get(name) not in (old.get(name), new.get(name))]
        assert not torn, torn
        done = [shown.get(name) == new.get(name) for name in changing]
        return "all new" if all(done) else "some new" if any(done) else "all old"

    def recover(self):
        results = self.project.run()
        assert all(result.ok for result in results), results
        self.assert_right()

    def assert_right(self):
        shown, expected = self.shown(), self.expected()
        wrong = [name for name in {*shown, *expected} if shown.get(name) != expected.get(name)]
        assert not wrong, wrong
        patterns = ("*.tmp", "*.partial", "*.incoming", "scratch")
        strays = [path for pattern in patterns for path in self.folder.rglob(pattern)]
        assert not strays, strays

    def start(self, *options):
        return start(self.folder, *options)


def start(folder, *options):
    """A process that is about to run the pipeline."""
    process = subprocess.Popen(
        [sys.executable, "-m", "etl_assets_tests.faults.victim", *map(str, options)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(REPOSITORY)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert process.stdout.readline() == "ready\n", process.communicate()[0]
    return process
