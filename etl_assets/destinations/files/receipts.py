"""Keeps a file's receipt in an extended attribute, which a rename carries along with the content."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from etl_assets.destinations.contract import Receipt

_ATTRIBUTE = "user.etl_assets.receipt"


def attach(receipt: Receipt, path: Path) -> None:
    """Where the file system has no room for it, the file carries no receipt."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, json.dumps(receipt.as_texts()).encode())


def attached(path: Path) -> Receipt | None:
    if sys.platform == "linux":
        with suppress(OSError, ValueError, KeyError):
            return Receipt.from_texts(json.loads(os.getxattr(path, _ATTRIBUTE)))
    return None
