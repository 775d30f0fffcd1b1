"""Which declared columns can show a value that is declared sensitive."""

from collections.abc import Collection, Mapping

from etl_assets.columns.column import Column
from etl_assets.core.names import fold
from etl_assets.formats.common_keys import CommonKeys


def sensitive_columns(columns: Mapping[str, Column], reading: CommonKeys) -> set[str]:
    """The sensitive columns of the records and of the control rows, and the others that read the same value.

    A column and what it is `from` are sensitive together.
    """
    sources = {column.from_ for column in columns.values() if column.sensitive}
    control = {
        f"{name}.{key}"
        for name, row in reading.control.items()
        for key in _sensitive_in(row.columns, [key for key in row.columns if f"{name}.{key}" in sources])
    }
    return control | _sensitive_in(columns, [name for name, column in columns.items() if column.from_ in control])


def _sensitive_in(columns: Mapping[str, Column], marked: Collection[str]) -> set[str]:
    places = [(name, place) for name, column in columns.items() for place in _places(name, column)]
    secret = [place for name, place in places if columns[name].sensitive or name in marked]
    return {name for name, place in places if any(_overlap(place, one) for one in secret)}


def _places(name: str, column: Column) -> list[range | str]:
    names = [column.from_] if column.from_ else column.headers(name)
    return [column.span] if column.span else [f"{fold(each)}." for each in names]


def _overlap(a: range | str, b: range | str) -> bool:
    """Whether two columns read the same characters or field, or one reads a part of the other's object."""
    if isinstance(a, range) and isinstance(b, range):
        return max(a.start, b.start) < min(a.stop, b.stop)
    return isinstance(a, str) and isinstance(b, str) and (a.startswith(b) or b.startswith(a))
