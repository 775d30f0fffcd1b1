from etl_assets_tests.files.outboxes import *  # noqa: F403  Its fixtures.
