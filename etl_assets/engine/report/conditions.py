"""Says a simple condition in English. One that has anything else in it is not said at all."""

from collections.abc import Callable

from etl_assets.columns.sql.compiler import parse
from etl_assets.columns.sql.syntax import Call, Literal, Name, Node
from etl_assets.core.notices import COMPARISONS, quoted

_OF_MOMENTS = {"<": "must be before", "<=": "must not be after", ">": "must be after", ">=": "must not be before"}
_ARITHMETIC = {"+": "plus", "-": "minus", "*": "times", "/": "divided by"}


class _Unsayable(Exception):
    pass


def in_english(condition: str, header: Callable[[str], str | None], is_moment: Callable[[str], bool]) -> str | None:
    """The condition as a sentence, or None. `header` gives None for a name that is no column of the file."""

    def value(node: Node) -> str:
        match node:
            case Name(name=name) if found := header(name):
                return quoted(found)
            case Literal(value=str(text)):
                return quoted(text)
            case Literal(value=number) if number is not None:
                return str(number).lower()
            case Call(name=name, arguments=(left, right)) if name in _ARITHMETIC:
                sides = (f"({value(side)})" if isinstance(side, Call) else value(side) for side in (left, right))
                return f" {_ARITHMETIC[name]} ".join(sides)
        raise _Unsayable

    def claim(node: Node, joint: str | None = None) -> str:
        match node:
            case Call(name="and" | "or" as name, arguments=sides) if joint in (None, name):
                return f", {name} ".join(claim(side, name) for side in sides)
            case Call(name=name, arguments=(left, right)) if name in COMPARISONS:
                of_time = any(isinstance(side, Name) and is_moment(side.name) for side in (left, right))
                return f"{value(left)} {(COMPARISONS | (_OF_MOMENTS if of_time else {}))[name]} {value(right)}"
        raise _Unsayable

    try:
        return f"{claim(parse(condition))}."
    except _Unsayable:
        return None
