"""Where a run's step executes."""

import dagster as dg

from etl_assets.core.errors import missing_extra

_URL = {"env": "ETL_CELERY_URL"}


def executor_for(celery_url: str | None) -> dg.ExecutorDefinition:
    """Celery if it is set up, and else the run's own process. A pipeline is one step, so it needs no second one."""
    if not celery_url:
        return dg.in_process_executor
    try:
        from dagster_celery import celery_executor
    except ImportError:
        raise missing_extra("celery") from None
    return celery_executor.configured({"broker": _URL, "backend": _URL}, name="celery")
