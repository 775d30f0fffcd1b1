"""The orders workload beside the peers: to Parquet, to Postgres, through Dagster, and on small files."""

import sys
from pathlib import Path

import psycopg

from benchmarks import orders
from benchmarks.measure import ETL_RUN, MATERIALIZE, Entry, Settings, compare
from etl_assets_tests.postgres import PostgresServer, find_binaries

PEERS = Path(__file__).with_name("peers")
_IN_PYTHON = "import etl_assets; etl_assets.run('orders.yaml')"


def workload(folder: Path, rows: int, bad: float = 0.02, **changes: object) -> orders.Total:
    orders.declare(folder, **changes)
    return orders.write_csv(folder / "inbox/orders.csv", rows, bad)


def to_parquet(name: str, command: tuple[object, ...], folder: Path, total: orders.Total, **env: str) -> Entry:
    return Entry(name, command, folder, lambda: orders.in_parquet(folder) == total, env=env)


def parquet(settings: Settings) -> None:
    folder, blanked = settings.scratch / "orders", settings.scratch / "floe"
    total = workload(folder, settings.rows)
    (blanked / "inbox").mkdir(parents=True)
    # Floe refuses a whole file for one "abc" in a number column, so its copy has those cells blank.
    (blanked / "inbox/orders.csv").write_bytes((folder / "inbox/orders.csv").read_bytes().replace(b",abc,", b",,"))
    entries = [
        to_parquet("`etl run`", ETL_RUN, folder, total),
        to_parquet("`etl_assets.run` in Python", (sys.executable, "-c", _IN_PYTHON), folder, total),
        to_parquet("hand-written Polars", (settings.peers, PEERS / "by_hand.py"), folder, total),
        to_parquet("Floe", (settings.peers, PEERS / "with_floe.py"), blanked, total),
        to_parquet("dlt, fed by Polars", (settings.peers, PEERS / "with_dlt.py"), folder, total),
    ]
    compare(f"{settings.rows:,} rows to Parquet", entries, settings.rounds)


def postgres(settings: Settings) -> None:
    folder = settings.scratch / "orders"
    with PostgresServer(durable=True) as server:
        url = server.url()

        def execute(*statements: str) -> None:
            with psycopg.connect(url, autocommit=True) as database:
                for statement in (*statements, "checkpoint"):
                    database.execute(statement)

        def entry(name: str, command: tuple[object, ...], *before: str) -> Entry:
            return Entry(name, command, folder, lambda: orders.in_postgres(url) == total, lambda: execute(*before))

        total = workload(folder, settings.rows, load={"destination": url, "table": "orders"})
        psql, anew = (find_binaries() / "psql", "-q", url, "-c"), ("drop schema public cascade", "create schema public")
        ours = entry("`etl run`", ETL_RUN, *anew)
        ours.run()
        ours.seconds.clear()
        Entry("export", (*psql, r"\copy orders to finished.csv csv"), folder).run()
        # Each round, psql follows the product and takes over its emptied table, indexes and all.
        copy = entry(
            r"`psql \copy` of the finished rows", (*psql, r"\copy orders from finished.csv csv"), "truncate orders"
        )
        dlt = entry("dlt, Arrow and ADBC", (settings.peers, PEERS / "with_dlt.py", url), *anew)
        compare(f"{settings.rows:,} rows to Postgres", [ours, copy, dlt], settings.rounds)


def _through_dagster(settings: Settings, folder: Path, total: orders.Total) -> list[Entry]:
    pandas = (
        settings.peers.with_name("dagster"),
        "asset",
        "materialize",
        "-f",
        PEERS / "with_pandas.py",
        "--select",
        "*",
    )
    return [
        to_parquet("`dagster asset materialize`", (*MATERIALIZE, "--partition", "orders.csv"), folder, total),
        to_parquet("Dagster and pandas, in process", pandas, folder, total, IN_PROCESS="1"),
        to_parquet("Dagster and pandas, default executor", pandas, folder, total),
    ]


def dagster(settings: Settings) -> None:
    folder = settings.scratch / "orders"
    entries = _through_dagster(settings, folder, workload(folder, settings.rows))
    compare(f"{settings.rows:,} rows through Dagster", entries, min(settings.rounds, 3))


def small(settings: Settings) -> None:
    one, many, files = settings.scratch / "one", settings.scratch / "many", 200
    total = workload(one, 1000)
    imports = Entry('`python -c "import polars, pyarrow"`', (sys.executable, "-c", "import polars, pyarrow"), one)
    ours, (in_dagster, pandas, _) = to_parquet("`etl run`", ETL_RUN, one, total), _through_dagster(settings, one, total)
    compare("1,000 rows", [imports, ours], 3 * settings.rounds)
    compare("1,000 rows through Dagster", [in_dagster, pandas], settings.rounds)

    orders.declare(many)
    parts = (orders.write_csv(many / f"inbox/{at}.csv", 1000, start=1000 * at) for at in range(1, files + 1))
    total = sum(parts, orders.Total(0, 0))
    folder_run = to_parquet("`etl run`", ETL_RUN, many, total)
    range_run = to_parquet(
        "one Dagster run of a range", (*MATERIALIZE, "--partition-range", f"1.csv...{files}.csv"), many, total
    )
    compare(f"{files} files of 1,000 rows", [folder_run, range_run], min(settings.rounds, 3))
    print(f"\n`etl run` takes {1000 * (folder_run.median - ours.median) / (files - 1):.1f} ms more for each file.")
    print(f"The range is {files * in_dagster.median / range_run.median:.1f}x as fast as a run for each would be.")


def scale(settings: Settings) -> None:
    unique = {"columns": {"id": {"type": "integer", "required": True, "unique": True}}}
    variants = [
        ("2% bad", 1, 0.02, {}),
        ("half bad", 1, 0.5, {"validate": {"gate": {"max_error_rate": 1}}}),
        ("`unique` id", 1, 0.02, unique),
        ("2% bad", 10, 0.02, {}),
        ("`unique` id", 10, 0.02, unique),
    ]
    entries = []
    for at, (name, times, bad, changes) in enumerate(variants):
        folder, rows = settings.scratch / str(at), settings.rows * times
        entries.append(to_parquet(f"{rows:,} rows, {name}", ETL_RUN, folder, workload(folder, rows, bad, **changes)))
    compare("`etl run` to Parquet", entries, min(settings.rounds, 3))
