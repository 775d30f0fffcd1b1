"""A header of several rows, such as Plan and Actual over Units and Cost, as one row of names."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from etl_assets.formats.headers import R


def as_one(rows: Sequence[R]) -> R:
    """The last of the rows, with each column's cells joined by a space.

    An upper cell reaches right over blanks, until a row above it starts a new group, or a column has no name at all.
    """
    if len(rows) == 1:
        return rows[0]
    names, reaching = [], list[str]()
    for column in zip_longest(*(row.cells for row in rows), fillvalue=""):
        cells = [cell.strip() for cell in column]
        first = next((at for at, cell in enumerate(cells) if cell), 0)
        reaching = [*reaching[:first], *cells[first:]] if reaching else cells
        names.append(" ".join(filter(None, reaching)))
    return replace(rows[-1], cells=names)


def possible_headers(rows: Iterable[R], count: int) -> Iterator[R]:
    """Each run of `count` rows as one."""
    run = deque[R](maxlen=count)
    for row in rows:
        run.append(row)
        if len(run) == count:
            yield as_one(run)
