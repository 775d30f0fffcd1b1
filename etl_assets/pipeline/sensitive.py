"""Which declared columns can show a value that is declared sensitive."""

from collections.abc import Collection, Mapping

from etl_assets.columns.column import Column
from etl_assets.core.names import fold
from etl_assets.formats.contract import CommonKeys


def _share_text(one: tuple[str, Column], other: tuple[str, Column]) -> bool:
    """Whether two columns of a row read the same field, an object around it, or a part of it."""
    (_, a), (_, b) = one, other
    if a.at or b.at:
        return max(a.span.start, b.span.start) < min(a.span.stop, b.span.stop)
    first, second = (fold(column.from_ or column.header or name) + "." for name, column in (one, other))
    return first.startswith(second) or second.startswith(first)


def _sensitive_in(columns: Mapping[str, Column], marked: Collection[str]) -> set[str]:
    secret = [(name, column) for name, column in columns.items() if column.sensitive or name in marked]
    return {each[0] for each in columns.items() if any(_share_text(each, one) for one in secret)}


def sensitive_columns(columns: Mapping[str, Column], reading: CommonKeys) -> set[str]:
    """Of the records and of the control rows. A column and what it is `from` are sensitive together."""
    sources = {column.from_ for column in columns.values() if column.sensitive}
    control = {
        f"{name}.{key}"
        for name, row in reading.control.items()
        for key in _sensitive_in(row.columns, [key for key in row.columns if f"{name}.{key}" in sources])
    }
    return control | _sensitive_in(columns, [name for name, column in columns.items() if column.from_ in control])
