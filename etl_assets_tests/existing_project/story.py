"""Runs in the project's own environment. After each step it does as the daemon would, and notes the model's total."""

import json
import os
from pathlib import Path

import dagster as dg
import psycopg
from shop.definitions import defs

import etl_assets

instance = dg.DagsterInstance.get()
job, story = defs.resolve_job_def("orders_job"), []
cursor = dg.evaluate_automation_conditions(defs, instance).cursor


def step(name, batch):
    global cursor
    instance.add_dynamic_partitions("orders", [batch])
    job.execute_in_process(instance=instance, partition_key=batch, raise_on_error=False)
    tick, total = dg.evaluate_automation_conditions(defs, instance, cursor=cursor), None
    cursor = tick.cursor
    if tick.get_num_requested(dg.AssetKey("revenue")):
        models = defs.resolve_implicit_global_asset_job_def()
        models.execute_in_process(instance=instance, asset_selection=[dg.AssetKey("revenue")])
        with psycopg.connect(os.environ["WAREHOUSE_URL"]) as database:
            total = int(database.execute("select total from marts.revenue").fetchone()[0])
    story.append([name, total])


step("load jan.csv", "jan.csv")
step("hold feb.csv", "feb.csv")
step("load mar.csv", "mar.csv")
step("run mar.csv again", "mar.csv")
etl_assets.undo("shop/defs/feeds/orders.yaml", "jan.csv")
step("undo jan.csv", "jan.csv")
Path("story.json").write_text(json.dumps(story))
