"""The desk's first page beside `etl status`, and a batch of very many rejects beside one of a hundred."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx

import etl_assets
from benchmarks import many_feeds, orders
from benchmarks.deliveries import loaded
from benchmarks.measure import BIN, Settings
from etl_assets_tests.webhook import free_port


def desk(settings: Settings) -> None:
    """The targets are ratios of at most 1 for the first page, and at most 2 for the rejects."""
    one, many, bad = (settings.scratch / name for name in ("one", "many", "bad"))
    loaded(one, batches := max(settings.rows // 2000, 1))
    many_feeds.copy(one, many, batches)
    with _serving(many) as get:
        status = partial(subprocess.run, [BIN / "etl", "status"], cwd=many, check=True, capture_output=True)
        entries = {"`etl status`": status, "the first page": partial(get, "/", "Nothing needs you")}
        _compare(f"{many_feeds.FEEDS} feeds of {batches:,} batches", entries, settings.rounds)

    sizes = (100, settings.rows // 2)
    orders.declare(bad)
    (bad / "inbox").mkdir(exist_ok=True)
    for size in sizes:
        frame = orders.generate(size, bad=0)[0]
        frame.with_columns(id="x" + frame["id"].cast(str)).write_csv(bad / f"inbox/{size}.csv")
    assert [result.counts.rejected for result in etl_assets.run(bad / "orders.yaml")] == list(sizes)
    with _serving(bad) as get:
        get("/", "needs you")  # So that neither batch pays for the server's start.
        entries = {f"{size:,} rejects": partial(get, f"/orders/{size}.csv", "<mark>x") for size in sizes}
        _compare("a batch's page", entries, settings.rounds)


@contextmanager
def _serving(folder: Path) -> Iterator[Callable[[str, str], None]]:
    def get(path: str, expected: str) -> None:
        assert expected in client.get(path).text

    words = [BIN / "etl", "desk", "--port", str(port := free_port())]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120)
    with client, subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            get("/desk.css", "body")
            yield get
        finally:
            server.terminate()


def _compare(title: str, entries: dict[str, Callable[[], object]], rounds: int) -> None:
    """Ratios are to the first entry. The first opening is shown too, since later ones may find something kept."""
    seconds: dict[str, list[float]] = {name: [] for name in entries}
    for name, act in list(entries.items()) * rounds:
        started = time.perf_counter()
        act()
        seconds[name].append(time.perf_counter() - started)
    base = statistics.median(next(iter(seconds.values())))
    print(f"\n| {title} | first | median | time ratio |\n|---|--:|--:|--:|")
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"| {name} | {times[0]:.3f} s | {median:.3f} s | {median / base:.2f} |", flush=True)
