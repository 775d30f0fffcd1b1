import os

import pytest

from etl_assets_tests.remote.web import Web


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def serve():
    servers = []

    def start(answer, **options):
        servers.append(Web(answer, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def fetch(project, monkeypatch):
    monkeypatch.setattr("etl_assets.sources.http_fetch._RETRY_DELAY", 0.01)

    def run(url, extract="", columns="id: integer, v: text", **sections):
        project.declare(columns, extract=extract, **sections)
        project.file.write_text(project.file.read_text().replace("inbox/*", url))
        (result,) = project.run()
        return result

    return run
