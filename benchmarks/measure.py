"""Times whole processes in turn, and prints them side by side."""

import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

BIN = Path(sys.executable).parent
ETL_RUN = (BIN / "etl", "run", "orders.yaml")
MATERIALIZE = (BIN / "dagster", "asset", "materialize", "-m", "etl_assets.definitions", "--select", "group:orders")

# A child starts out with the peak memory of its parent, so a small process stands between us and the command.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), status)
"""


@dataclass(frozen=True)
class Settings:
    scratch: Path
    peers: Path
    """The Python of the peers' own environment."""
    rounds: int
    rows: int


@dataclass
class Entry:
    name: str
    command: Sequence[object]
    folder: Path
    is_right: Callable[[], bool] = lambda: True
    before: Callable[[], object] = lambda: None
    env: Mapping[str, str] = field(default_factory=dict)
    fresh: bool = True
    """Start each round without state or output."""
    seconds: list[float] = field(default_factory=list)
    megabytes: list[float] = field(default_factory=list)

    def run(self) -> None:
        for name in (".etl", "out") if self.fresh else ():
            shutil.rmtree(self.folder / name, ignore_errors=True)
        self.before()
        os.sync()
        environment = {**os.environ, "DAGSTER_DISABLE_TELEMETRY": "1", **self.env}
        for name in ("ETL_HOME", "ETL_PIPELINES", "DAGSTER_HOME", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            environment.pop(name, None)
        words = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, self.command)]
        done = subprocess.run(words, cwd=self.folder, env=environment, capture_output=True, text=True, check=True)
        seconds, megabytes, status = map(float, done.stdout.split())
        if status or not self.is_right():
            raise SystemExit(f"{self.name} failed, or its output is wrong.\n{done.stderr[-2000:]}")
        self.seconds.append(seconds)
        self.megabytes.append(megabytes)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def compare(title: str, entries: Sequence[Entry], rounds: int) -> None:
    """Ratios are to the first entry."""
    for _ in range(rounds):
        for entry in entries:
            entry.run()
    print(f"\n| {title} | median | peak memory | time ratio |\n|---|--:|--:|--:|")
    for entry in entries:
        memory = statistics.median(entry.megabytes)
        print(
            f"| {entry.name} | {entry.median:.2f} s | {memory:,.0f} MB | {entry.median / entries[0].median:.2f} |",
            flush=True,
        )
