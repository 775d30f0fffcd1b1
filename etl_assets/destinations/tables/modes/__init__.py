"""The modes, each of which says what a table shows of a pipeline's rows."""

from etl_assets.destinations.tables.modes.base import Mode
from etl_assets.destinations.tables.modes.batch import Batch
from etl_assets.destinations.tables.modes.history import History
from etl_assets.destinations.tables.modes.replace import Replace
from etl_assets.destinations.tables.modes.snapshot import Snapshot
from etl_assets.destinations.tables.modes.upsert import Upsert

__all__ = ["MODES", "Mode"]

MODES: dict[str, type[Mode]] = {
    "batch": Batch,
    "upsert": Upsert,
    "replace": Replace,
    "snapshot": Snapshot,
    "history": History,
}
