"""Functions of texts and patterns. Positions count characters, from 1."""

from collections.abc import Callable

import polars as pl

from etl_assets.columns.sql import arithmetic
from etl_assets.columns.sql.casts import text_of
from etl_assets.columns.sql.program import Program, Value, known, literal

LONGEST = 1_000_000
"""The most characters that padding or repeating may make."""
FAR = 2**31
"""Further than any position in a text, and small enough that sums of positions do not wrap."""
_SPACE, _BACKSLASH, _EMPTY, _ZERO = literal(" "), literal("\\"), literal(""), literal(0)


def substring(p: Program, text: Value, start: Value, length: Value | None = None) -> pl.Expr:
    first = start.expr.clip(-FAR, FAR) - 1
    if length is None:
        return text.expr.str.slice(first.clip(0))
    length = p.guard(length, (length.expr < 0) & known(text, start), "a length is negative")
    inside = (length.expr.clip(0, FAR) + first.clip(upper_bound=0)).clip(0)
    return pl.when(known(start, length)).then(text.expr.str.slice(first.clip(0), inside))


def strpos(text: pl.Expr, part: pl.Expr) -> pl.Expr:
    """The position of `part` in characters, or 0 if it is absent. Polars' own `find` counts bytes."""
    before = pl.when(part == "").then(0).otherwise(text.str.split(part).list.first().str.len_chars())
    return text.str.contains(part, literal=True).cast(pl.Int64) * (before + 1)


def _replaced(p: Program, text: Value, old: Value, new: Value, *, literally: bool, every: bool) -> pl.Expr:
    """Replace `old` by `new`.

    Polars takes no null for `old` or `new`, and no constant text if either of them is a column.
    """
    source = text.expr if old.is_constant and new.is_constant else p.per_row(text)
    before, after = (p.let(value.expr.fill_null("-")).expr for value in (old, new))
    method = source.str.replace_all if every else source.str.replace
    return pl.when(known(old, new)).then(method(before, after, literal=literally))


def replace(p: Program, text: Value, old: Value, new: Value) -> pl.Expr:
    replaced = _replaced(p, text, old, new, literally=True, every=True)
    return pl.when((old.expr == "") & known(new)).then(text.expr).otherwise(replaced)


def element(items: pl.Expr, position: pl.Expr) -> pl.Expr:
    """A list's element at a position from 1. A negative position counts from the end."""
    index = pl.when(position > 0).then(position - 1).when(position < 0).then(position).clip(-FAR, FAR)
    return items.list.get(index, null_on_oob=True)


def split_part(p: Program, text: Value, separator: Value, position: Value) -> pl.Expr:
    p.fail((position.expr == 0) & known(text, separator), "a position is zero")
    parts = pl.when(separator.expr == "").then(pl.concat_list(text.expr)).otherwise(text.expr.str.split(separator.expr))
    return pl.when(known(text, separator, position)).then(element(parts, position.expr).fill_null(""))


def trim(strip: Callable[[pl.Expr, pl.Expr | None], pl.Expr]) -> Callable[..., pl.Expr]:
    def build(text: pl.Expr, characters: pl.Expr | None = None) -> pl.Expr:
        stripped = strip(text, characters)
        return stripped if characters is None else pl.when(characters.is_not_null()).then(stripped)

    return build


def _limited(p: Program, count: Value, length: pl.Expr) -> pl.Expr:
    return p.guard(count, length > LONGEST, f"a text would have more than {LONGEST:,} characters").expr.clip(0)


def repeat(p: Program, text: Value, times: Value) -> pl.Expr:
    count = _limited(p, times, arithmetic.as_float(times) * text.expr.str.len_chars().clip(1).fill_null(1))
    return pl.when(known(text)).then(text.expr.repeat_by(count).list.join(""))


def pad(left: bool) -> Callable[..., pl.Expr]:
    def build(p: Program, text: Value, width: Value, fill: Value = _SPACE) -> pl.Expr:
        if len(fill.constant or "") != 1:
            raise ValueError("the filling must be one character.")
        length = _limited(p, width, width.expr)
        return (text.expr.str.pad_start if left else text.expr.str.pad_end)(length, fill.constant).str.head(length)

    return build


def concat_ws(p: Program, separator: Value, *values: Value) -> pl.Expr:
    texts = [text_of(p, value).expr for value in values]
    if separator.constant is None:
        return pl.lit(None, pl.String)
    return pl.concat_str(texts, separator=separator.constant, ignore_nulls=True)


def concat(p: Program, *values: Value) -> pl.Expr:
    return concat_ws(p, _EMPTY, *values)


def like(flags: str) -> Callable[..., pl.Expr]:
    def build(p: Program, text: Value, pattern: Value, escape: Value = _BACKSLASH) -> pl.Expr:
        mark = escape.constant
        if mark is None or len(mark) > 1:
            raise ValueError("the escape must be one character.")
        # The pattern is translated once it is escaped as a regular expression. Longer keys win.
        meanings = {"%": ".*", "_": ".", "\\\\": "\\\\"}
        if mark:
            quoted = pl.escape_regex(mark)
            meanings |= {quoted: "", f"{quoted}%": "%", f"{quoted}_": "_", quoted * 2: quoted}
            unpaired = pattern.expr.str.replace_all(f"(?s){quoted}.", "").str.ends_with(mark)
            p.fail(unpaired, "a pattern ends with its escape character")
        keys = sorted(meanings, key=len, reverse=True)
        regex = pattern.expr.str.escape_regex().str.replace_many(keys, [meanings[key] for key in keys], leftmost=True)
        return text.expr.str.contains(p.let(f"(?s{flags})^" + regex + "$").expr)

    return build


def _regex(p: Program, pattern: Value, flags: str = "") -> pl.Expr:
    regex = p.let(f"(?{flags})" + pattern.expr) if flags else pattern
    wrong = regex.expr.is_not_null() & regex.expr.str.head(0).str.contains(regex.expr, strict=False).is_null()
    return p.guard(regex, wrong, "a pattern is not a regular expression").expr


def regexp_like(p: Program, text: Value, pattern: Value, flags: Value = _EMPTY) -> pl.Expr:
    return text.expr.str.contains(_regex(p, pattern, flags.constant))


def regexp_substr(p: Program, text: Value, pattern: Value, group: Value = _ZERO) -> pl.Expr:
    if (number := group.constant or 0) < 0:
        raise ValueError("the number of a group cannot be negative.")
    return text.expr.str.extract(_regex(p, pattern), number)


def regexp_extract(p: Program, text: Value, pattern: Value, group: Value = _ZERO) -> pl.Expr:
    found = regexp_substr(p, text, pattern, group).fill_null("")
    return pl.when(known(text, pattern)).then(found)


def regexp_replace(p: Program, text: Value, pattern: Value, new: Value, flags: Value = _EMPTY) -> pl.Expr:
    options: str = flags.constant
    regex = _regex(p, pattern, options.replace("g", ""))
    groups = {f"\\{group}": f"${{{group}}}" for group in range(10)} | {"\\&": "${0}", "\\\\": "\\", "$": "$$"}
    replacement = p.let(new.expr.str.replace_many(groups))
    # The empty group keeps Polars from taking a plain pattern, and with it the replacement, literally.
    return _replaced(p, text, p.let(regex + "(?:)"), replacement, literally=False, every="g" in options)


def normalize(p: Program, text: Value, form: Value | None = None) -> pl.Expr:
    return text.expr.str.normalize(form.constant.upper() if form else "NFC")


def character(p: Program, code: Value) -> pl.Expr:
    usable = code.expr.is_between(1, 0x10FFFF) & ~code.expr.is_between(0xD800, 0xDFFF)
    return p.guard(code, ~usable, "there is no such character").expr.str.from_code_point()
