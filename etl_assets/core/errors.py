"""The product's exceptions. A message says what to do next, and never holds a cell value or a secret."""

import logging
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from etl_assets.core.notices import Notice
from etl_assets.core.secrets import redact


class EtlError(Exception):
    """The root of every error that this package raises on purpose.

    `brief` is for a message that quotes a file or a user's error: the same without the quotation. Alerts send that.
    `for_sender` is all that the report says of the error. The message is for engineers, and never gets there.
    """

    def __init__(
        self, message: str, *, brief: str | None = None, for_sender: str | Notice | Iterable[Notice] = ()
    ) -> None:
        super().__init__(message)
        self.brief = brief or message
        told = Notice(for_sender) if isinstance(for_sender, str) else for_sender
        self.for_sender = [told] if isinstance(told, Notice) else list(told)

    def prefixed(self, place: str) -> Self:
        """This error, with `place` before its message."""
        self.args, self.brief = (f"{place}{self}",), f"{place}{self.brief}"
        return self

    def in_part(self, part: str) -> Self:
        """This error, with the name of a sheet or an archive's member put before its message and its notices."""
        self.for_sender = [notice.within(part) for notice in self.for_sender]
        return self.within(part)

    def within(self, place: str) -> Self:
        """This error, with the name of a file or a part put before its message, which may start with a line number."""
        return self.prefixed(place + (", " if str(self).startswith(("line ", 'part "')) else ": "))


class PipelineError(EtlError):
    """The declaration or the call is wrong. Nothing was read."""


class Held(EtlError):
    """The content of a delivery is at fault, so trying the same bytes again will not help."""

    def __init__(
        self,
        message: str = "A function held the batch.",
        *,
        brief: str | None = None,
        for_sender: str | Notice | Iterable[Notice] = (),
    ) -> None:
        super().__init__(message, brief=brief, for_sender=for_sender)


class Failed(EtlError):
    """The system is at fault, so a retry is worthwhile."""


class Conflict(Failed):
    """Another program changed a destination after we read it and before we committed. Nothing was written there."""


class Stopped(Failed):
    """A server broke off our work, on request, at a time limit or for lack of room. The same run does not try again."""


class SetupFault(Failed):
    """Something that the pipeline names, such as a key file, is missing or unusable on this machine."""


def in_newer_format(found: int, known: int) -> str:
    """Why something that a later release has stored is refused."""
    return f"a newer etl_assets wrote it, in format {found}, and this one knows format {known}. Upgrade it"


def missing_extra(extra: str) -> PipelineError:
    """The error for a feature whose optional dependencies are not installed."""
    return PipelineError(
        f'This needs the "{extra}" extra. In the etl_assets checkout, run: pip install ".[{extra}]". '
        f'With the URL of a wheel or a git repository, run: pip install "etl-assets[{extra}] @ URL"',
    )


def cause_of(error: Exception) -> str:
    """Describe any error in words that are safe to show.

    An unexpected error may quote data, so only its type is given, and its stack is logged.
    """
    if isinstance(error, EtlError | OSError):
        return redact(str(error))
    cause, stack = f"Unexpected {type(error).__name__}.", "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("etl_assets").error("%s", redact(f"{cause}\n{stack}"), extra={"unexpected": cause})
    return cause


def first_line(error: BaseException) -> str:
    """A library's message without its query plan, and without the values that Polars lists after a failed cast."""
    return re.sub(r" for \d+ out of \d+ values.*", "", str(error).strip().partition("\n")[0])


@contextmanager
def as_pipeline_error(place: str = "") -> Iterator[None]:
    """Report a wrong declaration as a PipelineError, with its `place` in the pipeline before the message."""
    try:
        yield
    except (ValueError, PipelineError) as error:
        raise PipelineError(f"{place}: {error}" if place else str(error)) from None
