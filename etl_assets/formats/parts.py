"""The keys `sheet` and `members`: which sheets of a workbook, or files of a zip, are read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.model import listed
from etl_assets.core.names import fold, unknown
from etl_assets.core.places import part_in_words

Selector = str | Annotated[tuple[str, ...], Field(min_length=1)]
"""A name, a glob, or a list of those."""


def can_match_several(selector: Selector | None) -> bool:
    return selector is not None and (len(listed(selector)) > 1 or _is_glob(listed(selector)[0]))


def _is_glob(pattern: str) -> bool:
    return not set("*?[").isdisjoint(pattern)


def selected(selector: Selector, names: Sequence[str], key: str, noun: str) -> list[str]:
    """Those of `names` that match, in their order. Each plain name must be there, and some name must match."""
    found, thing = set[str](), "sheet" if key == "sheet" else "file"
    for pattern in listed(selector):
        found.update(matches := matching(pattern, names))
        if not (matches or _is_glob(pattern)):
            raise Held(
                f'"{key}" names an {unknown(noun, pattern, names[:50])}',
                for_sender=notices.no_such_part(thing, [pattern], names),
            )
        if len(matches) > 1 and not _is_glob(pattern):
            raise Held(
                f'"{key}" fits both "{matches[0]}" and "{matches[1]}". Give one in full, or a list of them.',
                for_sender=notices.several_parts(thing, matches),
            )
    if not found:
        raise Held(
            f'"{key}" matches no {noun}. Correct it, so that it matches some of: {", ".join(names[:50])}.',
            for_sender=notices.no_such_part(thing, listed(selector), names),
        )
    return [name for name in names if name in found]


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """A name that is spelled exactly so goes first. Otherwise letter case and a member's folder do not count."""

    def fits(name: str) -> bool:
        return fnmatchcase(name.casefold(), pattern.casefold()) or fold(name) == fold(pattern)

    return [pattern] if pattern in names else [name for name in names if fits(name) or fits(name.rpartition("/")[2])]


def part_name(member: str, sheet: str) -> str:
    """The name of a part that is a sheet, a member, or a sheet of a member."""
    return "/".join(filter(None, (member, sheet)))


@contextmanager
def in_part(name: str) -> Iterator[None]:
    """Makes a refusal name the sheet or member that it is about, if there is one."""
    try:
        yield
    except Held as error:
        raise error.in_part(part_in_words(name)) if name else error from None
