"""What the sender is told for each check of the gate."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from itertools import islice

from etl_assets.core.notices import CONFIRM, CORRECT, Notice, quoted
from etl_assets.engine import guards
from etl_assets.engine.facts import Facts
from etl_assets.engine.report.wording import Wording, records
from etl_assets.engine.unusual.findings import findings

_FILES_NAMED = 5


def _always(*notices: Notice) -> Callable[[Facts], Sequence[Notice]]:
    return lambda _: notices


nothing = _always()
name_order = _always(
    Notice(
        "The date in the file's name does not tell us which file is the latest.",
        "Send it again with the year first in its name, as in 2026-01-31.",
    )
)
earlier_version = _always(
    Notice("By its name, the file is an earlier version of one that we have already loaded.", CONFIRM)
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


def shrinking_snapshot(facts: Facts) -> Sequence[Notice]:
    one = next(one for one in facts.written if guards.shrinking([one]))
    return [Notice(f"The file has {records(one.rows)}, and the list that it replaces has {one.displaced:,}.", CONFIRM)]


def unnamed_total(facts: Facts) -> Sequence[Notice]:
    place = Wording(facts.pipeline, facts.extracted).place(guards.loading_totals(facts)[0])
    what = "The file has a row that adds up other rows, and we do not expect one."
    return [Notice(what, "Send the file without its totals, or tell us if it will always have them.", place)]


def duplicate(facts: Facts) -> Sequence[Notice]:
    return [_same_as(twin.file, twin.arrived) for _, twin in islice(guards.ledger_twins(facts), 1)]


def duplicate_in_a_table(facts: Facts) -> Sequence[Notice]:
    return [_same_as(twin.batch, twin.arrived) for _, twin in islice(guards.table_twins(facts), 1)]


def _same_as(file: str, arrived: datetime) -> Notice:
    return Notice(
        f"We have already loaded exactly this content, as {quoted(file)}, received on {arrived.day} {arrived:%B %Y}.",
        "If you meant to send another file, send that.",
    )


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
    return [Notice(what, CORRECT if facts.total.rejected else CONFIRM)]


def totals(facts: Facts) -> Sequence[Notice]:
    return facts.total_notices or [Notice("The file's totals do not agree with its records.", CONFIRM)]


def other_columns(facts: Facts) -> Sequence[Notice]:
    what = f"The file has columns that we do not know: {quoted(*facts.extracted.other_columns)}."
    return [Notice(what, "Send it without them, or tell us what they are.")]


def unusual(facts: Facts) -> Sequence[Notice]:
    wording, hides = Wording(facts.pipeline, facts.extracted), partial(facts.pipeline.plan.hides, "validate")
    found = findings(*facts.against_history(), hides, lambda name: quoted(wording.header(name)))
    return [Notice(f"The file differs from the earlier ones: {finding}.", CONFIRM) for finding in found]


def repeats(facts: Facts) -> Sequence[Notice]:
    wording = Wording(facts.pipeline, facts.extracted)

    def file_of(batch: str) -> str:
        live = facts.session.store.read(batch).live
        return live.file if live else batch

    return [
        Notice(
            f"Values that must be unique were also in an earlier file: {one.count:,}"
            + "".join(f" under {quoted(wording.header(name))}" for name in wording.sources("load", one.column)[:1])
            + (f". See {quoted(*map(file_of, one.batches[:_FILES_NAMED]))}." if one.batches else "."),
            "Leave out the records that you have sent before, or correct their values, and send the file again.",
            one.place and f"first on {one.place}",
        )
        for one in facts.repeats
    ]
