"""Batches that a release loaded turn stale unless its fingerprints can still be computed."""

from pathlib import Path

import pytest
import yaml

from etl_assets import load_pipeline
from etl_assets.pipeline import format_1

CASES = yaml.load(Path(__file__).with_name("format_1.yaml").read_text(), yaml.BaseLoader)
CLEANING = """
from etl_assets.ops import Filter
TAG = "!"
def tagged(value): return value + TAG
def first(frame): return frame.head(1)
class Keep(Filter):
    def __init__(self, least=1): self.least = least
    def filter(self, item): return item["id"] >= self.least
"""


@pytest.mark.parametrize("name", CASES)
def test_the_fingerprints_are_those_that_the_release_stored(project, name):
    declared = CASES["usual"] | CASES[name]
    stored = declared.pop("stored")
    project.write("cleaning.py", CLEANING)
    pipeline = load_pipeline(project.write("p.yaml", yaml.safe_dump(declared, sort_keys=False)))
    assert format_1.fingerprints(pipeline) == stored
