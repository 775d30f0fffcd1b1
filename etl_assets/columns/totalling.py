"""Keeps what `totals` read of one file as it streams by, and checks them at its end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from etl_assets.columns.expression import Scope
from etl_assets.columns.totals import KIND, RECORD, SECTION, Total
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.core.notices import Notice, of_control_row
from etl_assets.core.spool import Spool


class Totalling:
    """The columns that the totals read are spooled, since a trailer's values are known only at the end."""

    def __init__(self, totals: Sequence[Total], scope: Scope, scratch: Path | None = None) -> None:
        names = totals[0].names
        self._totals, self._names, self._scope, self._scratch = totals, names, scope, scratch
        self._single: dict[str, list[int]] = {kind: [] for total in totals for kind in total.single}
        read = {name: names.dtypes[name] for total in totals for name in total.reads}
        self._given = {name: pl.lit(None, dtype) for name, dtype in read.items() if self._is_constant(name)}
        spooled = {name: dtype for name, dtype in read.items() if name not in self._given}
        self._no_rows = pl.Schema({LINE: pl.Int64(), KIND: pl.Int32(), **spooled}).to_frame()
        self._kinds = set(map(names.kind_of, spooled))
        self._rows = Spool(scratch).fill([self._no_rows])

    def _is_constant(self, name: str) -> bool:
        return (kind := self._names.kind_of(name)) in self._single and name != kind

    def add(self, rows: pl.DataFrame, unreadable: pl.Series, control: Iterable[tuple[str, pl.DataFrame]]) -> None:
        """A chunk's typed rows, the lines of its records that gave none, and its control rows by name."""
        frames = [self._of_kind(RECORD, rows), self._of_kind(RECORD, unreadable.to_frame(LINE))]
        for kind, found in control:
            values = found.rename({name: f"{kind}.{name}" for name in self._names.control[kind]})
            if kind in self._single:
                self._take_single(kind, values)
            if kind in self._kinds:
                frames.append(self._of_kind(kind, values.with_columns(pl.col(LINE).alias(kind))))
        whole = pl.concat([self._no_rows, *frames], how="diagonal")
        self._rows.append(whole if whole.height == rows.height else whole.sort(LINE, maintain_order=True))

    def _of_kind(self, kind: str, rows: pl.DataFrame) -> pl.DataFrame:
        own = [name for name in self._no_rows.columns if name == LINE or self._names.kind_of(name) == kind]
        return rows[[name for name in own if name in rows.schema]].with_columns(
            pl.lit(self._names.number_of(kind), pl.Int32).alias(KIND)
        )

    def _take_single(self, kind: str, rows: pl.DataFrame) -> None:
        self._single[kind] += rows[LINE].head(2).to_list()
        first, *more = self._single[kind]
        if more:
            raise Held(
                f'Lines {first} and {more[0]} both match the control row "{kind}", which "totals" uses, so one may be '
                'a record. Narrow its "matches", or set "repeats: true" there if each such row closes a section.',
                for_sender=Notice(
                    f"We expect one {of_control_row(kind)}, and both line {first} and line {more[0]} look like it.",
                    "If two files were joined, send each by itself. If one of the lines is a record, tell us.",
                ),
            )
        self._given |= {name: pl.lit(rows[name]).first() for name in self._given if name in rows.schema}

    def try_out(self) -> None:
        """Raises PipelineError for a total that cannot be computed of any file."""
        for total in self._totals:
            total.failing(self._no_rows.lazy(), self._given, self._scope)

    def reasons(self) -> list[Held]:
        """One for each total that is false or unknown."""
        return [reason for total in self._totals if (reason := self._reason(total))]

    def _reason(self, total: Total) -> Held | None:
        reason, count = None, 0
        for rows in self._sections(total.closer) if total.closer else [self._rows.scan()]:
            failing = total.failing(rows, self._given, self._scope).arg_true()
            if len(failing) and not reason:
                lines = {kind: found[0] for kind, found in self._single.items() if found}
                reason = total.explain(failing[0], rows, self._given, self._scope, lines)
            count += len(failing)
        if reason and count > 1:
            more = f" It fails for {count:,} sections in all."
            return Held(f"{reason}{more}", for_sender=[replace(one, what=one.what + more) for one in reason.for_sender])
        return reason

    def _sections(self, closer: str) -> Iterator[pl.LazyFrame]:
        """Whole sections, some at a time. One that began in an earlier chunk comes alone, as only that is streamed."""
        is_closer = pl.col(KIND) == self._names.number_of(closer)
        unclosed, has_records = Spool(self._scratch), False
        for frame in self._rows:
            if len(ends := frame.select(is_closer).to_series().arg_true() + 1):
                yield unclosed.fill([frame[: ends[0]]]).scan()
                yield frame[ends[0] : ends[-1]].with_columns(is_closer.cum_sum(reverse=True).alias(SECTION)).lazy()
                frame, unclosed, has_records = frame[ends[-1] :], Spool(self._scratch), False
            unclosed.append(frame)
            has_records = has_records or (frame[KIND] == self._names.number_of(RECORD)).any()
        if has_records:
            yield unclosed.scan()
