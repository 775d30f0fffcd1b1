"""What Dagster loads: every pipeline in ETL_PIPELINES, by default ./pipelines."""

import os

from etl_assets.orchestration.collector import kept_for_good

with kept_for_good():
    from etl_assets.orchestration.build import build_definitions
    from etl_assets.orchestration.executors import executor_for
    from etl_assets.orchestration.settings import pipelines_folder
    from etl_assets.pipeline.loader import pipeline_files

defs = build_definitions(pipeline_files(pipelines_folder()), executor=executor_for(os.environ.get("ETL_CELERY_URL")))
