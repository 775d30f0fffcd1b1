"""Errors in declarations that are given in Python, in the words that a pipeline file would get."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from etl_assets.core.errors import PipelineError
from etl_assets.pipeline.declaration import in_words


@contextmanager
def declaring(what: str) -> Iterator[None]:
    """Report a wrong declaration as a PipelineError, whose message starts with `what`."""
    try:
        yield
    except ValueError as error:
        raise PipelineError(f"{what}: {in_words(error) if isinstance(error, ValidationError) else error}") from None
