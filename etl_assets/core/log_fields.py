"""The fields that a log record was given besides its message."""

import logging
from typing import Any

_USUAL = {*vars(logging.makeLogRecord({})), "message"}


def fields_of(record: logging.LogRecord) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if key not in _USUAL}
