"""What the ledger knows of one batch, and the transitions by which that changes. Nothing else sets a field.

The fields are the stored format: add some, with defaults; rename none.
"""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Generic, TypeVar

from msgspec import field
from msgspec.structs import replace

from etl_assets.store.records import (
    Amendment,
    Decision,
    Delivery,
    DeliverySummary,
    Entry,
    FileEntry,
    Outcome,
    Release,
    Run,
    Sighting,
    StageRecord,
)

_RUNS_KEPT, _VIEWERS_KEPT = 20, 4
D = TypeVar("D", bound=DeliverySummary)


class _State(Entry, Generic[D]):
    batch: str
    deliveries: list[D] = field(default_factory=list)
    files: dict[str, Sighting] = field(default_factory=dict)
    published: int | None = None
    """The number of the delivery that was last published."""
    publishing: int | None = None
    """Set while destinations are being changed, so that a crash in between is seen and completed."""
    unloaded: datetime | None = None
    """When all deliveries were last undone at once, those of other state folders too."""
    rows_found: int | None = None
    """What the destinations last said they have of the batch, if that is not the live delivery's count."""
    lost: bool = False
    """A table was last seen without the live delivery's receipt."""
    publications: int = 0
    """Counts the times that the batch's rows in the destinations were written or taken out."""
    revision: int = 0
    """Counts the changes that Dagster should show."""
    shown: dict[str, int] = field(default_factory=dict)
    """The revision that each Dagster instance has shown."""

    @property
    def active(self) -> list[D]:
        """The deliveries that are not undone, oldest first."""
        return [delivery for delivery in self.deliveries if not delivery.undone]

    @property
    def current(self) -> D | None:
        """The latest delivery that is not undone."""
        return next((delivery for delivery in reversed(self.deliveries) if not delivery.undone), None)

    @property
    def live(self) -> D | None:
        """The delivery that was last published."""
        return self.deliveries[self.published - 1] if self.published else None

    @property
    def loaded(self) -> int:
        """How many of the batch's rows the destinations have, as far as is known."""
        return self.rows_found if self.rows_found is not None else self.live.loaded if self.live else 0

    @property
    def last_good(self) -> D | None:
        """The latest delivery that has been published and can be again."""
        return next((one for one in reversed(self.active) if one.was_published and not one.pruned), None)

    @property
    def in_destinations(self) -> list[D]:
        """The deliveries whose rows may be in a destination."""
        return [self.deliveries[number - 1] for number in (self.published, self.publishing) if number]

    @property
    def owes_undo(self) -> bool:
        """Whether rows of an undone delivery may still be in a destination."""
        return any(delivery.undone for delivery in self.in_destinations)

    @property
    def unfinished(self) -> bool:
        """Whether running the batch again, with nothing changed, may get further."""
        status = self.current.outcome.status if self.current else None
        return self.owes_undo or self.publishing is not None or status in ("pending", "failed", "incomplete")

    @property
    def settled(self) -> D | None:
        """The current delivery, if it is completely loaded and nothing is left to finish."""
        live = self.live
        is_settled = live and live is self.current and live.outcome.status == "loaded" and not self.unfinished
        return live if is_settled else None

    def knows(self, digest: str) -> bool:
        """Whether one of the deliveries has these bytes."""
        return any(delivery.hash == digest for delivery in self.deliveries)

    def has_left(self, digest: str) -> bool:
        """Whether these bytes were undone, or another delivery was published in their place."""
        theirs = [delivery for delivery in self.deliveries if delivery.hash == digest]
        if self.live:
            return bool(theirs) and self.live.hash != digest
        return any(delivery.undone for delivery in theirs)


class Summary(_State[DeliverySummary]):
    """A manifest without its stage records, which makes a whole ledger several times as quick to read."""


class Manifest(_State[Delivery]):
    output_files: list[FileEntry] = field(default_factory=list)
    """Oldest first. Those of destinations that are no longer declared stay, so that an undo finds them."""
    decisions: list[Decision] = field(default_factory=list)

    @property
    def overtaken(self) -> list[Delivery]:
        """The deliveries that arrived together with a later one, and have not had their turn."""
        active = self.active
        if not active or active[-1].outcome.status not in ("pending", "failed"):
            return []
        passed = max((one.number for one in active if one.was_published), default=0)
        waiting = ((one, later) for one, later in pairwise(active) if one.outcome.status in ("pending", "failed"))
        return [
            one for one, later in waiting if one.number > passed and all(later.arrived < run.at for run in one.runs)
        ]

    @property
    def last_undo(self) -> Decision | None:
        """The last undo, unless a delivery has come since."""
        undos = [one for one in self.decisions if one.action == "undo"]
        is_of_latest = any(len(self.deliveries) in one.deliveries for one in undos)
        return undos[-1] if is_of_latest else None

    @property
    def restorable(self) -> Delivery | None:
        """The sender's last delivery, if it is undone and its copy is still kept."""
        last = next((one for one in reversed(self.deliveries) if not one.amends), None)
        is_back = last and self.current and self.current.sent_hash == last.hash
        return last if last and last.undone and not (last.pruned or is_back) else None

    def may_be_in(self, file: str) -> bool:
        """Whether the batch's rows may be in this output file. A manifest of format 1 lists no files."""
        listed = [entry.identity for entry in self.output_files]
        return bool(self.in_destinations) and (file in listed or not listed)

    def received(self, origin: str, sighting: Sighting, file: str, size: int, *, resend: bool) -> None:
        """A file was read. It is a new delivery if it holds other bytes than when it was last seen."""
        seen, current, live = self.files.get(origin), self.current, self.live
        self.files[origin] = sighting
        if (seen and seen.hash == sighting.hash and not resend) or (current and current.sent_hash == sighting.hash):
            return
        if live and live.sent_hash == sighting.hash and not live.undone:  # The sender has gone back to what is loaded.
            self.undone(self.deliveries[live.number :])
            return
        self._add(file, sighting.hash, size, origin, resent=resend or self.knows(sighting.hash))

    def restored(self, undone: Delivery) -> None:
        """Add a delivery with the bytes of one that was undone, as if they had been sent again."""
        self._add(undone.file, undone.hash, undone.size, undone.origin, resent=True)

    def _add(self, file: str, digest: str, size: int, origin: str, *, resent: bool) -> None:
        self.revision += 1
        self.deliveries.append(
            Delivery(
                number=len(self.deliveries) + 1,
                file=file,
                hash=digest,
                size=size,
                arrived=datetime.now(UTC),
                outcome=Outcome(),
                origin=origin,
                resent=resent,
            )
        )

    def amended(self, delivery: Delivery, amendment: Amendment) -> None:
        """Add a delivery of the same bytes for an amendment. Releases carry over, but totals are checked again."""
        releases = (replace(one, causes=[c for c in one.causes if c != "totals"]) for one in delivery.releases)
        self.revision += 1
        self.deliveries.append(
            Delivery(
                number=amendment.number,
                file=delivery.file,
                hash=f"{delivery.sent_hash}+{amendment.overlay}",
                size=delivery.size,
                # It ranks after what it amends, and before any correction that another state folder has loaded.
                arrived=delivery.arrived + timedelta(microseconds=1),
                outcome=Outcome(),
                origin=delivery.origin,
                resent=delivery.resent,
                releases=[release for release in releases if release.causes],
                amends=delivery.sent_number,
                amendments=[*delivery.amendments, amendment],
            )
        )

    def began_publishing(self, delivery: Delivery, content: str, files: list[FileEntry]) -> None:
        self.publishing = delivery.number
        self.output_files = [entry for entry in self.output_files if entry.path and entry not in files] + files
        delivery.published_content = "" if content == delivery.sent_hash else content

    def files_replaced(self, destinations: Collection[str], files: Collection[FileEntry] = ()) -> None:
        """These destinations now have no file of the batch but these."""
        self.output_files = [one for one in self.output_files if one in files or one.destination not in destinations]

    def concluded(self, delivery: Delivery, outcome: Outcome, stages: dict[str, StageRecord]) -> None:
        """An attempt ended: the delivery is published, held or failed, or has passed the stages before load."""
        last = delivery.outcome
        repeated = (last.status, last.gate_version) == (outcome.status, outcome.gate_version)
        outcome.tries = last.tries + 1 if repeated else 1
        if outcome.published:
            self.published, self.publishing, self.rows_found = delivery.number, None, None
            self.publications, self.lost = self.publications + 1, False
            delivery.was_published, delivery.published_rows = True, outcome.counts.loaded
        elif delivery.was_published:
            delivery.published_rows = delivery.loaded
        delivery.outcome, delivery.stages, delivery.partial = outcome, stages, {}
        self.revision += 1

    def rechecked(self, delivery: Delivery, stages: dict[str, StageRecord]) -> None:
        """Stages before load passed again, which overturns neither a load nor a hold."""
        delivery.partial = stages

    def ran(self, delivery: Delivery, run: Run) -> None:
        delivery.runs = [*delivery.runs, run][-_RUNS_KEPT:]

    def released(self, delivery: Delivery, by: str, reason: str) -> None:
        rejected = {stage: record.counts.rejected for stage, record in delivery.stages.items()}
        causes, now = delivery.outcome.causes, datetime.now(UTC)
        marks = delivery.outcome.repeats
        delivery.releases.append(Release(by=by, reason=reason, at=now, causes=causes, rejected=rejected, repeats=marks))
        delivery.outcome.status = "pending"
        self.revision += 1

    def decided(self, action: str, by: str, reason: str, deliveries: list[Delivery]) -> None:
        numbers, now = [delivery.number for delivery in deliveries], datetime.now(UTC)
        self.decisions.append(Decision(action=action, by=by, reason=reason, at=now, deliveries=numbers))
        self.revision += 1

    def undone(self, deliveries: list[Delivery], *, everything: bool = False) -> None:
        for delivery in deliveries:
            delivery.undone = True
        self.unloaded = datetime.now(UTC) if everything else self.unloaded
        self.revision += 1

    def withdrawn(self) -> None:
        """The rows of undone deliveries have left the destinations."""
        if self.live and self.live.undone:
            self.published, self.rows_found = None, None
        self.publishing, self.lost = None, False
        self.publications += 1
        self.revision += 1

    def found(self, rows: int) -> bool:
        """The destinations were asked, and have this many of the batch's rows. Says whether that is news."""
        if news := rows != self.loaded:
            self.rows_found = rows
            self.revision += 1
        return news

    def looked_for(self, *, lost: bool) -> None:
        """The tables were asked for the live delivery's receipt. A batch that is held shows as such either way."""
        if lost != self.lost and self.settled:
            self.revision += 1
        self.lost = lost

    def pruned(self, delivery: Delivery, *, whole: bool) -> None:
        """Its stage results are dropped or, if `whole`, its kept copy and report too."""
        for record in delivery.records:
            record.pruned = True
        if whole:
            delivery.pruned, delivery.stages, delivery.partial = True, {}, {}

    def was_shown(self, viewer: str, revision: int) -> None:
        self.shown = dict(list(self.shown.items())[1 - _VIEWERS_KEPT :]) | {viewer: revision}
