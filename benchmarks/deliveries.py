"""Work that must not grow with what is loaded already: corrections, unchanged files and the sensor's idle tick."""

import shutil
import statistics
import time
from itertools import count, product
from pathlib import Path

import etl_assets
from benchmarks import orders
from benchmarks.measure import ETL_RUN, Entry, Settings, compare
from etl_assets_tests.postgres import PostgresServer

_BATCH = 10_000


def corrections(settings: Settings) -> None:
    by_key = {"key": "id", "newest_by": "date"}
    with PostgresServer(durable=True) as server:
        urls = {
            "Postgres": server.new_database,
            "DuckDB": lambda: "duckdb:///w.duckdb",
            "SQLite": lambda: "sqlite:///w.db",
        }
        for kind, mode in [("Postgres", "batch"), *product(urls, ("upsert", "replace", "history"))]:
            entries = []
            for size in (50_000, settings.rows * 5 // 2):
                folder = settings.scratch / str(size)
                shutil.rmtree(folder, ignore_errors=True)
                table = {"destination": urls[kind](), "table": "orders", "mode": mode} | (
                    {} if mode == "batch" else by_key
                )
                orders.declare(folder, validate={"gate": {"max_error_rate": 0.05}}, load=table)
                orders.write_csv(folder / "inbox/1.csv", size - _BATCH, start=_BATCH + 1)
                _correct(folder, 0)
                assert all(result.ok for result in etl_assets.run(folder / "orders.yaml"))
                before = lambda folder=folder, rounds=count(1): _correct(folder, next(rounds))  # noqa: B008, E731
                entries.append(
                    Entry(f"in a table of {size:,} rows", (*ETL_RUN, "2.csv"), folder, before=before, fresh=False)
                )
            compare(f"correcting {_BATCH:,} rows in {kind}, {mode}", entries, settings.rounds)


def _correct(folder: Path, round_number: int) -> None:
    orders.generate(_BATCH)[0].slice(round_number).write_csv(folder / "inbox/2.csv")


def loaded(folder: Path, files: int) -> None:
    orders.declare(folder, validate={"gate": {"max_error_rate": 1}})
    frame = orders.generate(5 * files)[0]
    (folder / "inbox").mkdir()
    for at, part in enumerate(frame.iter_slices(5)):
        part.write_csv(folder / f"inbox/{at}.csv")
    assert all(result.ok for result in etl_assets.run(folder / "orders.yaml"))


def unchanged(settings: Settings) -> None:
    loaded(settings.scratch, 1000)
    compare("1,000 unchanged files", [Entry("`etl run`", ETL_RUN, settings.scratch, fresh=False)], settings.rounds)


def idle(settings: Settings) -> None:
    import dagster as dg

    from etl_assets.orchestration.internals import viewer_of
    from etl_assets.store.home import Store

    files = settings.rows // 200
    loaded(settings.scratch, files)
    definitions = etl_assets.build_definitions([settings.scratch / "orders.yaml"])
    with dg.instance_for_test() as instance:
        # As if Dagster had run them, which would take a quarter of an hour.
        store = Store(settings.scratch / ".etl", "orders")
        viewer = viewer_of(instance, [dg.AssetKey(["orders", "load"])])
        for manifest in [store.read(summary.batch) for summary in store.summaries()]:
            manifest.was_shown(viewer, manifest.revision)
            store.write(manifest, durable=False)
        seconds = []
        for _ in range(settings.rounds):
            context = dg.build_sensor_context(instance=instance, definitions=definitions)
            started = time.perf_counter()
            assert not definitions.resolve_sensor_def("orders_sensor").evaluate_tick(context).run_requests
            seconds.append(time.perf_counter() - started)
    print(f"\nAn idle tick over {files:,} loaded files takes {statistics.median(seconds):.2f} s.")
