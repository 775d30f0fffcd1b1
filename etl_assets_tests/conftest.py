import pytest
from hypothesis import HealthCheck, settings

from etl_assets_tests.postgres import *  # noqa: F403  Its fixtures.
from etl_assets_tests.project import Project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of a test's id. An archive holds the time, so parallel workers would collect different tests."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in ("ETL_HOME", "ETL_PIPELINES", "ETL_POSTGRES_URL", "ETL_DEFAULT_PREPROCESS", "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("ETL_DESK_URL", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
