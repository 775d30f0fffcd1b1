"""Lets the runs on one machine take turns at a table that has no lock of its own to wait for.

Nothing depends on this but their speed. Between machines, a DuckDB file has its own lock, and a lake refuses a commit
that another came before.
"""

import hashlib
import os
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from etl_assets.core.errors import Failed

PATIENCE = 120
"""Seconds to wait for a lock that another program holds."""
_TURN = 30 * 60


def take_turn(address: str, *, waits: bool = True) -> BaseFileLock:
    """The caller releases it, from any thread."""
    name = f"etl-turn-{os.getuid()}-{hashlib.sha256(os.fsencode(address)).hexdigest()[:16]}.lock"
    lock = FileLock(Path(tempfile.gettempdir(), name), thread_local=False)
    try:
        lock.acquire(timeout=_TURN if waits else 0, poll_interval=0.02)
    except Timeout:
        how_long = f"has been writing to it for {_TURN // 60} minutes" if waits else "is using it"
        raise Failed(f"another run {how_long}. Let that finish") from None
    return lock
