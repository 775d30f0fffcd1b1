"""`warnings`: conditions that a row should meet, and that keep no row from loading."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from etl_assets.columns.expression import Scope, columns_of, holds
from etl_assets.core.dtypes import texts_of
from etl_assets.core.places import place_in_words, places_in
from etl_assets.core.secrets import MASK

_EXAMPLES, _LONGEST_VALUE = 3, 200


@dataclass
class Warned:
    """The rows that do not meet one of `warnings`. These fields are a stored format."""

    name: str
    condition: str
    count: int = 0
    examples: dict[str, str] = field(default_factory=dict)
    """The places of the first few, each with the values that the condition reads."""
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    """The same by column, so that the report can put the sender's headers to them."""

    def __str__(self) -> str:
        rows = "1 row, on" if self.count == 1 else f"{self.count:,} rows, the first on"
        return f"{self.name}: {self.condition} does not hold for {rows} {next(iter(self.examples))}."


def watched(
    frames: Iterable[pl.DataFrame],
    warnings: Mapping[str, str],
    scope: Scope,
    hides: Callable[[str], bool],
    found: dict[str, Warned],
) -> Iterator[pl.DataFrame]:
    """Pass the rows on unchanged, and record in `found` each warning that they set off.

    The values of the columns that `hides` picks are masked.
    """
    for frame in frames:
        for name, condition in warnings.items():
            result = holds(condition, frame, scope)
            if len(at := (result["fault"].is_not_null() | ~result["value"]).arg_true()):
                warned = found.setdefault(name, Warned(name, condition))
                warned.count += len(at)
                for row in (frame.slice(one, 1) for one in at.head(_EXAMPLES - len(warned.examples))):
                    place = place_in_words(places_in(row).row(0, named=True))
                    values = {key: MASK if hides(key) else _shown(row[key]) for key in columns_of(condition)}
                    warned.values[place] = values
                    warned.examples[place] = ", ".join(map(" = ".join, values.items()))
        yield frame


def _shown(value: pl.Series) -> str:
    return str(texts_of(value).fill_null("(blank)").item())[:_LONGEST_VALUE]
