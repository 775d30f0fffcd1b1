"""What the ledger knows of one batch. These fields are the stored format: add some, with defaults; rename none."""

from datetime import datetime
from typing import Literal

from msgspec import Raw, Struct

from etl_assets.core.counts import Counts

Status = Literal["pending", "loaded", "incomplete", "held", "failed"]


class Entry(Struct, kw_only=True, omit_defaults=True):
    pass


class StageRecord(Entry):
    """A finished stage. Unless its rows are stored, they can be made again from the delivery and `now`."""

    version: str
    now: datetime
    counts: Counts
    """What this stage alone did."""
    rows: int
    seconds: float
    schema: dict[str, str]
    folder: str = ""
    """Where its problems, and any stored rows, are."""
    problems: int = 0
    stored: bool = False
    pruned: bool = False
    notes: dict[str, int] = {}
    incomplete: int = 0
    other_columns: list[str] = []
    absent_columns: list[str] = []
    rows_above: int = 0
    fetched: dict[str, str] = {}
    """The hashes of the remote inputs that it used."""


class ProblemKind(Entry):
    stage: str
    column: str | None
    rule: str
    count: int


class Output(Entry):
    destination: str
    rows: int
    removed: int = 0
    outranked: int = 0


class Release(Entry):
    by: str
    reason: str
    at: datetime
    causes: list[str]
    rejected: dict[str, int]
    """The rejects that had been reported, by stage. The gate forgives no more than these."""


class Run(Entry):
    at: datetime
    status: str
    version: str
    id: str = ""


class Outcome(Entry):
    status: Status = "pending"
    message: str = ""
    counts: Counts = Counts()
    version: str = ""
    """Of the pipeline, with its functions and local inputs."""
    terms: str = ""
    """The version, with the guards and limits."""
    causes: list[str] = []
    """The holds that a release would lift. None if the batch is not held, or is held for good."""
    outputs: list[Output] = []
    problems: list[ProblemKind] = []
    at: datetime | None = None
    tries: int = 0
    """Runs in a row, under these terms, that ended in this status."""


class Delivery(Entry):
    number: int
    file: str
    """Its name as sent."""
    hash: str
    size: int
    arrived: datetime
    outcome: Outcome
    stages: dict[str, StageRecord] = {}
    """Those of the run that `outcome` tells of."""
    partial: dict[str, StageRecord] = {}
    """Those of later subsets that came to no outcome of their own."""
    releases: list[Release] = []
    runs: list[Run] = []
    was_published: bool = False
    undone: bool = False
    pruned: bool = False

    @property
    def records(self) -> list[StageRecord]:
        return [*self.stages.values(), *self.partial.values()]


class Sighting(Entry):
    """What a file in the source held when it was last looked at."""

    hash: str
    signature: str | None = None


class Manifest(Entry):
    batch: str
    deliveries: list[Delivery] = []
    files: dict[str, Sighting] = {}
    published: int | None = None
    """The number of the delivery that the destinations hold."""
    publishing: int | None = None
    """Set while destinations are being changed, so that a crash in between is seen and completed."""
    revision: int = 0
    """Counts the changes that Dagster should show."""
    shown: dict[str, int] = {}
    """The revision that each Dagster instance has shown."""

    @property
    def current(self) -> Delivery | None:
        return next((delivery for delivery in reversed(self.deliveries) if not delivery.undone), None)

    def delivery(self, number: int | None) -> Delivery | None:
        return self.deliveries[number - 1] if number else None

    @property
    def live(self) -> Delivery | None:
        """The delivery that the destinations hold."""
        return self.delivery(self.published)

    @property
    def last_good(self) -> Delivery | None:
        """The latest delivery that has been published and can be again."""
        return next(
            (one for one in reversed(self.deliveries) if one.was_published and not (one.undone or one.pruned)), None
        )

    @property
    def out(self) -> list[Delivery]:
        """The deliveries whose rows may be in a destination."""
        return [found for found in map(self.delivery, (self.published, self.publishing)) if found]

    @property
    def owes_undo(self) -> bool:
        return any(delivery.undone for delivery in self.out)

    @property
    def unfinished(self) -> bool:
        """Running it again, with nothing changed, may get further."""
        status = self.current.outcome.status if self.current else None
        return self.owes_undo or self.publishing is not None or status in ("pending", "failed", "incomplete")


class _BriefDelivery(Delivery):
    stages: Raw = Raw(b"{}")  # type: ignore[assignment]


class BriefManifest(Manifest):
    """With the stage records left as bytes, which makes a whole ledger several times as quick to read."""

    deliveries: list[_BriefDelivery] = []  # type: ignore[assignment]
