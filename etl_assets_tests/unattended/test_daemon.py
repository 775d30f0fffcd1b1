import time

import pytest

from etl_assets_tests.unattended.services import QUICK, etl_ui, wait_for
from etl_assets_tests.webhook import webhook

pytestmark = pytest.mark.slow

DEFINITIONS = """
from pathlib import Path

import dagster as dg
import polars as pl

from etl_assets import build_definitions

HERE = Path(__file__).parent


@dg.asset(
    partitions_def=dg.DynamicPartitionsDefinition(name="p"),
    ins={"rows": dg.AssetIn(["p", "load"])},
    automation_condition=dg.AutomationCondition.eager(),
)
def totals(context: dg.AssetExecutionContext, rows: pl.DataFrame) -> None:
    (HERE / f"total-{context.partition_key}").write_text(str(rows["id"].sum()))


follow = dg.AutomationConditionSensorDefinition(
    "follow", target=[totals], default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=2
)
defs = dg.Definitions.merge(
    build_definitions([HERE / "p.yaml"], executor=dg.in_process_executor),
    dg.Definitions(assets=[totals], sensors=[follow]),
)
"""


def test_files_dropped_in_a_folder_end_up_right(project):
    def table():
        return project.query("select id, v from t order by id") if (project.folder / "w.db").exists() else []

    def totals():
        return {path.name: path.read_text() for path in project.folder.glob("total-*")}

    project.write("mine.py", DEFINITIONS)
    project.write("workspace.yaml", "load_from:\n  - python_file: mine.py\n")
    with webhook() as hook:
        project.declare(gate="", load='{destination: "sqlite:///w.db", table: t}', more=f"{QUICK}\nalerts: {hook.url}")
        with etl_ui(project) as ui:
            ticks = '{sensorOrError(sensorSelector: {sensorName: "follow", repositoryName: "__repository__", repositoryLocationName: "mine.py"}) {... on Sensor {sensorState {ticks {status}}}}}'  # noqa: E501
            wait_for("the automation's first look", lambda: "SKIPPED" in str(ui.query(ticks)))
            project.deliver("id,v\n1,first\n2,first\n", "1-good.csv")
            project.deliver("id,v\nx,bad\n9,bad\n", "2-bad.csv")
            project.deliver("id,v\n3,other\n", "3-other.csv")
            with project.deliver("id,v\n", "4-slow.csv").open("a") as slow:
                for part in ["4,", "sl", "ow\n", "5", ",s", "lo", "w", "\n"]:
                    time.sleep(1.5)
                    print(part, end="", file=slow, flush=True)
            wait_for("the downstream asset", lambda: len(totals()) == 3)
            project.deliver("id,v\n1,corrected\n", "1-good.csv")
            wait_for("the correction", lambda: totals()["total-1-good.csv"] == "1")

            assert table() == [(1, "corrected"), (3, "other"), (4, "slow"), (5, "slow")]
            assert totals() == {"total-1-good.csv": "1", "total-3-other.csv": "3", "total-4-slow.csv": "9"}
            assert ui.partitions("p", "load") == (["1-good.csv", "3-other.csv", "4-slow.csv"], ["2-bad.csv"])
            assert "2-bad.csv" in ui.partitions("p", "error_report")[0]
    assert [alert["title"] for alert in hook.received] == ["p/2-bad.csv is held"]
    assert [batch["deliveries"] for batch in project.json("status", "p.yaml")] == [2, 1, 1, 1]
