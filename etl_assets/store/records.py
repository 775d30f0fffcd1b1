"""The records that a batch's manifest is made of: its deliveries, what came of them, and who decided what.

The fields are the stored format: add some, with defaults; rename none. Only a manifest's transitions set them.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from etl_assets.columns.warnings import Warned
from etl_assets.core.counts import Counts
from etl_assets.core.notices import Notice
from etl_assets.formats.contract import SkippedLine

Status = Literal["pending", "loaded", "incomplete", "held", "failed"]
UNUSUAL = "unusual"
"""The cause of a hold or a warning for an unusual batch."""


def sent_hash_in(digest: str) -> str:
    """The hash of the sender's bytes. That of an amended delivery is this, a plus sign, and its overlay's."""
    return digest.partition("+")[0]


class Entry(Struct, kw_only=True, omit_defaults=True):
    pass


class ColumnFigures(Entry):
    """Of a column's valid rows. A batch is unusual if these are far from those of the batches before it."""

    blanks: int = 0
    zeros: int = 0
    negatives: int = 0
    deletes: int = 0
    """The rows that those three counts leave out, since they are deletes and have no use for the column."""
    numbers: int = 0
    """About how many of its values are numbers other than zero."""
    size: float = 0.0
    """The mean of the natural logarithms of those, without their signs."""
    spread: float = 0.0
    """The standard deviation of those logarithms."""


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
    headers: dict[str, list[str]] = {}
    """What the file calls each declared column."""
    numbering: str = "line"
    first_record: int = 0
    """What the sender calls the place of a record."""
    parts: list[str] = []
    """The sheets or members that were read, in order, if the pipeline has parts."""
    left_out: list[str] = []
    """Those that were not read, and have the declared columns."""
    unnamed_totals: list[tuple[str, int]] = []
    """The part and line of each record that looks like the total of others."""
    skipped: list[SkippedLine] = []
    skipped_in_all: int = 0
    """The list has only the first thousand of each kind."""
    content: str = ""
    """The hash of the unpacked bytes, if the delivery is packed."""
    fetched: dict[str, str] = {}
    """The hashes of the remote inputs that it used."""
    wrong_totals: list[str] = []
    """In words, each of `totals` that validate found false or unknown."""
    total_notices: list[Notice] = []
    """The same, for the sender."""
    warned: dict[str, Warned] = {}
    """Each of `warnings` that a valid row set off."""
    figures: dict[str, ColumnFigures] = {}
    """Of each column that validate measured, unless it is sensitive."""
    deletes: int = 0
    """The valid records that meet `delete_when`, if validate can tell."""
    last_line_end: bool | None = None
    """Whether extract found one, in a format that is text."""


class ProblemKind(Entry):
    stage: str
    column: str | None
    rule: str
    count: int
    messages: list[str] = []
    """The first few different ones, with their advice for an engineer. None of a step, which could quote a value."""


class Output(Entry):
    destination: str
    rows: int
    removed: int = 0
    outranked: int = 0


class FileEntry(Entry):
    """A file that a batch was written to, or was about to be."""

    destination: str
    """As it was declared."""
    path: str = ""
    """That with its placeholders filled in. Empty if the batch had no rows to fill them from, and so no file."""
    identity: str = ""
    """The key of its claim."""


class Release(Entry):
    by: str
    reason: str
    at: datetime
    causes: list[str]
    rejected: dict[str, int]
    """The rejects that had been reported, by stage. The gate forgives no more than these."""
    repeats: list[str] = []
    """The marks of the repeats under `unique: table` that had been reported. The gate forgives no others."""


class Amendment(Entry):
    """A person's changes to rejected records. The values are not in the ledger, but in the delivery's overlay."""

    number: int
    """Of the delivery that it made."""
    by: str
    reason: str
    at: datetime
    changed: int
    dropped: int
    overlay: str
    """The hash of the overlay, which has the changes of the amendments before it too."""
    selection: str
    """Stands for the keys that chose the records, under which alone its lines mean the same ones."""

    def __str__(self) -> str:
        return f"Amended by {self.by} on {self.at:%Y-%m-%d %H:%M} UTC: {self.reason}"


class Decision(Entry):
    """Who did what to a batch, and why."""

    action: str
    """undo, run or resend. Releases and amendments stay with their deliveries, and are only shown in this form."""
    by: str
    reason: str
    at: datetime
    deliveries: list[int] = []
    """The numbers of those that it was about."""


class Run(Entry):
    at: datetime
    status: str
    version: str
    id: str = ""


class Outcome(Entry):
    status: Status = "pending"
    message: str = ""
    brief: str = ""
    """The message without what it quotes, if it quotes a file or a user's error."""
    counts: Counts = Counts()
    version: str = ""
    """Of the pipeline, with its functions and local inputs."""
    gate_version: str = field(default="", name="terms")
    """The version, with the guards and limits, which change no row but can change whether a batch is held."""
    causes: list[str] = []
    """The holds that a release would lift. None if the batch is not held, or is held for good."""
    repeats: list[str] = []
    """The marks of the repeats under `unique: table` that hold it."""
    warnings: dict[str, str] = {}
    """What the gate's checks found that deserves a look, by their cause."""
    notices: list[Notice] = []
    """Why it is held, for the sender."""
    cautions: list[Notice] = []
    """The warnings, for the sender."""
    outputs: list[Output] = []
    problems: list[ProblemKind] = []
    at: datetime | None = None
    tries: int = 0
    """Runs in a row, under this gate version, that ended in this status."""

    @property
    def published(self) -> bool:
        """Whether the rows reached the destinations, with or without every remote answer."""
        return self.status in ("loaded", "incomplete")


class DeliverySummary(Entry):
    number: int
    file: str
    """Its name as sent."""
    hash: str
    size: int
    arrived: datetime
    outcome: Outcome
    origin: str = ""
    """The name under which the source offered it."""
    resent: bool = False
    """It is known to be a new arrival, though its bytes may have come before."""
    releases: list[Release] = []
    amends: int | None = None
    """If an amendment made it, the number of the sender's delivery, whose kept copy it shares."""
    amendments: list[Amendment] = []
    """All that are laid over that copy, oldest first."""
    was_published: bool = False
    published_rows: int | None = None
    """It outlasts a later outcome that leaves those rows where they are."""
    published_content: str = ""
    undone: bool = False
    pruned: bool = False

    @property
    def sent_number(self) -> int:
        return self.amends or self.number

    @property
    def sent_hash(self) -> str:
        return sent_hash_in(self.hash)

    @property
    def loaded(self) -> int:
        """How many rows it had when it was last published."""
        return self.outcome.counts.loaded if self.published_rows is None else self.published_rows

    @property
    def unusual(self) -> str:
        """What is unusual about it, unless a release has answered that."""
        answered = any(UNUSUAL in release.causes for release in self.releases)
        return "" if answered else self.outcome.warnings.get(UNUSUAL, "")

    @property
    def content(self) -> str:
        """The hash of the unpacked bytes, as far as a publication has shown it."""
        return self.published_content or self.sent_hash


class Delivery(DeliverySummary):
    stages: dict[str, StageRecord] = {}
    """Those of the run that `outcome` tells of."""
    partial: dict[str, StageRecord] = {}
    """Those of later subsets that came to no outcome of their own."""
    runs: list[Run] = []

    @property
    def records(self) -> list[StageRecord]:
        return [*self.stages.values(), *self.partial.values()]


class Sighting(Entry):
    """What a file in the source held when it was last looked at."""

    hash: str
    signature: str | None = None
