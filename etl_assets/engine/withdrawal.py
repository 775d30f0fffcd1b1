"""Takes a batch's rows out of a destination, unless that would bring back a repeat under `unique: table`."""

from collections.abc import Callable, Sequence

from etl_assets.core.errors import Failed
from etl_assets.destinations.contract import Destination, Receipt, Repeats, UniqueColumns
from etl_assets.engine.session import Session


def _unfinished(repeats: str) -> Exception:
    return Failed(
        f"The undo waits, since it would bring a repeat back. {repeats} Correct or undo the other batch first"
    )


def stage_withdrawal(
    session: Session, destination: Destination, receipt: Receipt, refusal: Callable[[str], Exception] = _unfinished
) -> None:
    """Stage the removal of a batch's rows from a destination.

    In a table with keys, the rows that the batch outranked come back. `refusal` makes the error if one is a repeat.
    """

    def refuse(repeats: Sequence[Repeats]) -> None:
        if new := [str(one) for one in repeats if one.is_new]:
            raise refusal(" ".join(new))

    if columns := session.pipeline.plan.unique_in_tables[session.destinations.index(destination)]:
        destination.withdraw_checked(receipt, session.publisher, UniqueColumns(columns, refuse))
    else:
        destination.withdraw(receipt, session.publisher)
