"""A user's project folder, and the ways of running it."""

import csv
import json
import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import etl_assets

REPOSITORY = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


def command(*words, cwd, env=None, timeout=180):
    """Run an installed command as a user would."""
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **(env or {})}
    return subprocess.run(
        [BIN / words[0], *words[1:]], cwd=cwd, env=environment, capture_output=True, encoding="utf-8", timeout=timeout
    )


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def rejects(result, *columns):
    return [tuple(row[name] for name in columns or ("line", "column", "rule")) for row in read_csv(result.rejects)]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "p.yaml"
        (folder / "inbox").mkdir()

    def declare(
        self,
        columns="id: integer, v: text",
        *,
        extract="",
        validate="",
        gate="max_error_rate: 1",
        transform="",
        enrich="",
        load='{destination: "out/{stem}.csv"}',
        more="",
    ):
        """Each argument is the inside of its section, in YAML's flow style."""
        self.file.write_text(
            f"extract: {{source: 'inbox/*', {extract}}}\n"
            f"validate: {{columns: {{{columns}}}, gate: {{{gate}}}, {validate}}}\n"
            f"transform: [{transform}]\nenrich: [{enrich}]\nload: [{load}]\n{textwrap.dedent(more)}",
            encoding="utf-8",
        )
        return self

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def deliver(self, content, name="a.csv"):
        return self.write(f"inbox/{name}", content)

    def run(self, *files, **options):
        return etl_assets.run(self.file, *files, **options)

    def load(self, content, name="a.csv", **options):
        """Deliver a file and run it."""
        (result,) = self.run(self.deliver(content, name), **options)
        return result

    def etl(self, *words, env=None):
        done = command("etl", *words, cwd=self.folder, env=env)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *words):
        return [json.loads(line) for line in self.etl(*words, "--json").stdout.splitlines()]

    def rows(self):
        """Of the CSV files in out/."""
        return [list(row.values()) for path in sorted(self.folder.glob("out/*.csv")) for row in read_csv(path)]

    def query(self, sql):
        with closing(sqlite3.connect(self.folder / "w.db")) as database:
            return database.execute(sql).fetchall()

    def execute(self, sql):
        with closing(sqlite3.connect(self.folder / "w.db")) as database:
            database.executescript(sql)
