"""The gate: one list of checks on a whole batch, each from facts to a reason for holding it or for a warning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Literal

from etl_assets.core.counts import Counts, counted
from etl_assets.core.errors import Held
from etl_assets.core.notices import UNEXPLAINED, Notice
from etl_assets.destinations.contract import Repeats
from etl_assets.engine import doubts, guards
from etl_assets.engine.facts import Facts
from etl_assets.engine.report import holds as told
from etl_assets.engine.unusual.findings import in_words
from etl_assets.pipeline.sections import Gate
from etl_assets.store.records import UNUSUAL

Point = Literal["validated", "counted", "locked", "writing", "staged"]
"""When the gate is asked: after validate; after any later stage; in the destinations' turn; by a table that has
found repeats, before it writes; and before the destinations' commit."""
UNIQUE = "unique"


@dataclass(frozen=True)
class Check:
    """One check of a whole batch. `reason` returns what is wrong, or nothing if the batch passes."""

    cause: str
    """Its name in the ledger and, for a guard, under `guards`."""
    at: tuple[Point, ...]
    reason: Callable[[Facts], str | None]
    release: Literal["lifts", "forgives", "refused"] = "lifts"
    """A release lifts the check; or the check stays, for what had not been reported; or none is possible."""
    warns: bool = False
    """Its reason is a warning of the batch, whether or not it holds it, and also after a release."""
    holds: Callable[[Facts], bool] = lambda _: True
    tells: Callable[[Facts], Sequence[Notice]] = lambda _: [UNEXPLAINED]
    """What the report says in place of the reason, which is for engineers."""


class Closed(Held):
    """The gate holds the batch after `stage`. It has all the reasons, so that one release can lift them together."""

    def __init__(self, facts: Facts, reasons: Mapping[Check, str], for_sender: Sequence[Notice]) -> None:
        super().__init__(" ".join(reasons.values()), for_sender=for_sender)
        self.stage = list(facts.counts)[-1]
        self.repeats = [one.mark for one in _unforgiven_repeats(facts)]
        final = any(check.release == "refused" for check in reasons)
        self.causes = [] if final else list(dict.fromkeys(check.cause for check in reasons))


def ask(facts: Facts, point: Point) -> None:
    """Run the checks of this point, and add their warnings to the facts. Raises Closed if any holds the batch."""
    waived = facts.pipeline.guards.off.union(*(release.causes for release in facts.delivery.releases))

    def holds(check: Check) -> bool:
        return check.holds(facts) and not (check.release == "lifts" and check.cause in waived)

    due = [check for check in CHECKS if point in check.at and (check.warns or holds(check))]
    found = {check: reason for check in due if (reason := check.reason(facts))}
    facts.warnings.update({check.cause: reason for check, reason in found.items() if check.warns})
    notices = {check: check.tells(facts) for check in found}
    facts.cautions.update({check.cause: notices[check] for check in found if check.warns})
    if reasons := {check: reason for check, reason in found.items() if holds(check)}:
        raise Closed(facts, reasons, [notice for check in reasons for notice in notices[check]])


def error_rate(gate: Gate, counts: Counts) -> str | None:
    rejected, read = counts.rejected, max(counts.read, 1)
    if not rejected or rejected < gate.max_error_rate * read:
        return None
    return (
        f"{rejected:,} of {read:,} records ({_percent(Decimal(rejected) / read)}) were rejected, "
        f"and max_error_rate allows less than {_percent(gate.max_error_rate)}."
    )


def error_count(gate: Gate, counts: Counts) -> str | None:
    if gate.max_errors is None or counts.rejected <= gate.max_errors:
        return None
    rejected = counted(counts.rejected, "record was", "records were")
    return f"{rejected} rejected, and max_errors allows {gate.max_errors:,}."


def too_few_rows(gate: Gate, counts: Counts) -> str | None:
    if counts.valid >= gate.min_rows:
        return None
    return f"{counted(counts.valid, 'row is', 'rows are')} valid, and min_rows asks for {gate.min_rows:,}."


LIMITS: Sequence[Callable[[Gate, Counts], str | None]] = (error_rate, error_count, too_few_rows)
"""The checks that need nothing but counts."""


def _on_counts(limit: Callable[[Gate, Counts], str | None]) -> Callable[[Facts], str | None]:
    return lambda facts: limit(facts.pipeline.validation.gate, _unforgiven(facts))


def _unforgiven(facts: Facts) -> Counts:
    """The counts without the rejects that a release has accepted. What is rejected later is judged afresh."""
    forgiven = sum(
        min(counts.rejected, max((release.rejected.get(stage, 0) for release in facts.delivery.releases), default=0))
        for stage, counts in facts.counts.items()
    )
    return facts.total + Counts(read=-forgiven, rejected=-forgiven)


def _error_rate(facts: Facts) -> str | None:
    """Check `max_error_rate` by records, since a step such as `explode` can make several rejects of one."""
    counts = _unforgiven(facts)
    if facts.total.added and counts.rejected:
        faulty = facts.rejected_records()
        rejected = min(counts.rejected, faulty)
        counts = Counts(read=facts.total.read - (faulty - rejected), rejected=rejected)
    return error_rate(facts.pipeline.validation.gate, counts)


def _rejects_would_delete(facts: Facts) -> str | None:
    """Hold a snapshot with rejects, unless the gate allows some: each would remove its row from the table."""
    gate, counts, delivery = facts.pipeline.validation.gate, _unforgiven(facts), facts.delivery
    if not counts.rejected or gate.model_fields_set & {"max_error_rate", "max_errors"} or _error_rate(facts):
        return None
    as_before = delivery.was_published and facts.total.remaining >= delivery.loaded
    if as_before or not any(destination.absence_deletes for destination in facts.session.destinations):
        return None
    return (
        f"{counts.rejected:,} of {counts.read + counts.added:,} records were rejected, and each would be missing "
        'from a table that takes absence for deletion. To allow that, state "max_error_rate" or "max_errors" under '
        "validate.gate."
    )


def _other_columns(facts: Facts) -> str | None:
    names = facts.extracted.other_columns
    if facts.pipeline.validation.other_columns != "hold" or not names:
        return None
    return f"other_columns is hold, and the file has undeclared columns: {', '.join(names)}."


def _unusual(facts: Facts) -> str | None:
    if facts.pipeline.validation.gate.unusual == "ignore":
        return None
    return in_words(*facts.against_history(), partial(facts.pipeline.plan.hides, "validate"))


def _unusual_holds(facts: Facts) -> bool:
    """Whether an unusual batch is held. One that has been loaded is not held when it is run again."""
    return facts.pipeline.validation.gate.unusual == "hold" and _is_new(facts)


def _is_new(facts: Facts) -> bool:
    return not facts.was_loaded


def _repeats(facts: Facts) -> str:
    return " ".join(map(str, _unforgiven_repeats(facts)))


def _unforgiven_repeats(facts: Facts) -> list[Repeats]:
    """The repeats that hold the batch: not released ones, nor those that an earlier load of it put in the table."""
    released = {mark for release in facts.delivery.releases if UNIQUE in release.causes for mark in release.repeats}
    return [one for one in facts.repeats if (one.is_new or not facts.was_loaded) and one.mark not in released]


def _warnings(facts: Facts) -> str:
    return " ".join(map(str, facts.warned.values()))


def _percent(share: Decimal) -> str:
    return f"{share * 100:.2f}".rstrip("0").rstrip(".") + "%"


def _warning(cause: str, at: Point, reason: Callable[[Facts], str]) -> Check:
    """A check that never holds a batch."""
    return Check(cause, (at,), reason, warns=True, holds=lambda _: False, tells=told.nothing)


_ALWAYS: tuple[Point, ...] = ("validated", "counted")
CHECKS = (
    Check("max_error_rate", _ALWAYS, _error_rate, "forgives", tells=told.rejects),
    Check("max_error_rate", _ALWAYS, _rejects_would_delete, "forgives", tells=told.rejects),
    Check("max_errors", _ALWAYS, _on_counts(error_count), "forgives", tells=told.rejects),
    Check("min_rows", _ALWAYS, _on_counts(too_few_rows), tells=told.too_few),
    Check("totals", ("validated",), lambda facts: " ".join(facts.wrong_totals), tells=told.totals),
    Check("other_columns", ("validated",), _other_columns, tells=told.other_columns),
    _warning("warnings", "validated", _warnings),
    Check(UNUSUAL, ("validated",), _unusual, warns=True, holds=_unusual_holds, tells=told.unusual),
    Check("batch_order", ("validated",), guards.name_out_of_order, tells=told.name_order),
    Check("batch_order", ("validated",), guards.earlier_version, tells=told.earlier_version),
    Check("duplicate", ("validated",), guards.twin_in_the_ledger, tells=told.duplicate),
    Check("duplicate", ("validated",), guards.same_file_in_another_batch),
    Check("duplicate", ("locked",), guards.twin_in_a_table, tells=told.duplicate_in_a_table),
    Check("duplicate", ("validated", "locked"), guards.grown_file, tells=told.grown),
    Check(
        "shrinking_correction", ("validated", "locked"), guards.shrinking_correction, tells=told.shrinking_correction
    ),
    Check(UNIQUE, ("writing",), _repeats, "forgives", tells=told.repeats),
    Check("shrinking_snapshot", ("staged",), guards.shrinking_snapshot, tells=told.shrinking_snapshot),
    _warning("tied_lists", "staged", doubts.tied_lists),
    Check("batch_order", ("staged",), guards.unsortable_text),
    Check("unnamed_total", ("staged",), guards.unnamed_total, warns=True, holds=_is_new, tells=told.unnamed_total),
    Check("renamed_pipeline", ("locked",), guards.renamed_pipeline),
    Check("taken_file", ("locked", "staged"), guards.taken_file, "refused"),
    Check("taken_file", ("staged",), guards.misplaced_file, "refused"),
    Check("outdated", ("locked",), guards.outdated, "refused"),
)
