"""What the sender is told for each check of the gate."""

from collections.abc import Callable, Sequence
from functools import partial

from etl_assets.core.notices import CORRECT, Notice, quoted
from etl_assets.engine.facts import Facts
from etl_assets.engine.report.wording import Wording, records
from etl_assets.engine.unusual.findings import findings

_CONFIRM = "Tell us if the file is right as it is. If it is not, send a corrected one."


def _always(*notices: Notice) -> Callable[[Facts], Sequence[Notice]]:
    return lambda _: notices


nothing = _always()
name_order = _always(
    Notice(
        "The date in the file's name does not tell us which file is the latest.",
        "Send it again with the year first in its name, as in 2026-01-31.",
    )
)
duplicate = _always(
    Notice("We have already loaded a file with exactly this content.", "If you meant to send another file, send that.")
)
grown = _always(
    Notice(
        "The file repeats the records of the last one of this name, and adds more.",
        "Send only the new records, or tell us if each file will repeat the earlier ones.",
    )
)
shrinking_correction = _always(
    Notice(
        "The file would replace an earlier one, and has fewer than half of its records.",
        "If it is a correction, send it with all the records. If it has new records, send it under a new name.",
    )
)
shrinking_snapshot = _always(Notice("The file has fewer than half as many records as the list it replaces.", _CONFIRM))


def rejects(facts: Facts) -> Sequence[Notice]:
    total = facts.total
    return [
        Notice(
            f"We found problems in {total.rejected:,} of {records(total.read + total.added)}, "
            "which is too many to load the rest.",
            CORRECT,
        )
    ]


def too_few(facts: Facts) -> Sequence[Notice]:
    least = facts.pipeline.validation.gate.min_rows
    what = f"The file has {records(facts.total.valid)} that we can use, and we expect at least {least:,}."
    return [Notice(what, CORRECT if facts.total.rejected else _CONFIRM)]


def totals(facts: Facts) -> Sequence[Notice]:
    return facts.total_notices or [Notice("The file's totals do not agree with its records.", _CONFIRM)]


def other_columns(facts: Facts) -> Sequence[Notice]:
    what = f"The file has columns that we do not know: {quoted(*facts.extracted.other_columns)}."
    return [Notice(what, "Send it without them, or tell us what they are.")]


def unusual(facts: Facts) -> Sequence[Notice]:
    wording, hides = Wording(facts.pipeline, facts.extracted), partial(facts.pipeline.plan.hides, "validate")
    found = findings(*facts.against_history(), hides, lambda name: quoted(wording.header(name)))
    return [Notice(f"The file differs from your earlier ones: {finding}.", _CONFIRM) for finding in found]


def repeats(facts: Facts) -> Sequence[Notice]:
    wording = Wording(facts.pipeline, facts.extracted)
    return [
        Notice(
            f"Values that must be unique were also in an earlier file: {one.count:,}"
            + "".join(f" under {quoted(wording.header(name))}" for name in wording.sources("load", one.column)[:1])
            + ".",
            "Leave out the records that you have sent before, or correct their values, and send the file again.",
            one.place and f"first on {one.place}",
        )
        for one in facts.repeats
    ]
