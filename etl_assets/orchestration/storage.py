"""Dagster's own storage, chosen by one variable, which dagster.yaml alone cannot do."""

import os
import re
from collections.abc import Mapping
from typing import Any

# Dagster documents custom storage, but exports neither its base class nor its SQLite storage.
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage
from dagster._serdes import ConfigurableClassData

from etl_assets.orchestration.settings import dagster_home


class Storage(DagsterSqliteStorage):
    """Postgres if ETL_POSTGRES_URL is set, and SQLite if not."""

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]) -> Any:
        if not (url := os.environ.get("ETL_POSTGRES_URL")):
            return DagsterSqliteStorage.from_local(str(dagster_home()), inst_data)
        from dagster_postgres import DagsterPostgresStorage

        # From SQLAlchemy 2.1 on, a plain URL picks a driver that dagster-postgres cannot use.
        return DagsterPostgresStorage(re.sub("^postgres(ql)?://", "postgresql+psycopg2://", url), inst_data=inst_data)
