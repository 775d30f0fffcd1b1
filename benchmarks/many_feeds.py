"""Forty feeds beside one: loading their definitions, and `etl status`."""

import shutil
from pathlib import Path

import etl_assets
from benchmarks.deliveries import loaded
from benchmarks.measure import BIN, Entry, Settings, compare

FEEDS, _BATCHES = 40, 1000
_LOAD = (
    BIN / "python",
    "-c",
    "from etl_assets.definitions import defs; defs.get_repository_def().load_all_definitions()",
)
_STATUS = (BIN / "etl", "status")


def feeds(settings: Settings) -> None:
    """The targets are ratios of at most 2 for loading, and at most 10 for `etl status`."""
    folders = {"1 feed": settings.scratch / "one", f"{FEEDS} feeds": settings.scratch / "many"}
    one, many = folders.values()
    loaded(one, _BATCHES)
    copy(one, many, _BATCHES)
    for title, command in (("loading the definitions", _LOAD), (f"`etl status`, {_BATCHES:,} batches each", _STATUS)):
        entries = [Entry(name, command, folder, fresh=False) for name, folder in folders.items()]
        compare(title, entries, settings.rounds)


def copy(one: Path, many: Path, batches: int) -> None:
    """Each copy has the same inbox and a ledger of its own. To run them all would take a quarter of an hour."""
    shutil.copytree(one / "inbox", many / "inbox")
    for number in range(FEEDS):
        shutil.copyfile(one / "orders.yaml", many / f"orders{number}.yaml")
        shutil.copytree(one / ".etl/pipelines/orders/ledger", many / f".etl/pipelines/orders{number}/ledger")
    assert [feed.batches for feed in etl_assets.summaries(many)] == [{"loaded": batches}] * FEEDS
