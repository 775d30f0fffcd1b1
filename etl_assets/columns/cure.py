"""A change of the pipeline that might let a column read its rejected values."""

from dataclasses import dataclass

from etl_assets.columns.column import Column, Spelling


@dataclass(frozen=True)
class Cure:
    kind: str
    """Cures of one kind exclude each other, as two units do, or two orders of day and month."""
    column: Column
    spelling: Spelling
    message: str
    """For the values that it reads. `{}` stands for the `choice` of each cure that does as well."""
    choice: str = ""
    is_a_guess: bool = False
    """It would also read a typo, so it must be what most of the column's values need."""
