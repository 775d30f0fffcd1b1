"""Compares what each destination says it has of one batch with what the ledger says it should have."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from etl_assets.destinations.contract import Destination, Holding, Receipt
from etl_assets.destinations.files.storage import OutputFile
from etl_assets.engine import output_files
from etl_assets.engine.session import Session
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.store.manifest import Manifest
from etl_assets.store.records import Delivery, sent_hash_in


def file_mark(origin: str, digest: str) -> str:
    """A short text for a file's name and bytes, by which a receipt's `past` lists undone and replaced files."""
    return f"{fingerprint(origin)}:{digest[:16]}"


@dataclass(frozen=True)
class DestinationState:
    """What one destination says that it has of the batch."""

    destination: Destination
    label: str
    holding: Holding | None
    receipt: Receipt | None
    """The one that is there, if it is this batch's."""

    @property
    def occupant(self) -> Receipt | None:
        """The receipt of another batch or pipeline that wrote this file."""
        return self.holding.receipt if self.holding and not self.receipt else None

    @property
    def has_rows(self) -> bool:
        """Whether a delivery is there, and the user has not deleted all its rows."""
        rows, remaining = (self.holding.rows, self.holding.remaining) if self.holding else (0, 0)
        return bool(self.receipt and self.receipt.hash and (remaining or not rows))

    def has_all_of(self, delivery: Delivery) -> bool:
        """Whether every row of the delivery is there. A file without a receipt passes for any delivery."""
        if self.holding is None or self.holding.receipt is None:
            return self.holding is not None
        whole = self.holding.remaining == self.holding.rows
        return whole and self.receipt is not None and self.receipt.hash == delivery.hash


class Holdings:
    """The destinations' latest answers about a batch. `ask` renews them, as a run must once it has the locks."""

    def __init__(self, session: Session, manifest: Manifest) -> None:
        self._session, self._manifest = session, manifest
        self.states: list[DestinationState] = []
        """Empty until they have answered."""

    def ask(self) -> None:
        output_files.recall(self._session, self._manifest)
        self.states = list(map(self._state_of, self._session.destinations))

    def _state_of(self, destination: Destination) -> DestinationState:
        pipeline, batch = self._session.pipeline, self._manifest.batch
        holding = destination.holding(pipeline.name, batch, self._session.publisher)
        receipt = holding.receipt if holding else None
        ours = receipt and (receipt.pipeline, receipt.batch) == (pipeline.name, batch)
        label = holding.file.label if holding and holding.file else destination.label(pipeline.root, batch)
        return DestinationState(destination, label, holding, receipt if ours else None)

    def written(self, states: list[DestinationState], delivery: Delivery | None) -> None:
        """Note that these destinations have just taken the delivery or been emptied, to spare asking them again."""
        receipt = self.receipt_for(delivery, delivery.content if delivery else "")
        self.states = [
            replace(one, holding=Holding(receipt), receipt=receipt) if one in states else one for one in self.states
        ]

    @property
    def _receipts(self) -> list[Receipt]:
        return [state.receipt for state in self.states if state.receipt]

    def have(self, delivery: Delivery) -> bool:
        """Whether any destination has rows of these bytes."""
        return any(state.has_rows and state.receipt and state.receipt.hash == delivery.hash for state in self.states)

    def are_up_to_date(self, delivery: Delivery) -> bool:
        """Whether every destination has this delivery, and no file, receipt or ledger entry needs a change."""
        whole = all(state.has_all_of(delivery) for state in self.states) and self.rows() == self._manifest.loaded
        due = (self.superseded_elsewhere, self.have_undone_rows, self.outdated_receipts, self.leftovers)
        return whole and not any(work() for work in due)

    def rows(self) -> int:
        """How many of the batch's rows are loaded. The ledger's count stands unless the answers speak against it."""
        live = self._manifest.live
        if live and (not self.states or self.have(live) or any(state.has_all_of(live) for state in self.states)):
            return live.loaded
        return max((state.holding.remaining for state in self.states if state.holding), default=0)

    def are_stale(self, delivery: Delivery) -> bool:
        """Whether another version of the pipeline loaded the delivery, by the ledger or by a restored table."""
        if self._session.is_stale(delivery):
            return True
        versions = {receipt.version for receipt in self._receipts if receipt.hash == delivery.hash}
        return bool(versions - {"", self._session.versions.receipt})

    def foreign(self) -> list[tuple[DestinationState, Receipt]]:
        """The destinations that have a delivery which only another state folder knows."""
        filled = ((state, state.receipt) for state in self.states if state.has_rows and state.receipt)
        return [(state, receipt) for state, receipt in filled if not self._manifest.knows(receipt.hash)]

    def amended_elsewhere(self) -> list[tuple[DestinationState, Receipt]]:
        """Where rows have amendments that only another state folder knows, so that no file can bring them back."""
        return [(state, receipt) for state, receipt in self.foreign() if receipt.hash != sent_hash_in(receipt.hash)]

    def later_than(self, delivery: Delivery) -> list[tuple[DestinationState, Receipt]]:
        """The destinations in which another state folder has loaded a later delivery."""
        return [(state, receipt) for state, receipt in self.foreign() if receipt.arrived > delivery.arrived]

    def lacking(self, delivery: Delivery) -> list[DestinationState]:
        """The destinations that have neither all of the delivery nor a later one."""
        later = [state for state, _ in self.later_than(delivery)]
        return [state for state in self.states if not state.has_all_of(delivery) and state not in later]

    def superseded_elsewhere(self) -> list[Delivery]:
        """The deliveries that are new to this state folder, but that another one has undone or replaced."""
        manifest = self._manifest

        def is_past(delivery: Delivery, receipt: Receipt) -> bool:
            ours = (one for one in manifest.deliveries if one.was_published or one in manifest.in_destinations)
            written_here = any(one.hash == receipt.hash and one.number >= delivery.number for one in ours)
            sent_since = delivery.resent and (receipt.past_at or receipt.arrived) < delivery.arrived
            marks = {file_mark(name, seen.hash) for name, seen in manifest.files.items() if seen.hash == delivery.hash}
            return bool(marks) and marks <= set(receipt.past) and not (written_here or sent_since)

        new = (one for one in manifest.active if not self.later_than(one))
        return [one for one in new if any(is_past(one, receipt) for receipt in self._receipts)]

    def have_undone_rows(self) -> bool:
        return any(map(self._has_undone_rows, self.states))

    def _has_undone_rows(self, state: DestinationState) -> bool:
        if not (state.receipt and state.holding):
            return False
        if not state.receipt.hash:  # The table was restored without its receipts.
            return state.holding.remaining > 0
        return self._is_undone(state.receipt)

    def _is_undone(self, receipt: Receipt) -> bool:
        manifest, good = self._manifest, self._manifest.last_good
        if good and good.hash == receipt.hash:
            return False
        unloaded = manifest.unloaded is not None and receipt.arrived < manifest.unloaded
        return unloaded or any(one.undone and one.hash == receipt.hash for one in manifest.deliveries)

    def leftovers(self) -> list[OutputFile]:
        """Files to remove: those that a newer one has replaced, and undone ones at paths no longer declared."""
        replaced = [file for state in self.states if state.holding for file in state.holding.leftovers]
        if not (self.states and any(one.undone for one in self._manifest.deliveries)):
            return replaced
        in_use = {state.holding.file.identity for state in self.states if state.holding and state.holding.file}
        former = output_files.at_former_paths(self._session, self._manifest)
        return replaced + [file for file, receipt in former if self._is_undone(receipt) and file.identity not in in_use]

    def to_empty(self) -> list[DestinationState]:
        """The destinations that have undone rows, or may have. A table without any is included, to record the undo."""
        unsure = [state for state in self.states if not (state.has_rows or state.occupant) and self._manifest.owes_undo]
        return [state for state in self.states if state in unsure or self._has_undone_rows(state)]

    def receipt_for(self, delivery: Delivery | None, content: str = "") -> Receipt:
        """What to store with a delivery's rows or, without one, instead of the rows that are withdrawn."""
        session, manifest = self._session, self._manifest
        last = delivery or (manifest.deliveries[-1] if manifest.deliveries else self._receipts[0])
        past = self._past(delivery)
        return Receipt(
            session.pipeline.name,
            manifest.batch,
            delivery.hash if delivery else "",
            last.arrived,
            content=content,
            origin=last.origin or next((name for name, seen in manifest.files.items() if seen.hash == last.hash), ""),
            source=session.source_id,
            version=session.versions.receipt,
            past=tuple(sorted(past)),
            past_at=datetime.now(UTC) if past else None,
        )

    def _past(self, delivery: Delivery | None) -> set[str]:
        """The batch's files that are neither this delivery nor a later one. Unknown ones stay as the receipts say."""
        manifest = self._manifest
        to_come = {one.hash for one in manifest.active if not delivery or one.number >= delivery.number}
        own = {file_mark(name, seen.hash) for name, seen in manifest.files.items() if seen.hash not in to_come}
        told = {mark for receipt in self._receipts for mark in receipt.past}
        told |= {file_mark(one.origin, one.hash) for one in self._receipts if one.hash and one.hash not in to_come}
        known = {fingerprint(name) for name in manifest.files}
        return own | {mark for mark in told if mark.partition(":")[0] not in known}

    def outdated_receipts(self) -> list[tuple[Destination, Receipt]]:
        """New receipts for the tables whose rows are right, but whose receipt is of format 1 or misses an undo."""
        manifest, live = self._manifest, self._manifest.live
        tables = [state for state in self.states if state.destination.keeps_list]
        if not tables or not any(one.was_published for one in manifest.deliveries):
            return []
        due, found = self.receipt_for(live), []
        for state in tables:
            there = state.receipt
            if there and there.hash == due.hash and not (there.source and set(due.past) <= set(there.past)):
                found.append((state.destination, replace(due, content=there.content, version=there.version)))
            elif not (there or live) and due.past and self._session.has_receipts_in(state.destination):
                found.append((state.destination, due))
        return found
