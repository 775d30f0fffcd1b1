import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from etl_assets_tests.unattended.services import Ui, started, wait_for
from etl_assets_tests.webhook import free_port

pytestmark = pytest.mark.slow

GRAPH = """
from pathlib import Path
import dagster as dg
import pandas as pd
from etl_assets.ops import as_job, node

@node()
def orders():
    return pd.DataFrame({"amount": [5, 50, 500]})

def large(df):
    return df[df["amount"] > 10]

@node(dependencies=[orders.preprocess(large).alias("left"), orders.preprocess(large).alias("right")])
def sizes(left, right):
    Path(__file__).with_name("sizes").write_text(f"{len(left)} {len(right)}")

defs = dg.Definitions(jobs=[as_job(sizes)])
"""
ONE_EDGE = "ops: {sizes: {config: {preprocess: {right: DISABLE}}}}"


def test_one_edge_is_disabled_in_the_launchpad(project):
    project.write("graph.py", GRAPH)
    home = project.write("home/dagster.yaml", "telemetry: {enabled: false}\nnux: {enabled: false}\n").parent
    ui = Ui(port := free_port())
    words = ("dagster", "dev", "-f", "graph.py", "-h", "127.0.0.1", "-p", str(port))
    with started(*words, cwd=project.folder, env={"DAGSTER_HOME": str(home)}), sync_playwright() as playwright:
        wait_for(
            "the UI",
            lambda: (
                "sizes_job"
                in str(ui.query("{repositoriesOrError {... on RepositoryConnection {nodes {jobs {name}}}}}"))
            ),
        )
        # Without name resolution, the page can reach nothing but this server.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page()
        page.set_default_timeout(90_000)
        page.goto(f"{ui.url}/locations/graph.py/jobs/sizes_job/sizes")
        expect(page.get_by_text("left: large; right: large").first).to_be_visible(timeout=90_000)

        page.goto(f"{ui.url}/locations/graph.py/jobs/sizes_job/playground")
        editor = page.locator(".CodeMirror").first
        expect(editor).to_contain_text("right: ACTIVE", timeout=90_000)
        editor.click()
        page.keyboard.press("Control+A")
        page.keyboard.insert_text(ONE_EDGE)
        page.get_by_role("button", name="Launch run").click()
        wait_for("the run", lambda: ui.runs() == ["SUCCESS"])
    assert (project.folder / "sizes").read_text() == "2 3"
