"""A total that fails, in words for the sender: which figure is which, and what it was made of."""

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest

from etl_assets.columns.sql.compiler import walk
from etl_assets.columns.sql.syntax import Call, Literal, Name, Node
from etl_assets.core.notices import COMPARISONS, header_of, joined, of_control_row

_AGGREGATES = {"sum": "sum", "min": "lowest", "max": "highest", "avg": "average"}
_AROUND = ("coalesce", "any_value")
"""What a total puts around its own aggregates and around the values of control rows."""


def asked(condition: Node, figures: Sequence[str], kind_of: Callable[[str], str], lines: Mapping[str, int]) -> str:
    """What the condition asks for, with the `figures` of its two sides if there are any to show.

    `kind_of` gives the control row that a name belongs to, and nothing for a column of the records. `lines` has the
    line of each control row that appears once.
    """

    def named(name: str) -> str:
        if not (row := kind_of(name)):
            return header_of(name)
        if row == name:
            return f"each {of_control_row(row)}"
        return of_control_row(row, name[len(row) + 1 :], lines.get(row, 0))

    def described(node: Node) -> str:
        match node:
            case Literal(value=value):
                return str(value)
            case Name(name=name):
                return named(name)
            case Call(name=name, arguments=(inner,) | (inner, Literal(value=0))) if name in _AROUND:
                return described(inner)
            case Call(name=name, arguments=(Name(name=one),), distinct=False) if name in _AGGREGATES:
                return f"the {_AGGREGATES[name]} of {named(one)}{_some(node)}"
            case Call(name="count", arguments=() | (Literal(),)):
                return f"the number of records{_some(node)}"
            case Call(name="count", arguments=(Name(name=one),)) if kind_of(one) == one:
                return f"the count of {named(one)}{_some(node)}"
            case Call(name="count", arguments=(Name(name=one),), distinct=distinct):
                return f"the number of {'different ' * distinct}values in {named(one)}{_some(node)}"
        names = dict.fromkeys(one.name for one in walk(node) if isinstance(one, Name) and one.name.isprintable())
        return f"the figure that we work out from {joined(list(map(named, names))) or 'the records'}"

    if not (isinstance(condition, Call) and condition.name in (*COMPARISONS, "<=>")):
        return f"The check is about {described(condition)}."
    left, right = (
        described(side) if figure is None else figure if isinstance(side, Literal) else f"{described(side)} ({figure})"
        for side, figure in zip_longest(condition.arguments, figures)
    )
    return f"{left[:1].upper()}{left[1:]} {COMPARISONS.get(condition.name, 'must be')} {right}."


def _some(aggregate: Call) -> str:
    """Each aggregate is narrowed to its kind of row. One that the pipeline narrows too has both conditions."""
    return " that the check picks" if isinstance(aggregate.where, Call) and aggregate.where.name == "and" else ""
