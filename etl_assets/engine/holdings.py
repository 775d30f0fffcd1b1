"""What each destination holds of one batch, by its own word, set against what the ledger says it should."""

from dataclasses import dataclass
from datetime import UTC, datetime

from etl_assets.destinations.contract import Destination, Holding, Receipt
from etl_assets.engine.session import Session
from etl_assets.store.manifest import Delivery, Manifest


@dataclass(frozen=True)
class Place:
    """One destination's place for the batch."""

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
        """A delivery is there, and the user has not deleted all its rows."""
        rows, remaining = (self.holding.rows, self.holding.remaining) if self.holding else (0, 0)
        return bool(self.receipt and self.receipt.hash and (remaining or not rows))


class Holdings:
    """Knows of no place until `ask` is called."""

    def __init__(self, session: Session, manifest: Manifest) -> None:
        self._session, self._manifest = session, manifest
        self.places: list[Place] = []

    def ask(self) -> None:
        self.places = list(map(self._place, self._session.destinations))

    def _place(self, destination: Destination) -> Place:
        pipeline, batch = self._session.pipeline, self._manifest.batch
        holding = destination.holding(pipeline.name, batch, self._session.publisher)
        receipt = holding.receipt if holding else None
        ours = receipt and (receipt.pipeline, receipt.batch) == (pipeline.name, batch)
        return Place(destination, destination.label(pipeline.root, batch), holding, receipt if ours else None)

    def published(self, delivery: Delivery) -> None:
        """Every destination has just taken this delivery."""
        receipt = self.receipt_for(delivery, delivery.content)
        self.places = [Place(place.destination, place.label, Holding(receipt), receipt) for place in self.places]

    @property
    def _receipts(self) -> list[Receipt]:
        return [place.receipt for place in self.places if place.receipt]

    def have(self, delivery: Delivery) -> bool:
        """Whether any destination has rows of these bytes."""
        return any(place.has_rows and place.receipt and place.receipt.hash == delivery.hash for place in self.places)

    def are_stale(self, delivery: Delivery) -> bool:
        """Whether another version of the pipeline wrote the delivery somewhere, as in a restored backup."""
        versions = {receipt.version for receipt in self._receipts if receipt.hash == delivery.hash}
        return bool(versions - {"", self._session.versions.receipt})

    def foreign(self) -> list[tuple[Place, Receipt]]:
        """Where a delivery is that only another state folder knows."""
        filled = ((place, place.receipt) for place in self.places if place.has_rows and place.receipt)
        return [(place, receipt) for place, receipt in filled if not self._manifest.knows(receipt.hash)]

    def later_than(self, delivery: Delivery) -> list[tuple[Place, Receipt]]:
        return [(place, receipt) for place, receipt in self.foreign() if receipt.arrived > delivery.arrived]

    def lacking(self, delivery: Delivery) -> list[Place]:
        """Where neither all of the delivery is, nor a later one. A file without a receipt passes for it."""
        later = [place for place, _ in self.later_than(delivery)]

        def has_it(holding: Holding | None, receipt: Receipt | None) -> bool:
            if holding is None or holding.receipt is None:
                return holding is not None
            return receipt is not None and receipt.hash == delivery.hash and holding.remaining == holding.rows

        return [place for place in self.places if not has_it(place.holding, place.receipt) and place not in later]

    def forerunners(self) -> list[Delivery]:
        """The deliveries that the current one overtook. Each gets its turn, as if it had arrived alone."""
        standing = self._manifest.standing
        passed = max((one.number for one in standing if one.was_published or self.have(one)), default=0)
        return [one for one in standing[:-1] if one.number > passed and one.outcome.status in ("pending", "failed")]

    def undone_elsewhere(self) -> list[Delivery]:
        """The deliveries that a destination remembers as undone, by a state folder other than this one."""
        known = {one.hash for one in self._manifest.deliveries if one.undone}

        def is_undone(delivery: Delivery, receipt: Receipt) -> bool:
            sent_since = delivery.resent and (receipt.undone_at or receipt.arrived) < delivery.arrived
            return delivery.hash in receipt.undone and delivery.hash not in known and not sent_since

        return [one for one in self._manifest.standing if any(is_undone(one, receipt) for receipt in self._receipts)]

    def hold_undone_rows(self) -> bool:
        return any(map(self._is_undone, self._receipts))

    def _is_undone(self, receipt: Receipt) -> bool:
        manifest, good = self._manifest, self._manifest.last_good
        if not receipt.hash or (good and good.hash == receipt.hash):
            return False
        unloaded = manifest.unloaded is not None and receipt.arrived < manifest.unloaded
        return unloaded or any(one.undone and one.hash == receipt.hash for one in manifest.deliveries)

    def to_empty(self) -> list[Place]:
        """Where undone rows are, or may be. A table without any takes part too, so that it remembers the undo."""

        def is_due(place: Place) -> bool:
            if place.receipt and place.receipt.hash:
                return self._is_undone(place.receipt)
            return self._manifest.owes_undo and not place.occupant

        return list(filter(is_due, self.places))

    def receipt_for(self, delivery: Delivery | None, content: str = "") -> Receipt:
        """What to store with a delivery's rows or, without one, in the place of the rows that are withdrawn."""
        session, deliveries = self._session, self._manifest.deliveries
        digest, last = delivery.hash if delivery else "", delivery or deliveries[-1]
        undone = {one.hash for one in deliveries[delivery.number if delivery else 0 :] if one.undone}
        undone.update(each for receipt in self._receipts if digest in ("", receipt.hash) for each in receipt.undone)
        undone.discard(digest)
        return Receipt(
            session.pipeline.name,
            self._manifest.batch,
            digest,
            last.arrived,
            content=content,
            origin=last.origin,
            source=session.source_id,
            version=session.versions.receipt,
            undone=tuple(sorted(undone)),
            undone_at=datetime.now(UTC) if undone else None,
        )
