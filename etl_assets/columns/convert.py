"""Text to the declared type."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import get_args

import polars as pl

from etl_assets.columns import moment_advice, moments, number_advice, numbers
from etl_assets.columns.attempts import Attempt, first_of, patch, unread, where
from etl_assets.columns.column import MOMENTS, NOTHING_KNOWN, NUMBERS, Column, Known, Spelling, TypeName
from etl_assets.core.dtypes import JSON, type_name
from etl_assets.core.errors import PipelineError

_TRUTH = dict.fromkeys(("true", "yes", "y", "t", "1"), True) | dict.fromkeys(("false", "no", "n", "f", "0"), False)
_FORMULA = r'^="((?:[^"]|"")*)"$'
_AS_DECLARED = {"implied_point": False, "minus": (), "plus": ()}
_OWN_SPELLING = {"nulls": (), "decimal_mark": "."}
_FEW = 20
_NOWHERE = pl.Series(dtype=pl.get_index_type())
_NO_REASONS = pl.Series(dtype=pl.String)
_Work = Callable[[pl.Series, Column, Spelling], pl.Series]


@dataclass(frozen=True)
class Converted:
    values: pl.Series
    """Null for a blank, and for a text that is no value."""
    failed: pl.Series = field(default_factory=lambda: _NOWHERE)
    """The positions of the texts that are no values."""
    reasons: Callable[[], pl.Series] = _NO_REASONS.clone
    """Works out why each of those failed, which costs several times the conversion."""


def convert(text: pl.Series, column: Column, spelling: Spelling, known: Known = NOTHING_KNOWN) -> Converted:
    if spelling.nulls:
        text = where(~bare(text).is_in(spelling.nulls), text)
    if column.type == "text":
        return _text(text, column, known)
    values = next(iter(_attempts(column, spelling)))(text).alias(text.name)
    if values.null_count() == text.null_count():
        return Converted(values)
    at = unread(text, values)
    rest = bare(text.gather(at))
    rest = where(rest != "", rest)
    if rest.null_count() == len(rest):
        return Converted(values)
    found = _by_distinct(_thoroughly, rest, column, spelling)
    values, refused = patch(values, at, found).alias(text.name), unread(rest, found)
    if refused.is_empty():
        return Converted(values)
    return Converted(values, at.gather(refused), lambda: _by_distinct(_reasons, rest.gather(refused), column, spelling))


def convert_partly_typed(text: pl.Series, typed: pl.Series, column: Column, spelling: Spelling) -> Converted:
    """Where `typed` is true, the text is a date or time that its file had typed, and does not go through `format`."""
    ours = convert(where(typed, text), moments.for_typed(column), spelling)
    if typed.all():
        return ours
    theirs = convert(where(~typed, text), column, spelling)
    values, failed = ours.values.zip_with(typed, theirs.values), pl.concat([ours.failed, theirs.failed])
    return Converted(values, failed, lambda: pl.concat([ours.reasons(), theirs.reasons()]))


def _thoroughly(text: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    """Each text's value in any of the column's spellings."""
    return first_of(_attempts(column, spelling), text)


def _reasons(text: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    """Why each of these texts is no value."""
    cure = f' If characters {column.at} are not just this value, correct "at".' if len(column.span) > 1 else ""
    return _explain(text, column, spelling) + cure


def _by_distinct(work: _Work, text: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    """The result of `work` for each text, which is done once for equal ones."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    if len(distinct) <= _FEW:
        distinct = distinct.sort()
        results = _remembered(work, tuple(distinct.to_list()), column, spelling)
    else:
        results = work(distinct, column, spelling)
    return results.gather(text.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None))


@lru_cache(512)
def _remembered(work: _Work, texts: tuple[str, ...], column: Column, spelling: Spelling) -> pl.Series:
    """A sender's few odd texts, such as n/a, come again in every chunk, and trying every spelling has a fixed cost."""
    return work(pl.Series(texts, dtype=pl.String), column, spelling)


def declared_values(key: str, texts: Iterable[str | None], column: Column, spelling: Spelling) -> pl.Series:
    """Values that the pipeline itself spells, such as `min`. A number there has its own point and sign."""
    text = pl.Series(key, list(texts), pl.String)
    converted = convert(text, column.model_copy(update=_AS_DECLARED), spelling.model_copy(update=_OWN_SPELLING))
    if len(converted.failed):
        raise ValueError(f'"{key}" has "{text[converted.failed[0]]}", which is {converted.reasons()[0]}')
    return converted.values


def values_like(dtype: pl.DataType, texts: Iterable[str | None], spelling: Spelling) -> pl.Series:
    """A step's own values, read as the type of the column that they meet."""
    if dtype == pl.String:
        return pl.Series(list(texts), dtype=pl.String)
    try:
        return declared_values("values", texts, column_for(dtype), spelling)
    except ValueError as error:
        raise PipelineError(str(error)) from None


def column_for(dtype: pl.DataType) -> Column:
    if type_name(dtype) not in get_args(TypeName):
        raise PipelineError(f"a column of type {type_name(dtype)} cannot be used here. Derive a text from it.")
    scale = {"scale": dtype.scale} if isinstance(dtype, pl.Decimal) else {}
    return Column.model_validate({"type": type_name(dtype), **scale})


def bare(text: pl.Series) -> pl.Series:
    """The text of each value, without what may stand around it."""
    return _out_of_formula(text.str.strip_chars(), trim=True)


def _out_of_formula(text: pl.Series, *, trim: bool) -> pl.Series:
    """Exports write ="00417" so that a spreadsheet keeps the zeros. Any other formula stays as it is."""
    if not text.str.starts_with('="').any():
        return text
    inner = text.str.extract(_FORMULA).str.replace_all('""', '"', literal=True)
    return (inner.str.strip_chars() if trim else inner).fill_null(text)


def _text(text: pl.Series, column: Column, known: Known) -> Converted:
    values = text if known.trimmed or not column.trim else text.str.strip_chars()
    values = values if known.formula_free else _out_of_formula(values, trim=column.trim)
    if not column.keep_empty:
        values = where(values != "" if column.trim else values.str.contains(r"\S"), values)
    if known.nul_free or not (has_nul := values.str.contains("\0", literal=True)).any():
        return Converted(values)
    at = has_nul.arg_true()
    return Converted(where(~has_nul, values), at, lambda: pl.repeat("has a NUL character inside.", len(at), eager=True))


def _attempts(column: Column, spelling: Spelling) -> Iterable[Attempt]:
    if column.type in NUMBERS:
        return numbers.attempts(column, spelling)
    if column.type in MOMENTS:
        return moments.attempts(column, spelling)
    return [_boolean if column.type == "boolean" else _json]


def _explain(text: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    if column.type in NUMBERS:
        return number_advice.explain(text, column, spelling)
    if column.type in MOMENTS:
        return moment_advice.explain(text, column, spelling)
    reason = "not one of true/false, yes/no, y/n, t/f and 1/0." if column.type == "boolean" else "not valid JSON."
    return pl.repeat(reason, len(text), eager=True)


def _boolean(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)


def _json(text: pl.Series) -> pl.Series:
    import msgspec

    decode = msgspec.json.Decoder(msgspec.Raw).decode

    def valid(document: str) -> bool:
        try:
            decode(document)
        except (msgspec.DecodeError, RecursionError):
            return False
        return True

    return where(pl.Series([valid(item or "") for item in text.to_list()], dtype=pl.Boolean), text).cast(JSON)
