"""Caches the answers of an `http` step on disk, so that memory stays flat and a rerun asks only for the rest."""

import hashlib
import itertools
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_TABLES = """
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer TEXT, failed INTEGER, asked REAL);
    CREATE TEMP TABLE wanted (key BLOB UNIQUE, url TEXT);
"""
# Longest unasked first. Otherwise URLs that always fail could use up the step's patience in every run.
_QUEUE = """
    CREATE TEMP TABLE queue AS SELECT url FROM wanted LEFT JOIN answers USING (key)
    WHERE coalesce(failed, 1) ORDER BY coalesce(asked, 0), wanted.rowid
"""


class Answer(NamedTuple):
    """What the service gave for one URL: the texts of the fields, or else the problem."""

    fields: list[str | None] | None = None
    problem: str | None = None
    excused: bool = False
    """There are no fields, and that is no failure."""

    @property
    def failed(self) -> bool:
        return self.problem is not None and not self.excused


class Memo:
    """The cache, in SQLite. Without a path it is temporary. A URL may hold a secret, so only its hash is kept."""

    def __init__(self, path: Path | None) -> None:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(path or "", check_same_thread=False)
        self._database.executescript(_TABLES)

    def want(self, urls: Iterable[str]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO wanted VALUES (?, ?)", ((_key(url), url) for url in urls))

    def to_ask(self) -> Iterator[str]:
        """The wanted URLs that have no good answer yet."""
        self._database.execute(_QUEUE)
        self._database.commit()
        # One open cursor would keep the file locked if the step gave up halfway.
        for place in itertools.count(1):
            if not (found := self._database.execute("SELECT url FROM queue WHERE rowid = ?", [place]).fetchall()):
                return
            yield found[0][0]

    def put(self, answers: Iterable[tuple[str, Answer]]) -> None:
        rows = ((_key(url), json.dumps(answer), answer.failed, time.time()) for url, answer in answers)
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", rows)

    def get(self, url: str) -> Answer | None:
        row = self._database.execute("SELECT answer FROM answers WHERE key = ?", [_key(url)]).fetchone()
        return row and Answer(*json.loads(row[0]))

    def close(self) -> None:
        self._database.close()


def _key(url: str) -> bytes:
    return hashlib.blake2b(url.encode(), digest_size=16).digest()
