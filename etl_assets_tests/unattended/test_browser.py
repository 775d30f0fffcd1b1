import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from etl_assets_tests.project import REPOSITORY, command
from etl_assets_tests.unattended.services import etl_ui, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def page():
    chromium = shutil.which("chromium")
    if not (chromium or os.environ.get("CI")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(60_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield page
        browser.close()


def test_a_partition_is_materialized_from_the_ui_and_its_failed_gate_is_read(project, page):
    project.declare(gate="", more="sensor: false").deliver("id,v\n1,a\n", "good.csv")
    project.deliver("id,v\n1,a\n<img src=x>,b\n", "bad.csv")
    project.write("dagster.yaml", (REPOSITORY / "dagster.yaml").read_text())
    words = ("asset", "materialize", "-m", "etl_assets.definitions", "--select", "group:p", "--partition", "good.csv")
    assert command("dagster", *words, cwd=project.folder).returncode == 0

    with etl_ui(project) as ui:
        page.goto(f"{ui.url}/asset-groups/p?partition=bad.csv")
        page.get_by_role("button", name=re.compile("Materialize all")).click()
        page.get_by_role("button", name=re.compile("Launch 1 run")).click()
        wait_for("the run to fail", lambda: ui.partitions("p", "load") == (["good.csv"], ["bad.csv"]))

        page.goto(f"{ui.url}/assets/p/validate?view=checks&checkDetail=quality_gate")
        expect(page.get_by_text("1 of 2 records (50%) were rejected")).to_be_visible()
        expect(page.get_by_text("bad.csv", exact=True)).to_be_visible()

    page.goto(project.run("bad.csv")[0].report.as_uri())
    expect(page.get_by_text("<img src=x>")).to_be_visible()
    expect(page.get_by_role("heading", name="What to send next")).to_be_visible()
