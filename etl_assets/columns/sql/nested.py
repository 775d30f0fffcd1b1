"""Functions of JSON documents and of lists."""

import msgspec
import polars as pl

from etl_assets.columns.sql.casts import alike, text_of, to
from etl_assets.columns.sql.program import OVERFLOW, Program, Value


def json_text(p: Program, document: Value, *keys: Value) -> pl.Expr:
    """The text at a path of keys in each JSON document.

    It goes row by row, because Polars' own JSON paths pass numbers through floats, and so lose digits. A key of digits
    also serves as a position in a list, counted from 0.
    """
    path = [str(key.constant) for key in keys]
    one_level = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])

    def at_path(text: str | None) -> str | None:
        found = msgspec.Raw(text or "")
        try:
            for key in path:
                members = one_level.decode(found)
                found = members[key] if isinstance(members, dict) else members[int(key)]
            written = bytes(found).decode()
            return msgspec.json.decode(found) if written == "null" or written.startswith('"') else written
        except (msgspec.DecodeError, LookupError, ValueError, RecursionError):
            return None

    def extracted(texts: pl.Series) -> pl.Series:
        return pl.Series(list(map(at_path, texts.to_list())), dtype=pl.String)

    return text_of(p, document).expr.map_batches(extracted, pl.String, is_elementwise=True)


def array(p: Program, *values: Value) -> pl.Expr:
    return pl.concat_list(value.expr for value in alike(p, *values))


def array_to_string(p: Program, items: Value, separator: Value, for_null: Value | None = None) -> pl.Expr:
    texts = items.expr.cast(pl.List(pl.String))
    if for_null:
        texts = texts.list.eval(pl.element().fill_null(pl.lit(for_null.constant, pl.String)))
    return texts.list.join(separator.expr)


def array_sum(p: Program, items: Value) -> Value:
    assert isinstance(items.dtype, pl.List)
    if not items.dtype.inner.is_integer():
        return p.let(items.expr.list.sum())
    return to(p, p.let(items.expr.cast(pl.List(pl.Int128)).list.sum()), pl.Int64(), OVERFLOW)
