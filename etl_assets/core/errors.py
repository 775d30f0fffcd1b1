"""The product's exceptions. A message says what to do next, and never holds a cell value or a secret."""

import re


class EtlError(Exception):
    """The root of every error that this package raises on purpose."""


class PipelineError(EtlError):
    """The declaration or the call is wrong. Nothing was read."""


class Held(EtlError):
    """The content of a delivery is at fault, so trying the same bytes again will not help.

    `cause` names a hold that an operator may release. Without one, the hold is final.
    """

    def __init__(self, message: str, *, cause: str | None = None) -> None:
        super().__init__(message)
        self.cause = cause


class Failed(EtlError):
    """The system is at fault, so a retry is worthwhile."""


def missing_extra(extra: str) -> PipelineError:
    return PipelineError(
        f'This needs the "{extra}" extra. In the etl_assets checkout, run: pip install ".[{extra}]"',
    )


def first_line(error: BaseException) -> str:
    """A library's message without its query plan, and without the values that Polars lists after a failed cast."""
    return re.sub(r" for \d+ out of \d+ values.*", "", str(error).strip().partition("\n")[0])
