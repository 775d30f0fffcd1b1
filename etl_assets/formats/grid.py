"""What CSV and workbooks share: cells by position become the declared columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from etl_assets.columns.column import Known
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE, fold
from etl_assets.core.problems import NO_PROBLEMS, problems
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.headers import ColumnPositions, Row
from etl_assets.formats.kinds import GridFormat
from etl_assets.formats.positions import by_cell
from etl_assets.formats.text import nulls
from etl_assets.formats.titles import pass_over_top

_FEW = 20
_REPEATS = 'the row repeats the header. If the sender does that, name the row under "control" in extract.'


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    places: ColumnPositions
    layout: Layout
    info: FileInfo
    reading: GridFormat
    top: Sequence[Row] = ()
    """The rows that are not blank, down to and including the header. None in a file without a header."""
    left: int = 0
    """How many empty columns a sheet has before the first place."""

    def __post_init__(self) -> None:
        if self.top:
            pass_over_top(self.top, self.places, self.layout, self.reading, self.info)
        for name, at in self.places.declared.items():
            if at is not None:
                is_named = self.top and not self.layout.columns[name].at  # Any other cell may be a value.
                self.info.note_header(name, self.header[at].strip() if is_named else f"column {self.left + at + 1}")

    def chunk(
        self, cells: pl.DataFrame, records: Callable[[pl.Series], pl.Series], faults: list[pl.DataFrame], known: Known
    ) -> Chunk:
        """The chunk for these `cells`, which has a text column for each position and then `_line`."""
        texts = partial(_joined_by_tabs, cells)
        blank, repeated = self._not_data(cells)
        if len(repeated):
            found = problems(repeated.to_frame(), "header", _REPEATS, record=records(repeated))
            faults = [*faults, found]
        if len(blank) or len(repeated):
            cells = cells.filter(~pl.col(LINE).is_in(pl.concat([blank, repeated]).implode()))
        cut = by_cell(self.left, self.layout.decimal_mark)
        return Chunk(
            self._named(cells), records, pl.concat(faults).sort("line") if faults else NO_PROBLEMS, known, texts, cut
        )

    def _named(self, cells: pl.DataFrame) -> pl.DataFrame:
        known = set(self.info.others)
        others = {name: at for name, at in self.places.others.items() if name in known or self._is_column(cells, at)}
        self.info.others[:] = others
        places = self.places.declared | (others if self.layout.keep_others else {})
        absent = nulls(cells.height)
        columns = ((absent if at is None else cells.to_series(at)).alias(name) for name, at in places.items())
        return pl.DataFrame([cells[LINE], *columns])

    def _is_column(self, cells: pl.DataFrame, at: int) -> bool:
        """A place without a name, as beside an offset table, counts once it holds a value."""
        return bool(self.header[at].strip()) or (cells.to_series(at).str.strip_chars() != "").any()

    @property
    def _header_rows(self) -> list[Sequence[str]]:
        return [row.cells for row in self.top[-self.reading.header_rows :]] or [self.header]

    def _not_data(self, cells: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """The lines of empty rows, and of rows that repeat the header. One column clears most chunks."""
        width = len(self.header)
        headers = [[*row, *[""] * width][:width] for row in self._header_rows]
        for at in range(width):
            # A header that comes again may have its columns moved.
            candidates = (cell for header in headers for cell in (header[at], *header[:30]) if len(cell) < 200)
            names = "|".join(pl.escape_regex(cell.strip()) for cell in candidates)
            suspect = cells.to_series(at).str.contains(rf'^[\s\x{{feff}}"]*(?i:{names}|)[\s"]*$').fill_null(True)
            if not suspect.any():
                return cells[LINE].clear(), cells[LINE].clear()
            if (cells := cells.filter(suspect)).height < _FEW:
                break
        blank = cells.select(pl.all_horizontal(pl.exclude(LINE).str.strip_chars().fill_null("") == "")).to_series()
        folded = [_folded(header) for header in headers]
        rows = cells.filter(~blank).iter_rows()
        repeated = [row[-1] for row in rows if any(_repeats(row[:-1], header, row[-1]) for header in folded)]
        return cells[LINE].filter(blank), pl.Series(LINE, repeated, pl.Int64)


def _joined_by_tabs(cells: pl.DataFrame, lines: pl.Series) -> pl.Series:
    chosen = cells[cells[LINE].search_sorted(lines)]
    return chosen.select(pl.concat_str(pl.exclude(LINE).fill_null(""), separator="\t")).to_series()


def _folded(row: Sequence[str | None]) -> list[str]:
    return [fold(cell or "").strip('"') for cell in row]


def _repeats(row: Sequence[str | None], header: list[str], line: int) -> bool:
    cells, names = _folded(row), sorted(filter(None, header))
    if cells != header and len(names) > 1 and sorted(filter(None, cells)) == names:
        raise Held(
            f"line {line}: the header comes again, with its columns moved. Have each table sent as its own file.",
            for_sender=notices.MOVED_HEADER.at(line),
        )
    return cells == header and len(header) > 1
