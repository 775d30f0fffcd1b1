import openpyxl
import pytest
from playwright.sync_api import expect

from etl_assets import Feed
from etl_assets.desk import pages
from etl_assets_tests.desk.serving import BAD, GOOD, WAITING_STEP
from etl_assets_tests.project import read_csv
from etl_assets_tests.unattended.services import started, wait_for
from etl_assets_tests.unattended.test_browser import page  # noqa: F401  A fixture.
from etl_assets_tests.webhook import free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def tab(page, desk):  # noqa: F811
    """On the first page. Nothing that it shows may break the content security policy."""
    page.set_default_timeout(15_000)
    expect.set_options(timeout=15_000)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(str(desk.base_url))
    yield page
    assert [text for text in complaints if "Content Security Policy" in text] == []


def follow(tab, *links):
    for name in links:
        tab.get_by_role("link", name=name, exact=True).last.click()


def sign(tab, action):
    tab.get_by_label("Your name").fill("Ann")
    tab.get_by_label("Reason").fill("phoned them")
    return tab.get_by_role("button", name=action)


def download(tab, link):
    with tab.expect_download() as coming:
        follow(tab, link)
    return coming.value.path()


def test_a_held_file_is_understood_released_and_traced(project, held, tab):
    expect(tab.locator("h1")).to_have_text("1 feed needs you")
    follow(tab, "a.csv")
    expect(tab.locator(".verdict")).to_contain_text("This file is held")
    expect(tab.locator("mark")).to_have_text("four")
    assert [row["value"] for row in read_csv(download(tab, "Rejects"))] == ["four"]
    assert "four" in download(tab, "Report").read_text()

    follow(tab, "Release…")
    expect(tab.locator(".verdict")).to_contain_text("This puts 3 rows into out/a.csv.")
    sign(tab, "Release").press("Enter")
    expect(tab.locator(".decisions")).to_contain_text("Ann released delivery 1: phoned them")
    assert len(project.rows()) == 3

    follow(tab, "p")
    assert all(tab.locator(f"rect.{kind}").bounding_box()["height"] > 20 for kind in ("valid", "rejected"))
    tab.get_by_label("Column").select_option("v")
    tab.get_by_label("Value").fill("d")
    tab.keyboard.press("Enter")
    expect(tab.locator(".found")).to_contain_text("rejected a.csv, line 5")
    follow(tab, "Desk")
    expect(tab.locator("h1")).to_have_text("Nothing needs you today")


def test_a_sheet_is_fixed_and_taken_back_on_a_phone(project, held, tab):
    def fits():
        return tab.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")

    tab.set_viewport_size({"width": 360, "height": 740})
    for link in ("Desk", "p", "a.csv"):
        follow(tab, link)
        tab.wait_for_load_state()
        assert fits()
    with download(tab, "sheet to fix").open("rb") as file:
        book = openpyxl.load_workbook(file)
    book.worksheets[0]["D2"] = "4"
    book.save(fixed := project.folder / "fixed.xlsx")
    tab.get_by_label("The fixed sheet").set_input_files(fixed)
    tab.get_by_role("button", name="Amend…").click()
    expect(tab.locator(".verdict")).to_contain_text("This puts 4 rows into")
    assert (project.rows(), fits()) == ([], True)
    sign(tab, "Amend").click()
    expect(tab.locator(".deliveries")).to_contain_text("An amendment of delivery 1")
    assert project.rows()[-1] == ["4", "d"]


def test_an_undo_is_refused_after_a_new_delivery_and_a_double_click_undoes_once(project, tab):
    project.declare().load(GOOD)
    follow(tab, "Desk", "p", "a.csv", "Undo…")
    button = sign(tab, "Undo")
    project.load(BAD)
    button.click()
    expect(tab.get_by_text("Another delivery of a.csv has arrived")).to_be_visible()
    follow(tab, "Back to a.csv", "Undo…")
    expect(tab.locator(".verdict")).to_contain_text("This takes 3 rows out of out/a.csv, and puts 2 back.")
    sign(tab, "Undo").dblclick()
    expect(tab.locator(".decisions li")).to_have_count(1)
    assert len(project.rows()) == 2


def test_an_undone_file_is_loaded_again(project, tab):
    project.declare().load(GOOD)
    Feed(project.file).undo("a.csv")
    tab.reload()
    follow(tab, "p", "a.csv", "Load again…")
    sign(tab, "Load again").click()
    expect(tab.locator(".verdict")).to_contain_text("This batch is loaded, with 2 rows")


def test_a_long_run_survives_a_reload_and_a_closed_tab(project, tab, monkeypatch):
    monkeypatch.setattr(pages, "PATIENCE", 0)
    expect(tab.locator("h1")).to_have_text("No feeds yet")
    project.write("slow.py", WAITING_STEP)
    project.declare(transform="{python: 'slow:wait'}").deliver(GOOD)
    follow(tab, "Desk", "p", "a.csv", "Run…")
    button, stop = sign(tab, "Run"), project.write("stop", "")
    try:
        button.click()
        expect(tab.get_by_role("status")).to_contain_text("The run that Ann asked for is running")
        tab.reload()
        other, url = tab.context.browser.new_page(), tab.url
        tab.close()
        other.goto(url)
        expect(other.get_by_role("status")).to_contain_text("The run that Ann asked for is running")
    finally:
        stop.unlink()
    expect(other.locator(".decisions li")).to_have_count(1)
    assert Feed(project.file).batch("a.csv").status.state == "loaded"


@pytest.mark.parametrize("command", ["desk", "ui"])
def test_the_commands_serve_it(project, held, page, command):  # noqa: F811
    log = project.folder / "services.log"
    with started("etl", command, "--port", str(free_port()), cwd=project.folder):
        said = wait_for("its address", lambda: log.read_text().partition("The desk is at ")[2])
        page.goto(f"{said.split()[0].rstrip('.')}/p/a.csv")
        expect(page.locator("mark")).to_have_text("four")
        expect(page.get_by_role("link", name="Open in Dagster")).to_have_count(int(command == "ui"))
