"""Has what is kept aside follow a column that the user has renamed in the table.

A renamed column keeps its place, while one that is added comes last.
"""

from collections.abc import Collection, Sequence

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.destinations.tables.adapter import Adapter, Where
from etl_assets.destinations.tables.aside import Aside

_LOAD_FIRST = 'A load tells which columns the pipeline fills now, so first use "etl run --stale" or "etl run --force"'
_ONE_AT_A_TIME = "Put the columns back as they were, and change one at a time, with a load in between"


def follow_renames(adapter: Adapter, pipeline: str, arriving: Collection[str] | None) -> None:
    """`arriving` has the columns that the pipeline fills now. An undo does not know them."""
    aside, renamed = Aside(adapter, pipeline), dict[str, str]()
    before = aside.layout or aside.schema.names()
    appeared = _missing_from(before, adapter.columns())
    for place, gone in _missing_from(adapter.columns(), before).items():
        new = appeared.get(place, [])
        if not (aside.layout and place and len(new) == len(gone)):  # One may have been dropped, and another added.
            gone = [name for name in gone if name in aside.schema]
            new = [name for name in new if arriving is None or name in arriving]
            new = [name for name in new if gone and _has_values(adapter, pipeline, name)]
            if new and (arriving is None or len(new) != len(gone)):
                raise Failed(
                    f'its column "{gone[0]}" is gone and "{new[0]}" is new, so it is unclear where the values that are '
                    f"kept aside belong. {_LOAD_FIRST if arriving is None else _ONE_AT_A_TIME}"
                )
        renamed |= {old: name for old, name in zip(gone, new, strict=False) if old in aside.schema}
    if renamed:
        aside.rename(renamed)


def _missing_from(others: Sequence[str], names: Sequence[str]) -> dict[str | None, list[str]]:
    """The names that `others` lacks, under the next one that it has. The last ones are under None."""
    found: dict[str | None, list[str]] = {}
    place = None
    for name in reversed(names):
        if name in others:
            place = name
        else:
            found.setdefault(place, []).insert(0, name)
    return found


def _has_values(adapter: Adapter, pipeline: str, name: str) -> bool:
    schema = pl.Schema({name: adapter.dtype_of(name) or pl.String()})
    return sum(frame[name].count() for frame in adapter.read(Where(pipeline), schema)) > 0
