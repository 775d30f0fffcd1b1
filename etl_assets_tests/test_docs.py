import functools
import json
import re
import runpy
import shutil

import jsonschema
import pytest
import yaml

import etl_assets
from etl_assets import load_pipeline
from etl_assets.pipeline.schema import json_schema
from etl_assets_tests.manual import blocks, follow
from etl_assets_tests.project import REPOSITORY, command

DOCS = REPOSITORY / "docs"
RECORD = {"id": 1, "email": "a@b", "amount": 2, "status": "open", "sku": "A-1", "items": [{"part": "x", "count": 1}]}
USUAL = """
extract: inbox/*.json
validate:
  columns: {id: integer, email: text, amount: decimal, status: text, sku: text, items: json}
load: out/{stem}.json
"""
EXAMPLES = [block.text for block in blocks("docs/reference.md", "yaml")]
STEPS = [step for text in EXAMPLES if text.startswith("- ") for step in yaml.safe_load(text)]
NODE = """
from etl_assets.ops import Filter


class KeepActive(Filter):
    def filter(self, record):
        return record["status"] == "open"
"""
schema = functools.cache(json_schema)


def declare(project, fragment):
    project.deliver(json.dumps([RECORD | {"Order Date": "31/01/2026"}]), "a.json")
    project.write("reference/products.csv", "sku,name\nA-1,Anvil\n")
    project.write("cleaning.py", blocks("docs/steps.md", "python")[0].text + NODE)
    sections = {part.partition(":")[0]: part for part in re.split(r"\n(?=\w)", f"{USUAL}{fragment}")}
    project.write("p.yaml", "\n".join(sections.values()))
    jsonschema.validate(yaml.safe_load(project.file.read_text()), schema())


def run_with(project, fragment):
    declare(project, fragment)
    return [(result.status, result.counts.loaded) for result in project.run()]


def test_the_tutorial(tmp_path):
    follow("docs/tutorial.md", tmp_path)


def test_the_readme(tmp_path):
    shutil.copytree(REPOSITORY / "pipelines/inbox/orders", tmp_path / "inbox")
    follow("README.md", tmp_path)


def test_the_commands_for_ci(project):
    project.declare().file.rename(project.folder / "orders.yaml")
    for number, month in enumerate(("jan", "mar")):
        project.deliver(f"id,v\n{number},a\n", f"{month}.csv")
    follow("docs/ci.md", project.folder)
    assert len(project.rows()) == 2


@pytest.mark.parametrize(
    "fragment",
    [
        block.text
        for page in ("pipeline-file", "steps", "expressions", "deliveries", "unattended", "checks")
        for block in blocks(f"docs/{page}.md", "yaml")
    ],
    ids=lambda text: text.partition(":")[0],
)
def test_each_fragment_runs(project, monkeypatch, fragment):
    monkeypatch.setenv("ALERT_URL", "json://127.0.0.1")
    assert run_with(project, fragment) == [("loaded", 1)]


@pytest.mark.parametrize("step", [step for step in STEPS if "http" not in step], ids=lambda step: next(iter(step)))
def test_each_steps_example_runs(project, step):
    load = json.dumps({"destination": "out/{stem}.json", "preprocess": [step]})
    assert run_with(project, f"inputs: {{products: reference/products.csv}}\nload: {load}") == [("loaded", 1)]


@pytest.mark.parametrize(
    "example",
    [text for text in EXAMPLES if text.startswith("- http") or not text.startswith("- ")],
    ids=lambda text: text.partition(":")[0],
)
def test_the_references_other_examples_load(project, monkeypatch, example):
    """They are not run, since several name a server."""
    for name in re.findall(r"\$\{(\w+)", example):
        monkeypatch.setenv(name, "a-made-up-secret")
    declare(project, f"enrich:\n{example}" if example.startswith("- ") else example)
    assert load_pipeline(project.file).name == "p"


def test_the_python_examples_run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.deliver("id,email,amount\n1,A@B,2.5\n")
    runpy.run_path(project.write("example.py", blocks("docs/pipeline-file.md", "python")[0].text))
    assert json.loads((project.folder / "out/a.json").read_text()) == [{"id": 1, "email": "a@b"}]


def test_every_link_leads_somewhere():
    broken = []
    for page in (REPOSITORY / "README.md", *DOCS.rglob("*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.exists() else []
            anchors = ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]
            broken += [] if target.exists() and anchor in anchors else [(page.name, file, anchor)]
    assert broken == []


def test_the_contents_list_every_page():
    listed = re.findall(r"\]\(([^)#]+\.md)\)", (DOCS / "README.md").read_text())
    assert {str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md")} - {"README.md", *listed} == set()


def test_the_example_pipelines(tmp_path):
    folder = shutil.copytree(
        REPOSITORY / "pipelines", tmp_path / "pipelines", ignore=shutil.ignore_patterns(".etl", "out")
    )
    assert [result.status for result in etl_assets.run(folder / "orders.yaml")] == ["loaded", "loaded", "held"]
    assert command("python", "pipelines/minimal_pipeline.py", cwd=tmp_path).stdout.count(": loaded") == 3
    sent, written = (json.loads((folder / part / "minimal/batch_2.json").read_text())[1] for part in ("inbox", "out"))
    assert written.items() >= (sent | {"email": sent["email"].lower(), "amount": written["amount"]}).items()
    assert (written["amount"], written["region_name"] != "Unknown") == (pytest.approx(sent["amount"], abs=0.0051), True)
