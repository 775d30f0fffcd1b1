"""What a table should hold after any history, said as plainly as can be."""

from dataclasses import dataclass, field

_BY_TIME, _DELETES = {"key": ["id"], "newest_by": "at"}, {"delete_when": "v = 'd'"}
MODES = {
    "batch": {},
    "upsert": {"mode": "upsert", **_BY_TIME, **_DELETES},
    "upsert by batch": {"mode": "upsert", "key": ["id"], "newest_by": "_batch"},
    "replace": {"mode": "replace", **_BY_TIME},
    "snapshot": {"mode": "snapshot", "newest_by": "_batch"},
    "snapshot by time": {"mode": "snapshot", "newest_by": "at"},
    "history": {"mode": "history", **_BY_TIME, **_DELETES},
    "full history": {"mode": "history", **_BY_TIME, **_DELETES, "full": True},
}
BATCHES = ["day2.csv", "day9.csv", "day10.csv"]


def lists_everything(keys):
    return keys.get("mode") == "snapshot" or keys.get("full", False)


def has_one_time(keys):
    return lists_everything(keys) and keys["newest_by"] == "at"


def is_tied(keys, rows):
    ranks = {(key, at if keys.get("newest_by") == "at" else 0) for key, at, *_ in rows}
    return keys.get("mode") in ("upsert", "history") and len(ranks) < len(set(rows))


def shown(keys, batches):
    """From rows of id, at and v for each batch, oldest name first, the rows with their batch and line."""
    records = [(*row, batch, line) for batch, rows in batches.items() for line, row in enumerate(rows, 2)]
    mode, order = keys.get("mode"), list(batches)

    def rank(record):
        return record[1] if keys["newest_by"] == "at" else 0, order.index(record[-2]), -record[-1]

    def is_delete(record):
        return "delete_when" in keys and record[2] == "d"

    if not mode or not records:
        return sorted(records)
    records.sort(key=rank)
    newest = {record[0]: record for record in records}
    if mode == "snapshot":
        return sorted(one for one in records if one[-2] == (records[-1][-2] if has_one_time(keys) else order[-1]))
    if mode == "replace":
        return sorted(one for one in records if one[-2] == newest[one[0]][-2])
    if mode == "upsert":
        return sorted(one for one in newest.values() if not is_delete(one))
    versions, current = [], {}
    for time in sorted({record[1] for record in records}):
        then = [record for record in records if record[1] == time]
        said = {one[0]: one for one in then if not keys.get("full") or one[-2] == then[-1][-2]}
        for key in {*said, *current} if keys.get("full") else said:
            new = said.get(key) if key in said and not is_delete(said[key]) else None
            if key in current and not (new and new[2] == current[key][2]):
                versions.append((*current[key], current.pop(key)[1], time))
            if new:
                current.setdefault(key, new)
    return sorted(versions + [(*record, record[1], None) for record in current.values()])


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
        self.keys = MODES[mode]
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
        may_repeat = lists_everything(self.keys) or self.loaded().get(batch) == content
        in_ledger = not may_repeat and content in [other.content for other in self.published.values()]
        in_table = not may_repeat and content in self.orphans.values()
        tied = is_tied(self.keys, content.rows)
        rounds = [{"gate": content.spoiled, "duplicate": in_ledger}, {"duplicate": in_table}, {"tie": tied}]
        found = ({cause for cause, holds in each.items() if holds} - delivery.released for each in rounds)
        return next(filter(None, found), set())

    def loaded(self):
        return self.orphans | {batch: delivery.content for batch, delivery in self.published.items()}

    def table(self):
        loaded = self.loaded()
        return shown(self.keys, {batch: loaded[batch].rows for batch in BATCHES if batch in loaded})
