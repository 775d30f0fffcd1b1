"""The docs' Dagster examples, and folders of a user's own, through a real workspace."""

import pickle
import shutil

import pytest

from etl_assets_tests.manual import blocks
from etl_assets_tests.project import REPOSITORY
from etl_assets_tests.unattended.services import etl_ui, wait_for
from etl_assets_tests.unattended.viewing import View

pytestmark = pytest.mark.slow

STALL = """
    import pathlib, time

    pathlib.Path("has_read").touch()
    while not pathlib.Path("go_on").exists():
        time.sleep(0.1)
    return float("""


def test_the_eager_asset_follows_an_undo_that_comes_while_it_runs(project):
    def revenue():
        path = project.folder / ".etl/dagster/storage/revenue/a.csv"
        return pickle.loads(path.read_bytes()) if path.exists() and path.stat().st_size else None

    for block in blocks("docs/dagster.md"):
        project.write(block.title, block.text.replace("\n    return float(", STALL))
    project.declare("amount: decimal", more="name: orders\nsensor: {quiet: 0, interval: 1s}")
    with etl_ui(project) as ui:
        view, automation = View(ui, project, "orders", "my_definitions.py"), "default_automation_condition_sensor"
        view.turn_on(automation)
        wait_for("the automation's first look", lambda: "SKIPPED" in str(view.sensor(automation)))
        project.deliver("amount\n2.5\n")
        wait_for("the asset to read the rows", (project.folder / "has_read").exists)
        assert view.run("a.csv", undo=True) == "SUCCESS"
        project.write("go_on", "")
        wait_for("the old figure", lambda: revenue() == 2.5)
        wait_for("the asset to follow the undo", lambda: revenue() == 0)


def test_the_ops_examples_run_and_a_pipeline_that_is_left_out_is_named(project):
    shutil.copytree(REPOSITORY / "pipelines/inbox/orders", project.folder / "pipelines/inbox/orders")
    project.write("pipelines/orders.yaml", (REPOSITORY / "pipelines/orders.yaml").read_text() + "sensor: false\n")
    project.declare().file.rename(project.folder / "pipelines/other.yaml")
    examples = blocks("docs/ops.md", "python")
    titled = next(block for block in examples if block.title)
    project.write(titled.title, titled.text)
    project.write("plain.py", "\n".join(block.text for block in examples[: examples.index(titled)]))
    project.write("workspace.yaml", f"load_from:\n  - python_file: {titled.title}\n  - python_file: plain.py\n")
    batch = min(project.folder.glob("pipelines/inbox/orders/*")).name
    with etl_ui(project) as ui:
        view = View(ui, project, "orders", titled.title)
        assert (view.run(batch), view.run(batch, job="by_category_job")) == ("SUCCESS", "SUCCESS")
        asset = {"assetSelection": [{"path": ["by_category"]}]}
        assert view.run(batch, job="__ASSET_JOB", selection=asset) == "SUCCESS"
        plain = View(ui, project, "total", "plain.py")
        assert plain.run(selection={"repositoryName": "__repository__total_job"}) == "SUCCESS"
    said = [line for line in (project.folder / "services.log").read_text().splitlines() if "is not running" in line]
    assert [line.partition(",")[0] for line in said] == ["other.yaml is not running"]


def test_a_folder_with_only_ops(project):
    assert "No pipeline file" in project.etl("ui").stderr
    nodes = blocks("docs/ops.md", "python")[0].text
    project.write("definitions.py", f"{nodes}\nfrom etl_assets.ops import as_assets\nassets = as_assets(total)\n")
    with etl_ui(project) as ui:
        assert View(ui, project, "total", "definitions.py").run(job="__ASSET_JOB") == "SUCCESS"


def test_the_ui_of_one_pipeline_of_a_python_file(project):
    code = next(block for block in blocks("docs/families.md", "python") if block.title == "feeds_pipeline.py")
    project.write(code.title, code.text)
    assert 'Did you mean "north"' in project.etl("ui", "feeds_pipeline.py:nort").stderr
    project.write("inbox/north/jan.csv", "sku,amount\nA,1\n")
    with etl_ui(project, pipelines=["feeds_pipeline.py:north"]) as ui:
        assets = ui.query("{assetNodes {assetKey {path}}}")["assetNodes"]
        assert {asset["assetKey"]["path"][0] for asset in assets} == {"north"}
        assert View(ui, project, "north").run("jan.csv") == "SUCCESS"
    assert (project.folder / ".etl/dagster").is_dir()
