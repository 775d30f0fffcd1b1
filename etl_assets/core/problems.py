"""Why a record was set aside. Bad rows are data: one frame, one row per problem."""

from collections.abc import Iterable

import polars as pl

from etl_assets.core.names import LINE, PART

PROBLEMS = pl.Schema(
    {"line": pl.Int64} | dict.fromkeys(("stage", "column", "rule", "value", "message", "record"), pl.String)
)
"""In a pipeline with parts, `_part` comes before these."""
NO_PROBLEMS = PROBLEMS.to_frame()
Text = str | pl.Expr | pl.Series | None


def problems(
    rows: pl.DataFrame, rule: Text, message: Text, *, column: Text = None, value: Text = None, record: Text = None
) -> pl.DataFrame:
    """One problem for each of `rows`. The rule's name is put before `message`, which must not hold a cell value."""
    line = rows[LINE] if LINE in rows.schema else pl.repeat(None, rows.height, dtype=pl.Int64, eager=True)
    return rows.with_columns_seq(
        line=line,
        stage=_text(None),
        column=_text(column),
        rule=_text(rule),
        value=_text(value),
        message=_text(rule) + ": " + _text(message),
        record=_text(record),
    ).select_seq(*[PART] * (PART in rows.schema), *PROBLEMS)


def no_problems(*, parts: bool) -> pl.DataFrame:
    return pl.Schema({PART: pl.String(), **PROBLEMS}).to_frame() if parts else NO_PROBLEMS


def in_file_order(frames: Iterable[pl.DataFrame], parts: Iterable[str] = ()) -> pl.DataFrame:
    """Problems as one frame, by line within each of `parts`."""
    numbers = {part: number for number, part in enumerate(parts)}
    found = pl.concat([no_problems(parts=bool(numbers)), *frames], how="diagonal")
    by_part = [pl.col(PART).replace_strict(numbers, default=None)] if numbers else []
    return found.sort(*by_part, "line", maintain_order=True)


def _text(text: Text) -> pl.Expr:
    return (text if isinstance(text, pl.Expr) else pl.lit(text)).cast(pl.String)
