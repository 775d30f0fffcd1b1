import pytest

from etl_assets_tests.destinations.warehouse import KINDS, Warehouse, warehouse_in


@pytest.fixture
def sqlite(tmp_path):
    return Warehouse(tmp_path)


@pytest.fixture
def postgres(tmp_path, postgres_url):
    return Warehouse(tmp_path, postgres_url)


def _one_of(*kinds):
    @pytest.fixture(params=kinds)
    def one(request, tmp_path):
        return warehouse_in(tmp_path, request.param, request)

    return one


anywhere = _one_of(*KINDS)
database = _one_of("sqlite", "postgres", "duckdb")
warehouse = _one_of("sqlite", "postgres")
"""A database with triggers, savepoints and foreign keys that act."""
lake = _one_of("delta", "iceberg")
duck = _one_of("duckdb")
delta = _one_of("delta")
iceberg = _one_of("iceberg")
