"""What became of a batch in one run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from etl_assets.core.counts import Counts
from etl_assets.engine.meter import Preview
from etl_assets.store.records import Amendment, Decision, Output, ProblemKind, Release, StageRecord

Status = Literal["loaded", "unchanged", "incomplete", "held", "failed", "pending", "undone"]
DRY_RUN = "Dry run: nothing was written."


@dataclass(eq=False)
class Previews(Mapping[str, Preview]):
    """The first rows of each stage. They are read on demand, since a run keeps a result for each file of an inbox."""

    path: Path
    folders: dict[str, str]

    def __getitem__(self, stage: str) -> Preview:
        folder = self.folders[stage]
        with suppress(FileNotFoundError):
            return list(json.loads(self.path.read_bytes()).get(folder, []))
        return []

    def __iter__(self) -> Iterator[str]:
        return iter(self.folders)

    def __len__(self) -> int:
        return len(self.folders)


@dataclass(frozen=True)
class BatchResult:
    """What became of a batch in one run.

    The status is `pending` after only stages before load, and `undone` after an undo that leaves no delivery.
    """

    pipeline: str
    batch: str
    status: Status
    message: str = ""
    counts: Counts = field(default_factory=Counts)
    report: Path | None = None
    """The HTML page. The Markdown lies beside it."""
    rejects: Path | None = None
    outputs: list[Output] = field(default_factory=list)
    problems: list[ProblemKind] = field(default_factory=list)
    """Most frequent first."""
    causes: list[str] = field(default_factory=list)
    """The holds that a release would lift."""
    stages: dict[str, StageRecord] = field(default_factory=dict, repr=False)
    """The finished stages."""
    file: str = ""
    hash: str = ""
    revision: int = 0
    """Of the batch's entry in the ledger. It is 0 if the run was refused or failed, and left no word there."""
    brief: str = field(default="", repr=False)
    """The message without what it quotes, if it quotes a file or a user's error."""
    drift: Mapping[str, str] = field(default_factory=dict, repr=False)
    """How the file's columns differ from the declared ones, by the kind of difference."""
    gate_warnings: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By their cause."""
    unusual: str = field(default="", repr=False)
    """The warning that it is far from the batches before it, unless a release has answered that."""
    previews: Mapping[str, Preview] = field(default_factory=dict, repr=False)
    """The first rows of each finished stage."""
    sample: Preview = field(default_factory=list, repr=False)
    """The first rows that a dry run would load."""
    releases: list[Release] = field(default_factory=list, repr=False)
    amendments: list[Amendment] = field(default_factory=list, repr=False)
    undo: Decision | None = field(default=None, repr=False)
    """The last undo, unless a delivery has come since."""
    stale: bool = field(default=False, repr=False)
    """It was left as it was loaded, though the pipeline has changed since."""

    @property
    def state(self) -> str:
        """The batch's state as `etl status` names it, which does not tell whether this run changed anything."""
        if self.status != "unchanged":
            return self.status
        return "undone" if not (self.hash or self.counts.loaded) else "stale" if self.stale else "loaded"

    @property
    def ok(self) -> bool:
        return self.status not in ("incomplete", "held", "failed")

    @property
    def published(self) -> bool:
        return self.status in ("loaded", "unchanged", "incomplete")

    @property
    def warnings(self) -> list[str]:
        """What deserves a look, whether or not the batch is loaded."""
        return [*self.drift.values(), *self.gate_warnings.values()]

    def summary(self) -> dict[str, object]:
        """The line that `etl run --json` prints."""
        head: dict[str, object] = {"pipeline": self.pipeline, "batch": self.batch, "status": self.status}
        paths = {"report": str(self.report or ""), "rejects": str(self.rejects or "")}
        return head | asdict(self.counts) | {"message": self.message, "warnings": self.warnings} | paths

    def advice(self, most: int = 5) -> list[str]:
        """What is wrong in the main problems and, where a change to the pipeline would cure it, which."""
        said = (f"{kind.column or 'record'}, {text}" for kind in self.problems[:most] for text in kind.messages)
        return [text for text in said if text not in self.message]

    def main_problems(self, most: int = 3) -> str:
        """The most frequent kinds of problem with their counts, and without any cell value."""
        return ", ".join(f"{kind.column or 'record'} {kind.rule} ({kind.count:,})" for kind in self.problems[:most])
