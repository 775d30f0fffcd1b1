"""What the modes share that choose among the records of a key.

Such a mode is given all the records that matter of some keys, and gives each a fate: it is shown, or kept aside.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import polars as pl

from etl_assets.core.errors import Held
from etl_assets.core.names import BATCH, LINE, PART, PLACE, RESERVED, natural_key
from etl_assets.core.places import places_in
from etl_assets.destinations.tables.modes.base import Mode
from etl_assets.destinations.tables.segment import DELETES, OUTRANKED, UNCHANGED
from etl_assets.destinations.tables.values import among, as_one

if TYPE_CHECKING:
    from etl_assets.destinations.tables.aside import Aside, Taken

SHOWN, ARRIVING = "shown", "arriving"
Fate = pl.Enum([SHOWN, OUTRANKED, UNCHANGED, DELETES, ARRIVING])
WAS, FATE, DELETED, LIKE = "_etl_was", "_etl_fate", "_etl_deleted", "_etl_like"
"""A record's fate so far and from now on, whether it meets `delete_when`, and the batch that has its values."""


@dataclass(frozen=True)
class Reach:
    """How far the change to one batch reaches."""

    batch: str
    is_new: bool
    """No record of an earlier delivery is there."""
    keys: pl.DataFrame | None
    """Those that the batch has or had. None stands for all."""
    vacated: pl.DataFrame | None
    """Those for which its earlier delivery had a row that is shown, or a delete. None stands for all."""
    times: pl.Series
    """The least and the greatest `newest_by` of its earlier and its new delivery. Empty if those are not known."""
    batches: pl.DataFrame
    """Each batch that is loaded after the change, oldest first: `_batch`, and its greatest `newest_by` as `time`."""
    ignored: Sequence[str]
    """Columns in which two records may differ and still say the same."""

    def has_key(self, records: pl.DataFrame) -> pl.Series:
        return everything(records) if self.keys is None else among(records, self.keys)


def everything(records: pl.DataFrame) -> pl.Series:
    return pl.repeat(True, records.height, eager=True)


class KeyedMode(Mode):
    needs: ClassVar[tuple[str, ...]] = ("key", "newest_by")
    keeps_unchanged: ClassVar[bool] = True
    """A record can be kept aside without the values that it shares with another."""

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns that tell one shown row from another. Empty if the rows of a key come and go together."""
        return self.key

    def only_null(self, reach: Reach) -> str | None:
        """A column that is null in all the shown rows that the change can affect."""
        return None

    @abstractmethod
    def due(self, aside: "Aside", reach: Reach) -> Iterator["Taken"]:
        """Take the records that the change can affect from those that are kept aside."""

    @abstractmethod
    def restored(self, unchanged: pl.DataFrame, earlier: list[pl.DataFrame], whole: pl.DataFrame) -> list[pl.DataFrame]:
        """Those records with their values again, from the `whole` records and the batch's `earlier` unchanged ones.

        Some may stay unchanged, like another record. One is dropped if the user deleted the row with its values.
        Its batch is then written again by its next run.
        """

    @abstractmethod
    def judged(self, records: pl.DataFrame, reach: Reach) -> pl.DataFrame:
        """The columns FATE, LIKE and `adds` of each record, in the same order."""

    def own_columns(self, names: Sequence[str], reach: Reach) -> list[str]:
        """Those that an unchanged record keeps."""
        return [name for name in names if name in (*self.ranking, *RESERVED, *reach.ignored)]

    def outline(self, records: pl.DataFrame, reach: Reach, *, digest: bool = True) -> pl.DataFrame:
        """What a mode needs of each record, under plain names. `digest` stands for all but `own_columns`."""
        batches = sorted(records[BATCH].unique(), key=natural_key)
        order = records[BATCH].cast(pl.Enum(batches))
        outline = {
            "key": as_one(records[list(self.key)]),
            "time": records[self.time] if self.time else order,
            "batch": order,
            "part": records[PART] if PART in records.schema else everything(records),
            "line": records[LINE],
            "was": records[WAS],
            "deleted": records[DELETED],
        }
        if digest:
            own = {*self.own_columns(records.columns, reach), *self.adds, WAS} - {*self.key}
            outline["digest"] = records[[name for name in records.columns if name not in own]].hash_rows()
        return pl.DataFrame(outline).with_row_index("at")

    def refuse_ties(self, arriving: pl.DataFrame, ignored: Sequence[str], table: str) -> None:
        """Raise Held if two records of the delivery differ and neither is newer."""
        rank = as_one(arriving[list(self.ranking)])
        if rank.n_unique() == len(rank):
            return
        values = arriving[[name for name in arriving.columns if name not in (*PLACE, *ignored)]].hash_rows()
        versions = places_in(arriving).with_columns(rank=rank, values=values).sort(places_in(arriving).columns)
        tied = versions.unique(["rank", "values"], keep="first", maintain_order=True)
        tied = tied.filter(pl.len().over("rank") > 1)
        if tied.height:
            pair = tied.filter(tied["rank"] == tied["rank"].head(1)).head(2).iter_rows(named=True)
            one, other = (f"{row['line']} of {row[PART]}" if row.get(PART) else row["line"] for row in pair)
            both = f"Lines {one} and {other}" if one != other else f"Two rows from line {one}" if one else "Two rows"
            raise Held(
                f'{both} differ, but have the same {", ".join(self.ranking)}, so table "{table}" could show only one. '
                'Add a column to "key", or choose between them with a "dedupe" step.',
                for_sender=f"{both} are about the same record and differ, and we cannot tell which of them holds.",
            )
