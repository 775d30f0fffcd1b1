"""A throwaway Postgres server on loopback, and the pytest fixtures that hand out its databases."""

import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest


def find_binaries():
    """The folder that holds initdb, or None. Debian keeps it off the PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in installed), key=lambda path: float(path.parent.name), default=None)


class PostgresServer:
    """Runs inside a `with` block. `durable` keeps the settings that a real server has, for benchmarks."""

    user = "etl"

    def __init__(self, *, durable=False):
        self.password = secrets.token_hex(12)
        self._binaries = find_binaries()
        self._settings = [] if durable else ["-c", "fsync=off"]
        self._numbers = itertools.count()
        self._process = None
        # Postgres refuses to run as root.
        self._owner = "nobody" if os.geteuid() == 0 else None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="etl-postgres-"))
        try:
            self._initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _initialise(self):
        (self.folder / "password").write_text(self.password)
        if self._owner:
            shutil.chown(self.folder, self._owner)
            shutil.chown(self.folder / "password", self._owner)
        options = ["-U", self.user, "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        if self._launch("initdb", *options).wait():
            raise RuntimeError((self.folder / "log").read_text())
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def _launch(self, program, *options):
        with (self.folder / "log").open("a") as log:
            command = [self._binaries / program, "-D", "data", *options]
            return subprocess.Popen(command, cwd=self.folder, user=self._owner, stdout=log, stderr=log)

    def start(self):
        self._process = self._launch("postgres", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", *self._settings)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise RuntimeError((self.folder / "log").read_text())

    def stop(self):
        """As abruptly as a crash: open transactions are lost, and `start` recovers."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def url(self, database="postgres"):
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return self.url(name)


@pytest.fixture(scope="session")
def postgres_server():
    if not find_binaries():
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse("The Postgres server is not installed (on Debian: apt-get install postgresql).")
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    return postgres_server.new_database()
