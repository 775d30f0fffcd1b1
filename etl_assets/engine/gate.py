"""The one function that says what the gate makes of a batch's counts."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from etl_assets.core.counts import Counts
from etl_assets.core.errors import Held
from etl_assets.pipeline.sections import Gate
from etl_assets.store.manifest import Release


def verdict(gate: Gate, stages: Mapping[str, Counts], releases: Sequence[Release] = ()) -> list[Held]:
    """Why the gate is closed to the stages so far. It is open if there is no reason.

    A release takes the rejects that had been reported out of the sums, and what is rejected later is judged afresh.
    """
    total = sum(stages.values(), Counts())
    forgiven = sum(
        min(counts.rejected, max((release.rejected.get(stage, 0) for release in releases), default=0))
        for stage, counts in stages.items()
    )
    rejected, read = total.rejected - forgiven, max(total.read - forgiven, 1)
    reasons = []
    if rejected and rejected >= gate.max_error_rate * read:
        message = (
            f"{rejected:,} of {read:,} records ({_percent(Decimal(rejected) / read)}) were rejected, "
            f"and max_error_rate allows less than {_percent(gate.max_error_rate)}."
        )
        reasons.append(Held(message, cause="max_error_rate"))
    if gate.max_errors is not None and rejected > gate.max_errors:
        message = f"{rejected:,} records were rejected, and max_errors allows {gate.max_errors:,}."
        reasons.append(Held(message, cause="max_errors"))
    if total.valid < gate.min_rows and not any("min_rows" in release.causes for release in releases):
        reasons.append(
            Held(f"{total.valid:,} rows are valid, and min_rows asks for {gate.min_rows:,}.", cause="min_rows")
        )
    return reasons


def _percent(share: Decimal) -> str:
    return f"{share * 100:.2f}".rstrip("0").rstrip(".") + "%"


class Closed(Held):
    """All the reasons for which a batch stops after `stage`, so that one release can lift them together."""

    def __init__(self, stage: str, reasons: Sequence[Held]) -> None:
        super().__init__(" ".join(map(str, reasons)))
        self.stage = stage
        self.causes = [reason.cause for reason in reasons if reason.cause]
