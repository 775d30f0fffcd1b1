"""A total that fails, in words for the sender: which figure is which, and what it was made of."""

from collections.abc import Callable, Sequence

from etl_assets.columns.sql.compiler import walk
from etl_assets.columns.sql.syntax import Call, Literal, Name, Node
from etl_assets.core.notices import COMPARISONS, header_of, in_plain, joined

_AGGREGATES = {"sum": "sum", "min": "lowest", "max": "highest", "avg": "average"}
_AROUND = ("coalesce", "any_value")
"""What a total puts around its own aggregates and around the values of control rows."""


def compared(comparison: Call, figures: Sequence[str], kind_of: Callable[[str], str]) -> str:
    """`kind_of` gives the control row that a name belongs to, and nothing for a column of the records."""

    def named(name: str) -> str:
        if not (row := kind_of(name)):
            return header_of(name)
        return (
            f"the {in_plain(row)} lines"
            if row == name
            else f"the {in_plain(name[len(row) + 1 :])} of the {in_plain(row)} line"
        )

    def described(node: Node) -> str:
        match node:
            case Name(name=name):
                return named(name)
            case Call(name=name, arguments=(inner,) | (inner, Literal(value=0))) if name in _AROUND:
                return described(inner)
            case Call(name=name, arguments=(Name(name=one),), distinct=False) if name in _AGGREGATES:
                return f"the {_AGGREGATES[name]} of {named(one)}{_some(node)}"
            case Call(name="count", arguments=() | (Literal(),)):
                return f"the number of records{_some(node)}"
            case Call(name="count", arguments=(Name(name=one),), distinct=distinct):
                return f"the number of {'different ' * distinct}values in {named(one)}{_some(node)}"
        names = dict.fromkeys(one.name for one in walk(node) if isinstance(one, Name) and one.name.isprintable())
        return f"the figure that we work out from {joined(list(map(named, names))) or 'the records'}"

    left, right = (
        figure if isinstance(side, Literal) else f"{described(side)} ({figure})"
        for side, figure in zip(comparison.arguments, figures, strict=True)
    )
    return f"{left[0].upper()}{left[1:]} {COMPARISONS.get(comparison.name, 'must be')} {right}."


def _some(aggregate: Call) -> str:
    """Each aggregate is narrowed to its kind of row. One that the pipeline narrows too has both conditions."""
    return " that the check picks" if isinstance(aggregate.where, Call) and aggregate.where.name == "and" else ""
