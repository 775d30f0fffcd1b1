telemetry:
  enabled: false
nux:
  enabled: false

# Keeps the terminal free of a debug line for each event. The UI still shows them all.
python_logs:
  python_log_level: INFO

# SQLite, or Postgres when ETL_POSTGRES_URL is set.
storage:
  custom:
    module: etl_assets.orchestration.storage
    class: Storage
    config: {}

concurrency:
  runs:
    max_concurrent_runs: 4

run_monitoring:
  enabled: true
  start_timeout_seconds: 300
  cancel_timeout_seconds: 180
  max_runtime_seconds: 43200
  poll_interval_seconds: 60

retention:
  schedule:
    purge_after_days: 90
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30
      success: 90
