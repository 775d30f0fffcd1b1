"""`mode: history`: the table shows each version of each key, with the time for which it was valid (SCD2)."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from etl_assets.core.names import BATCH
from etl_assets.destinations.tables.modes.keyed import DELETED, FATE, LIKE, SHOWN, WAS, Fate, KeyedMode, Reach
from etl_assets.destinations.tables.segment import DELETES, NOT_SHOWN, OUTRANKED, UNCHANGED
from etl_assets.destinations.tables.values import as_one, typed

if TYPE_CHECKING:
    from etl_assets.destinations.tables.aside import Aside, Taken

VALID_FROM, VALID_TO = "_valid_from", "_valid_to"


class History(KeyedMode):
    """Shows every version of each key, with its period in `_valid_from` and `_valid_to` (SCD2).

    A version shows its first record. The others are unchanged: they have the values of the version at their time.

    A change affects nothing before the first time that its batch has or had. With `full`, it also affects nothing
    after the batch that follows. Only the records in that window are looked at, with the version that leads into it.
    """

    allows: ClassVar[tuple[str, ...]] = ("full", "delete_when", "ignore")
    adds: ClassVar[tuple[str, ...]] = (VALID_FROM, VALID_TO)
    word_for_unchanged: ClassVar[str] = "unchanged"

    @property
    def lists_everything(self) -> bool:
        return self.full

    @property
    def identity(self) -> tuple[str, ...]:
        return (*self.key, VALID_FROM)

    def check(self) -> None:
        super().check()
        if not self.time or self.time in self.key:
            raise ValueError(
                '"mode: history" needs a column outside "key" as "newest_by", since its values become _valid_from and '
                '_valid_to. A date in the file\'s name can be a column, through "file_name" under extract.'
            )

    def only_null(self, reach: Reach) -> str | None:
        others = reach.batches.filter(pl.col(BATCH) != reach.batch)["time"]
        is_next = reach.is_new and len(reach.times) and not _within(others, reach.times.min(), None).any()
        return VALID_TO if is_next else None

    def _window(self, reach: Reach) -> tuple[Any, Any]:
        """Its first and its last time. None stands for no limit."""
        if reach.times.is_empty():
            return None, None
        times = reach.batches["time"]
        return reach.times.min(), times.filter(~_within(times, None, reach.times.max())).min() if self.full else None

    def due(self, aside: "Aside", reach: Reach) -> Iterator["Taken"]:
        (first, last), time, segments = self._window(reach), str(self.time), aside.segments(*NOT_SHOWN)
        oldest, newest = (
            typed(pl.Series(time, [getattr(one, end) for one in segments], pl.String), aside.schema[time])
            for end in ("oldest", "newest")
        )
        near = _within(newest, first, None) & _within(oldest, None, last)
        return aside.take(
            [segment for segment, is_near in zip(segments, near, strict=True) if is_near],
            self.ranking,
            lambda records: _within(records[time], first, last) & reach.has_key(records),
        )

    def restored(self, unchanged: pl.DataFrame, earlier: list[pl.DataFrame], whole: pl.DataFrame) -> list[pl.DataFrame]:
        versions, key = whole.filter(pl.col(WAS) == SHOWN), list(self.key)
        starts = pl.DataFrame({"key": as_one(versions[key]), "time": versions[VALID_FROM], "end": versions[VALID_TO]})
        asked = pl.DataFrame({"key": as_one(unchanged[key]), "time": unchanged[str(self.time)]})
        # Each record comes right after the version that has its values.
        found = (
            pl.concat([starts.with_row_index("version"), asked.with_row_index("asked")], how="diagonal")
            .sort("key", "time", "asked")
            .with_columns(owner=pl.when(pl.col("version").is_not_null()).then("key").forward_fill())
            .with_columns(pl.col("version").forward_fill())
            .with_columns(end=pl.lit(starts["end"]).gather("version"))
            .filter(pl.col("asked").is_not_null(), pl.col("key") == pl.col("owner"))
            .filter(pl.col("end").is_null() | (pl.col("time") < pl.col("end")))
        )
        own = unchanged[found["asked"]].drop(LIKE)
        return [versions[found["version"]].with_columns(*own, pl.lit(False).alias(DELETED))]

    def judged(self, records: pl.DataFrame, reach: Reach) -> pl.DataFrame:
        first, last = self._window(reach)
        outline = self.outline(records, reach).with_columns(end=records[VALID_TO])
        leads_in = (pl.col("was") == SHOWN) & _within(outline["end"], first, None).fill_null(True)
        in_window = pl.lit(_within(outline["time"], None, last)) & (leads_in | _within(outline["time"], first, None))
        outline = outline.with_columns(in_window=in_window)
        order = {"key": False, "time": False, "batch": True, "part": False, "line": False, "was": False}
        ranked = outline.filter("in_window", ~pl.col("batch").cast(pl.String).is_in(self._outranked_batches(reach)))
        ranked = ranked.sort(list(order), descending=list(order.values()))
        timeline = ranked.filter(_changes("key") | _changes("time"))
        versions = self._versions(timeline, reach, first, last)
        fate = pl.when(~pl.col("in_window")).then("was").when("deleted").then(pl.lit(DELETES, Fate))
        fate = fate.when("starts").then(pl.lit(SHOWN, Fate)).when(~pl.col("starts")).then(pl.lit(UNCHANGED, Fate))
        return outline.join(versions, "at", "left", maintain_order="left").select(
            fate.otherwise(pl.lit(OUTRANKED, Fate)).alias(FATE),
            pl.col("time").alias(VALID_FROM),
            pl.when("in_window").then("until").otherwise("end").alias(VALID_TO),
        )

    def _outranked_batches(self, reach: Reach) -> list[str]:
        """Of two lists of everything at one time, only the one whose name sorts last counts."""
        return reach.batches.filter(~pl.col("time").is_last_distinct())[BATCH].to_list() if self.full else []

    def _versions(self, timeline: pl.DataFrame, reach: Reach, first: Any, last: Any) -> pl.DataFrame:
        """For the one record of each key and time: whether it `starts` a version, and `until` when that is valid."""
        following = pl.when(~_changes("key", -1)).then(pl.col("time").shift(-1))
        stops: pl.Expr = following
        if self.full:  # A record holds until the next batch, which may lack its key.
            times = reach.batches["time"].filter(_within(reach.batches["time"], first, None)).unique().sort()
            after = times.extend_constant(None, 1).gather(times.search_sorted(timeline["time"], side="right"))
            stops = pl.min_horizontal(pl.lit(after), following)
            stops = (
                stops
                if last is None
                else pl.when(pl.col("time") == pl.lit(last, times.dtype)).then("end").otherwise(stops)
            )
        goes_on = (following == stops) & ~_changes("digest", -1) & ~pl.col("deleted") & ~pl.col("deleted").shift(-1)
        ends = timeline.select("at", stops=stops, ends=~goes_on.fill_null(False))
        last_record = pl.when("ends").then(pl.int_range(pl.len())).backward_fill()
        return ends.select(
            "at", starts=pl.col("ends").shift(1).fill_null(True), until=pl.col("stops").gather(last_record)
        )


def _changes(name: str, direction: int = 1) -> pl.Expr:
    """Whether the value differs from that of the row before or, with -1, after."""
    return pl.col(name).ne_missing(pl.col(name).shift(direction))


def _within(times: pl.Series, first: Any, last: Any) -> pl.Series:
    found = times.is_null() | times.is_not_null()
    found = found if first is None else times >= pl.Series([first], dtype=times.dtype)
    return found if last is None else found & (times <= pl.Series([last], dtype=times.dtype))
