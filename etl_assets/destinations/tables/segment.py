"""A piece of what a table keeps aside: a Parquet file of records, and what tells whether it is worth reading."""

from dataclasses import dataclass

from etl_assets.core.names import natural_key

OUTRANKED, UNCHANGED, DELETES, ORIGINALS, TYPES = "outranked", "unchanged", "deletes", "originals", "types"
NOT_SHOWN = (OUTRANKED, UNCHANGED, DELETES)


@dataclass(frozen=True)
class Segment:
    """It never changes. These fields are a stored format."""

    id: str
    pipeline: str
    kind: str
    """OUTRANKED and DELETES have whole records. UNCHANGED has only what sets each apart from another of its key.
    ORIGINALS has copies of some records that are shown. A pipeline's one segment of TYPES has no record, but each
    column that it has ever filled, which of those are ignored, and the names of all the table's columns."""
    first_batch: str = ""
    last_batch: str = ""
    oldest: str = ""
    newest: str = ""
    """The least and the greatest value in the column `newest_by`, as text."""
    like_batch: str = ""
    """The batch whose records have the values of those of UNCHANGED, where the mode needs that said."""

    def may_have(self, batch: str) -> bool:
        return natural_key(self.first_batch) <= natural_key(batch) <= natural_key(self.last_batch)
