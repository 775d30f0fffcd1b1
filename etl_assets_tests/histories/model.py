"""What a table should hold after any history, said as plainly as can be."""

from dataclasses import dataclass, field

MODES = {
    "batch": "",
    "upsert": "mode: upsert, key: [id], newest_by: at",
    "upsert by batch": "mode: upsert, key: [id], newest_by: _batch",
    "snapshot": "mode: snapshot, newest_by: _batch",
}
BATCHES = ["day2.csv", "day9.csv", "day10.csv"]


@dataclass(frozen=True)
class Content:
    rows: tuple
    spoiled: bool
    """It ends with a bad record, which closes the gate."""

    @property
    def text(self):
        return "id,at,v\n" + "".join(f"{key},{at},{v}\n" for key, at, v in self.rows) + "x,0,x\n" * self.spoiled


@dataclass(eq=False)
class Delivery:
    content: Content
    causes: set = field(default_factory=set)
    released: set = field(default_factory=set)
    was_published: bool = False


class Model:
    """Each batch is a stack of deliveries, of which at most one is published.

    Once the state folder is lost, a published delivery is an orphan: only the table has it.
    """

    def __init__(self, mode):
        self.mode = mode
        self.stacks = {batch: [] for batch in BATCHES}
        self.published, self.orphans = {}, {}

    def arrive(self, batch, content):
        stack, live = self.stacks[batch], self.published.get(batch)
        if live and live.content == content:
            self._drop(batch, stack.index(live) + 1)
        elif not stack or stack[-1].content != content:
            stack.append(Delivery(content))

    def undo(self, batch):
        loaded_before = [at for at, delivery in enumerate(self.stacks[batch][:-1], 1) if delivery.was_published]
        self._drop(batch, max(loaded_before, default=0))

    def _drop(self, batch, start):
        if self.orphans.get(batch) in [delivery.content for delivery in self.stacks[batch][start:]]:
            del self.orphans[batch]
        del self.stacks[batch][start:]

    def lose_the_state_folder(self):
        self.orphans, self.published = self.loaded(), {}
        self.stacks = {batch: [] for batch in BATCHES}

    def run(self, batch):
        """Publish the top of the stack if nothing holds it, and say whether all is well."""
        stack = self.stacks[batch]
        if stack and stack[-1] is not self.published.get(batch):
            stack[-1].causes = self._causes(batch, stack[-1])
            if not stack[-1].causes:
                self.published[batch], stack[-1].was_published = stack[-1], True
                self.orphans.pop(batch, None)
        if self.published.get(batch) not in stack:
            self.published.pop(batch, None)
        return not stack or not stack[-1].causes

    def _causes(self, batch, delivery):
        """The gate is asked before the table is, and the table before the rows are written."""
        content = delivery.content
        may_repeat = self.mode == "snapshot" or self.loaded().get(batch) == content
        in_ledger = not may_repeat and content in [other.content for other in self.published.values()]
        in_table = not may_repeat and content in self.orphans.values()
        ranks = {(key, at if self.mode == "upsert" else 0) for key, at, _ in content.rows}
        tied = self.mode.startswith("upsert") and len(ranks) < len(set(content.rows))
        rounds = [{"gate": content.spoiled, "duplicate": in_ledger}, {"duplicate": in_table}, {"tie": tied}]
        found = ({cause for cause, holds in each.items() if holds} - delivery.released for each in rounds)
        return next(filter(None, found), set())

    def loaded(self):
        return self.orphans | {batch: delivery.content for batch, delivery in self.published.items()}

    def table(self):
        loaded = self.loaded()
        rows = [
            (*row, batch, line)
            for batch in BATCHES
            if batch in loaded
            for line, row in enumerate(loaded[batch].rows, 2)
        ]
        if self.mode == "snapshot":
            rows = [row for row in rows if row[3] == rows[-1][3]]
        if self.mode.startswith("upsert"):
            rows.sort(key=lambda row: (row[1] if self.mode == "upsert" else 0, BATCHES.index(row[3]), -row[4]))
            rows = {row[0]: row for row in rows}.values()
        return sorted(rows)
