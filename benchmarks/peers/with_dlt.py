"""dlt, fed Arrow tables by the hand-written plan. With a URL it loads Postgres through ADBC."""

import os
import sys

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

import dlt
from by_hand import orders

if __name__ == "__main__":
    target = dlt.destinations.postgres(sys.argv[1]) if sys.argv[1:] else dlt.destinations.filesystem("out")
    pipeline = dlt.pipeline("orders", pipelines_dir=".etl", destination=target, dataset_name="public")
    pipeline.run(
        (frame.to_arrow() for frame in orders().collect_batches()), table_name="orders", loader_file_format="parquet"
    )
