"""Why a record was set aside. Bad rows are data: one frame, one row per problem."""

import polars as pl

from etl_assets.core.names import LINE

PROBLEMS = pl.Schema(
    {"line": pl.Int64} | dict.fromkeys(("stage", "column", "rule", "value", "message", "record"), pl.String)
)
NO_PROBLEMS = PROBLEMS.to_frame()
Text = str | pl.Expr | pl.Series | None


def problems(
    rows: pl.DataFrame, rule: Text, message: Text, *, column: str | None = None, value: Text = None, record: Text = None
) -> pl.DataFrame:
    """One problem for each of `rows`. The rule's name is put before `message`, which must not hold a cell value."""
    line = rows[LINE] if LINE in rows.schema else pl.repeat(None, rows.height, dtype=pl.Int64, eager=True)
    return rows.with_columns(
        line=line,
        stage=_text(None),
        column=_text(column),
        rule=_text(rule),
        value=_text(value),
        message=_text(rule) + ": " + _text(message),
        record=_text(record),
    ).select(PROBLEMS.names())


def _text(text: Text) -> pl.Expr:
    return (text if isinstance(text, pl.Expr) else pl.lit(text)).cast(pl.String)
