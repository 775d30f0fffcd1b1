"""What the gate knows of a batch when it is asked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from etl_assets.columns.warnings import Warned
from etl_assets.core.counts import Counts
from etl_assets.core.notices import Notice
from etl_assets.core.places import Places, places_in
from etl_assets.core.spool import Spool
from etl_assets.destinations.contract import Repeats, Written
from etl_assets.engine.holdings import Holdings
from etl_assets.engine.session import Session
from etl_assets.engine.unusual.findings import Figures
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.store.batch import Batch
from etl_assets.store.records import ColumnFigures, Delivery, StageRecord


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What a check of the gate goes by."""

    session: Session
    batch: Batch
    delivery: Delivery
    holdings: Holdings
    counts: Mapping[str, Counts]
    """What each finished stage did, in their order."""
    extracted: StageRecord
    problems: Callable[[], Sequence[Spool]]
    """Gives the problems that the stages have found so far."""
    wrong_totals: Sequence[str]
    total_notices: Sequence[Notice]
    """`wrong_totals`, for the sender."""
    figures: Mapping[str, ColumnFigures]
    warned: Mapping[str, Warned]
    """Each of the pipeline's own `warnings` that a valid row set off."""
    warnings: dict[str, str]
    """The attempt's warnings so far, by their cause. The gate adds to them."""
    cautions: dict[str, Sequence[Notice]]
    """`warnings`, for the sender."""
    reaching_load: Spool | None
    """The places of the rows that have reached load, if a step could drop any."""
    rows: Spool | None = None
    """The rows that are about to go to a table, once it is their turn."""
    repeats: Sequence[Repeats] = ()
    """What a table has found in its columns with `unique: table`."""
    written: Sequence[Written] = ()

    @property
    def pipeline(self) -> Pipeline:
        return self.session.pipeline

    @property
    def total(self) -> Counts:
        return sum(self.counts.values(), Counts())

    def rejected_records(self) -> int:
        """How many of the file's records have a reject. A reject without a line counts as a record of its own."""
        places = [places_in(frame) for spool in self.problems() for frame in spool]
        return min(len(Places(places)) + sum(frame["line"].null_count() for frame in places), self.total.read)

    def against_history(self) -> tuple[Figures, Sequence[Figures]]:
        """This delivery's figures, and those of the batches before it."""
        history = self.session.history
        now = history.figures(self.batch.name, self.delivery, self.extracted, self.total.valid, self.figures)
        return now, history.before(self.batch, self.delivery)

    @property
    def content(self) -> str:
        """The hash of the delivery's bytes, unpacked."""
        return self.extracted.content or self.delivery.sent_hash

    @property
    def is_loaded(self) -> bool:
        """Whether these bytes are loaded as this batch already."""
        live = self.batch.manifest.live
        return (live is not None and live.sent_hash == self.delivery.sent_hash) or self.holdings.have(self.delivery)

    @property
    def was_loaded(self) -> bool:
        """Whether this delivery is loaded or ever was. Checks for a mistaken delivery do not hold it again."""
        return self.is_loaded or self.delivery.was_published

    @property
    def may_repeat(self) -> bool:
        """Whether it does no harm if another batch has the same records."""
        lists_everything = any(destination.takes_repeats for destination in self.session.destinations)
        return self.is_loaded or lists_everything or not self.total.read
