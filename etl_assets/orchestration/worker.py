"""The Celery application of a worker: celery -A etl_assets.orchestration.worker worker."""

import os

from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

app = make_app({"broker": os.environ["ETL_CELERY_URL"], "backend": os.environ["ETL_CELERY_URL"]})
app.conf.worker_prefetch_multiplier = 1  # A step must not wait behind a long one while another worker is idle.
execute_plan = create_task(app)
