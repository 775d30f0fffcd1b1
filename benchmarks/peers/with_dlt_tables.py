"""dlt into a table, fed Arrow by the hand-written plan: with_dlt_tables.py TARGET MODE FILE."""

import os
import sys

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

import dlt
import polars as pl
from by_hand import orders

_DISPOSITIONS = {
    "batch": "append",
    "upsert": {"disposition": "merge", "strategy": "delete-insert"},
    "history": {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"},
}

if __name__ == "__main__":
    target, mode, file = sys.argv[1:]
    rows, is_lake = orders(file), target in ("delta", "iceberg")
    if mode != "batch":
        rows = rows.with_columns(pl.col("day").str.to_date("%F"))
    if mode == "history":
        rows = rows.with_columns(row_hash=pl.struct(pl.exclude("day", "processed_at")).hash().reinterpret(signed=True))
    if is_lake:
        destination = dlt.destinations.filesystem("out")
    else:
        destination = (
            dlt.destinations.duckdb("out/w.duckdb") if target == "duckdb" else dlt.destinations.postgres(target)
        )
    os.makedirs("out", exist_ok=True)  # noqa: PTH103
    dlt.pipeline("orders", pipelines_dir=".etl", destination=destination, dataset_name="public").run(
        (frame.to_arrow() for frame in rows.collect_batches()),
        table_name="orders",
        write_disposition=_DISPOSITIONS[mode],
        primary_key="id" if mode == "upsert" else None,
        table_format=target if is_lake else None,
        loader_file_format="parquet",
    )
