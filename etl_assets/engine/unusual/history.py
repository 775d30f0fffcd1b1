"""The figures of a feed's last loaded batches, which cost the same to read however long its history is.

An index lists the last hundred deliveries in the order of their first load. The batch's manifest says whether an entry
still counts, so an undo or a correction has nothing to update.
"""

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from etl_assets.core.errors import Failed
from etl_assets.engine.unusual.findings import Figures
from etl_assets.engine.unusual.periods import period_of
from etl_assets.store.batch import Batch
from etl_assets.store.home import Store, replace_file
from etl_assets.store.records import ColumnFigures, Delivery, StageRecord

_INDEX = ("history", "loaded")


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[object, Figures | None]] = {}
        """By entry, with the stamp of the manifest that they are from."""

    def add(self, batch: Batch, delivery: Delivery) -> None:
        """Record that a delivery has been loaded for the first time."""
        with self._store.lock(*_INDEX):
            self._store.claim(*_INDEX, f"{delivery.number} {batch.name}", batch.scratch)

    def keep_sensitive(
        self, batch: Batch, delivery: Delivery, measured: Mapping[str, ColumnFigures], record: StageRecord
    ) -> None:
        """Keep the figures that the ledger's record leaves out."""
        if left_out := {name: one for name, one in measured.items() if name not in record.figures}:
            replace_file(self._store.sensitive_figures(batch.name, delivery.number), msgspec.json.encode(left_out))

    def before(self, batch: Batch, delivery: Delivery) -> list[Figures]:
        """The figures of the other batches, latest last.

        A delivery that is run again sees only those that it saw at first.
        """
        entries, own = self._store.claimants(*_INDEX), f"{delivery.number} {batch.name}"
        if delivery.was_published:
            entries = entries[: entries.index(own)] if own in entries else []
        self._known = {entry: self._read(entry) for entry in entries if entry.partition(" ")[2] != batch.name}
        return [figures for _, figures in self._known.values() if figures]

    def _read(self, entry: str) -> tuple[object, Figures | None]:
        number, _, name = entry.partition(" ")
        stamp = self._store.stamp(name)
        if entry in self._known and self._known[entry][0] == stamp:
            return self._known[entry]
        try:
            live = self._store.read(name).live
        except Failed:  # A damaged manifest fails its own batch, and no other.
            live = None
        if not live or live.number != int(number) or live.undone or live.outcome.status not in ("loaded", "incomplete"):
            return stamp, None
        validated = live.stages["validate"]
        return stamp, self.figures(name, live, live.stages["extract"], validated.rows, validated.figures)

    def figures(
        self, batch: str, delivery: Delivery, extracted: StageRecord, valid: int, columns: Mapping[str, ColumnFigures]
    ) -> Figures:
        """A delivery's figures: those in the ledger, and those of the sensitive columns, which are kept apart."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            kept = self._store.sensitive_figures(batch, delivery.number).read_bytes()
            columns = {**msgspec.json.decode(kept, type=dict[str, ColumnFigures]), **columns}
        return Figures(period_of(batch), extracted.counts.read, valid, columns, extracted.last_line_end)
