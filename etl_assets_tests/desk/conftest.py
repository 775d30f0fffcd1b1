import pytest

from etl_assets import Feed
from etl_assets.desk import pages
from etl_assets_tests.desk.serving import BAD, serving


@pytest.fixture
def desk(project, monkeypatch):
    monkeypatch.setattr(pages, "PATIENCE", 60)
    with serving(project.folder) as client:
        yield client


@pytest.fixture
def held(project):
    """The feed p, whose batch a.csv is held."""
    assert project.declare(gate="").load(BAD).status == "held"
    return Feed(project.file)
