import pytest

from etl_assets_tests.destinations.warehouse import Warehouse


@pytest.fixture
def sqlite(tmp_path):
    return Warehouse(tmp_path)


@pytest.fixture
def postgres(tmp_path, postgres_url):
    return Warehouse(tmp_path, postgres_url)


@pytest.fixture(params=["sqlite", "postgres"])
def warehouse(request):
    return request.getfixturevalue(request.param)
