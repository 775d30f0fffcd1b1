import re
import shutil

import dagster as dg
import pytest

from etl_assets import load_pipeline
from etl_assets_tests.project import REPOSITORY

CLEANING = """
from etl_assets.ops import Filter, Transformer

class KeepActive(Filter):
    def filter(self, item): ...

class Convert(Transformer):
    def transform(self, item): ...
"""


def examples(page, language):
    return re.findall(rf"```{language}\b.*?\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


def test_the_python_examples_run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    shutil.copy(REPOSITORY / "pipelines/orders.yaml", project.write("pipelines/orders.yaml", ""))
    names = {"__name__": __name__}
    for example in examples("ops.md", "python"):
        exec(example, names)
    dg.Definitions.validate_loadable(names["defs"]())


@pytest.mark.parametrize(
    "example", examples("ops.md", "yaml") + examples("remote.md", "yaml"), ids=lambda text: text[:6]
)
def test_the_yaml_examples_load(project, monkeypatch, example):
    for name in re.findall(r"\$\{(\w+)", example):
        monkeypatch.setenv(name, "dummy")
    project.write("cleaning.py", CLEANING)
    extract = "" if example.startswith("extract") else "extract: inbox/*\n"
    project.file.write_text(f"{extract}{example}validate: {{columns: {{id: text}}}}\nload: out/{{stem}}.csv\n")
    assert load_pipeline(project.file).name == "p"
