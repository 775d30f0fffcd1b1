"""A piece of what a table keeps aside: a Parquet file of records, and what tells whether it is worth reading."""

from dataclasses import dataclass

from etl_assets.core.names import natural_key

OUTRANKED, UNCHANGED, DELETES, TYPES = "outranked", "unchanged", "deletes", "types"


@dataclass(frozen=True)
class Segment:
    """It never changes. These fields are a stored format."""

    id: str
    pipeline: str
    kind: str
    """OUTRANKED and DELETES have whole records. UNCHANGED has only what sets each apart from another of its key.
    A pipeline's one segment of TYPES has no record, but each column that it has ever filled, and which are ignored."""
    first_batch: str = ""
    last_batch: str = ""
    oldest: str = ""
    newest: str = ""
    """The least and the greatest value in the column `newest_by`, as text."""
    like_batch: str = ""
    """The batch whose records have the values of those of UNCHANGED, where the mode needs that said."""

    def may_have(self, batch: str) -> bool:
        return self.kind != TYPES and natural_key(self.first_batch) <= natural_key(batch) <= natural_key(
            self.last_batch
        )
