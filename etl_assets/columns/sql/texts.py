"""Functions of texts, patterns, JSON and lists. Positions count characters, from 1."""

import json
import re
from collections.abc import Callable

import polars as pl

from etl_assets.columns.sql import arithmetic
from etl_assets.columns.sql.casts import alike, text_of, to
from etl_assets.columns.sql.program import OVERFLOW, Program, Value, decimal, literal

LONGEST = 1_000_000
"""The most characters that padding or repeating may make."""
FAR = 2**31
"""Further than any position in a text, and small enough that sums of positions do not wrap."""
_SPACE, _BACKSLASH, _EMPTY, _ZERO = literal(" "), literal("\\"), literal(""), literal(0)
_PLACEHOLDER = re.compile(r"%(?:%|(?P<flag>[-0]?)(?P<width>\d*)(?:\.(?P<places>\d+))?(?P<kind>[sdif]))")


def _between(text: pl.Expr, start: pl.Expr, end: pl.Expr) -> pl.Expr:
    start = start.clip(0, FAR)
    return pl.when(end.is_not_null()).then(text.str.slice(start, (end.clip(0, FAR) - start).clip(0)))


def substring(p: Program, text: Value, start: Value, length: Value | None = None) -> pl.Expr:
    first = start.expr.clip(-FAR, FAR) - 1
    if length is None:
        return text.expr.str.slice(first.clip(0))
    length = p.guard(length, length.expr < 0, "a length is negative")
    return _between(text.expr, first, first + length.expr.clip(0, FAR))


def strpos(text: pl.Expr, part: pl.Expr) -> pl.Expr:
    """Polars' own `find` counts bytes."""
    before = pl.when(part == "").then(0).otherwise(text.str.split(part).list.first().str.len_chars())
    return text.str.contains(part, literal=True).cast(pl.Int64) * (before + 1)


def replace(text: pl.Expr, old: pl.Expr, new: pl.Expr) -> pl.Expr:
    replaced = pl.when(old == "").then(text).otherwise(text.str.replace_all(old, new, literal=True))
    return pl.when(old.is_not_null() & new.is_not_null()).then(replaced)


def split(text: pl.Expr, separator: pl.Expr) -> pl.Expr:
    return pl.when((separator == "") & text.is_not_null()).then(pl.concat_list(text)).otherwise(text.str.split(separator))


def element(items: pl.Expr, position: pl.Expr) -> pl.Expr:
    """A negative position counts from the end."""
    index = pl.when(position > 0).then(position - 1).when(position < 0).then(position).clip(-FAR, FAR)
    return items.list.get(index, null_on_oob=True)


def split_part(p: Program, text: Value, separator: Value, position: Value) -> pl.Expr:
    p.fail(position.expr == 0, "a position is zero")
    parts = p.let(split(text.expr, separator.expr)).expr
    return pl.when(parts.is_not_null() & position.expr.is_not_null()).then(element(parts, position.expr).fill_null(""))


def trim(strip: Callable[[pl.Expr, pl.Expr | None], pl.Expr]) -> Callable[..., pl.Expr]:
    def build(text: pl.Expr, characters: pl.Expr | None = None) -> pl.Expr:
        stripped = strip(text, characters)
        return stripped if characters is None else pl.when(characters.is_not_null()).then(stripped)

    return build


def _limited(p: Program, count: Value, length: pl.Expr) -> pl.Expr:
    return p.guard(count, length > LONGEST, f"a text would have more than {LONGEST:,} characters").expr.clip(0)


def repeat(p: Program, text: Value, times: Value) -> pl.Expr:
    count = _limited(p, times, arithmetic.rough(times) * text.expr.str.len_chars().clip(1).fill_null(1))
    return pl.when(text.expr.is_not_null()).then(text.expr.repeat_by(count).list.join(""))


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


def printf(p: Program, template: Value, *values: Value) -> pl.Expr:
    pattern: str = template.constant
    fields, remaining = list(_PLACEHOLDER.finditer(pattern)), iter(values)
    if "%" in _PLACEHOLDER.sub("", pattern) or sum(bool(field["kind"]) for field in fields) != len(values):
        raise ValueError("the format needs one of %s, %d and %f for each value.")
    texts = [_formatted(p, field, next(remaining)) if field["kind"] else pl.lit("%") for field in fields]
    return pl.format(_PLACEHOLDER.sub("{}", pattern.replace("{", "{{").replace("}", "}}")), *texts)


def _formatted(p: Program, field: re.Match[str], value: Value) -> pl.Expr:
    if field["kind"] != "s":
        value = to(p, arithmetic.number(p, value), decimal(int(field["places"] or 6) if field["kind"] == "f" else 0))
    text, width = text_of(p, value).expr, min(int(field["width"] or 0), LONGEST)
    if field["kind"] == "s" and field["places"]:
        text = text.str.head(int(field["places"]))
    return {"0": text.str.zfill, "-": text.str.pad_end, "": text.str.pad_start}[field["flag"]](width)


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
    return text.expr.str.extract(_regex(p, pattern), group.constant)


def regexp_extract(p: Program, text: Value, pattern: Value, group: Value = _ZERO) -> pl.Expr:
    found = regexp_substr(p, text, pattern, group).fill_null("")
    return pl.when(text.expr.is_not_null() & pattern.expr.is_not_null()).then(found)


def regexp_replace(p: Program, text: Value, pattern: Value, new: Value, flags: Value = _EMPTY) -> pl.Expr:
    options: str = flags.constant
    regex = _regex(p, pattern, options.replace("g", ""))
    groups = {f"\\{group}": f"${{{group}}}" for group in range(10)} | {"\\&": "${0}", "\\\\": "\\", "$": "$$"}
    replacement = p.let(new.expr.str.replace_many(groups)).expr
    # The empty group keeps Polars from taking a plain pattern, and with it the replacement, literally.
    replaced = (text.expr.str.replace_all if "g" in options else text.expr.str.replace)(regex + "(?:)", replacement)
    return pl.when(regex.is_not_null() & replacement.is_not_null()).then(replaced)


def json_text(p: Program, document: Value, *keys: Value) -> pl.Expr:
    path = "".join(f"[{json.dumps(key.constant, ensure_ascii=False)}]" for key in keys)
    return text_of(p, document).expr.str.json_path_match(f"${path}")


def array(p: Program, *values: Value) -> pl.Expr:
    return pl.concat_list(value.expr for value in alike(p, *values))


def array_to_string(p: Program, items: Value, separator: Value) -> pl.Expr:
    return items.expr.cast(pl.List(pl.String)).list.join(separator.expr)


def array_sum(p: Program, items: Value) -> Value:
    assert isinstance(items.dtype, pl.List)
    if not items.dtype.inner.is_integer():
        return p.let(items.expr.list.sum())
    return to(p, p.let(items.expr.cast(pl.List(pl.Int128)).list.sum()), pl.Int64(), OVERFLOW)


def normalize(p: Program, text: Value, form: Value | None = None) -> pl.Expr:
    return text.expr.str.normalize(form.constant.upper() if form else "NFC")


def character(p: Program, code: Value) -> pl.Expr:
    usable = code.expr.is_between(1, 0x10FFFF) & ~code.expr.is_between(0xD800, 0xDFFF)
    return p.guard(code, ~usable, "there is no such character").expr.str.from_code_point()
