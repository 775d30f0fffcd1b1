"""Puts the errors of Postgres into words that hold no value of a row."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from etl_assets.core.errors import Failed, Stopped
from etl_assets.destinations.tables.refusal import Refusal

_OF_A_ROW = ("22", "23", "44", "P0", "54000")
_OF_THE_SYSTEM = ("08", "25", "28", "3D", "40", "53", "55", "57", "58", "42501")
_OF_THE_LAYOUT = ("2BP01", "42701", "42809", "428C9", "42P07", "54011")
_CANCELLED = ("57014", "55P03")
"""Only the message tells a time limit from a request."""


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # An error has a context when it arose in a function, which can put any value in an error of any class.
        state, context = error.sqlstate or "", error.diag.context
        if state.startswith(_OF_A_ROW) or (context and (_is_raised(error) or not state.startswith(_OF_THE_SYSTEM))):
            raise Refusal(reason(error)) from None
        # One with a position is about the text of the statement, which has no values.
        plain = not state or error.diag.statement_position or state.startswith(_OF_THE_SYSTEM + _OF_THE_LAYOUT)
        kind = Stopped if isinstance(error, psycopg.OperationalError) else Failed
        quotable = (plain and not context) or state in _CANCELLED
        raise kind(str(error).partition("\n")[0] if quotable else reason(error)) from None


def reason(error: psycopg.Error) -> str:
    """What went wrong, from the error's class and the names that the server gave it."""
    if _is_raised(error):
        return "a trigger or function raised an error, whose text is in the server's log"
    words = re.sub(r"(?<=.)([A-Z])", r" \1", type(error).__name__).lower()
    name = error.diag.constraint_name or error.diag.column_name
    return f'{words} on "{name}"' if name else words


def _is_raised(error: psycopg.Error) -> bool:
    return error.diag.source_function == "exec_stmt_raise"
