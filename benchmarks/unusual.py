"""What finding unusual batches costs, and how well it works on simulated feeds."""

from benchmarks import orders
from benchmarks.measure import ETL_RUN, Entry, Settings, compare
from etl_assets_tests.engine.simulated_feeds import FAULTS, OTHER_SHAPES, SHAPES, shares

_FILES = 1_000
_SEEDS = range(100, 110)


def statistics(settings: Settings) -> None:
    """The target is a ratio of at most 1.03 for the large file."""
    for files, rows in ((1, settings.rows), (_FILES, 200)):
        entries = [_entry(settings, unusual, files, rows) for unusual in ("ignore", "warn")]
        compare(f"{files:,} x {rows:,} rows to Parquet", entries, settings.rounds)


def _entry(settings: Settings, unusual: str, files: int, rows: int) -> Entry:
    folder = settings.scratch / f"{unusual}-{files}"
    orders.declare(folder, validate={"gate": {"max_error_rate": 0.5, "unusual": unusual}})
    written = (orders.write_csv(folder / f"inbox/{at}.csv", rows, start=1 + at * rows) for at in range(files))
    total = sum(written, orders.Total(0, 0))
    return Entry(f"`unusual: {unusual}`", ETL_RUN, folder, lambda: orders.in_parquet(folder) == total)


def simulation(settings: Settings) -> None:
    """The targets are under 1% of false warnings, and 95% caught of each fault. No figure depends on the machine."""
    print(f"\n| feed | false warnings | {' | '.join(FAULTS)} |\n|---|--:|{'--:|' * len(FAULTS)}")
    for name, shape in (SHAPES | OTHER_SHAPES).items():
        found = shares(shape, _SEEDS, tried=0.4)
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in found.values())} |", flush=True)
