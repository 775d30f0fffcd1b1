"""The table of every operator and function. docs/expressions.md lists the same names."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from etl_assets.columns.sql import aggregates, arithmetic, casts, dates, formats, logic, nested, operators, texts
from etl_assets.columns.sql.aggregates import reduction
from etl_assets.columns.sql.program import Program, Value, literal
from etl_assets.core.counts import counted
from etl_assets.core.dtypes import TIMESTAMP

Build = Callable[..., Value | pl.Expr]


@dataclass(frozen=True)
class Function:
    parameters: list[str]
    """A key of `PARAMETERS` for each, or "deferred". After it, ? marks an optional one, and * any number of them."""
    build: Build
    """Takes the `Program`, or in an aggregate the `Group`, and then the arguments."""
    is_aggregate: bool

    def kinds(self, name: str, count: int) -> list[str]:
        """The kind of each of `count` arguments."""
        kinds = [parameter.rstrip("?*") for parameter in self.parameters]
        least = sum(parameter.isalpha() for parameter in self.parameters)
        if count < least or (count > len(kinds) and not "".join(self.parameters).endswith("*")):
            raise ValueError(f'"{name}" does not take {counted(count, "argument")}.')
        return (kinds + kinds[-1:] * count)[:count]


def _only(kind: str, dtype: pl.DataType) -> Callable[[Program, Value], Value]:
    def check(p: Program, value: Value) -> Value:
        if value.kind not in (kind, "null"):
            raise ValueError(f"it needs {kind}, and has {value.kind}. Cast the value first.")
        return value if value.kind == kind else casts.to(p, value, dtype)

    return check


def _integer(p: Program, value: Value) -> Value:
    whole = value.kind == "decimal" and not value.scale
    return casts.to(p, value, pl.Int64()) if whole else _only("integer", pl.Int64())(p, value)


def _option(p: Program, value: Value) -> Value:
    if value.kind != "text" or value.constant is None:
        raise ValueError("a format, a unit or an option is a text in single quotes.")
    return value


PARAMETERS: dict[str, Callable[[Program, Value], Value]] = {
    "any": lambda p, value: value,
    "text": _only("text", pl.String()),
    "shown": casts.text_of,
    "option": _option,
    "list": _only("list", pl.List(pl.String)),
    "integer": _integer,
    "number": arithmetic.number,
    "float": lambda p, value: casts.to(p, value if value.kind == "text" else arithmetic.number(p, value), pl.Float64()),
    "condition": logic.condition,
    "moment": dates.as_moment,
}
"""How an argument of each kind is checked and converted."""


def _plain(compute: Callable[..., pl.Expr]) -> Build:
    """A function that cannot fail, and so needs only its arguments' Polars expressions."""
    return lambda p, *values: compute(*(value.expr for value in values))


def _part(name: str) -> Build:
    return lambda p, moment: dates.extract(p, literal(name), moment)


def _bitwise(combine: arithmetic.Operation) -> Build:
    return lambda p, a, b: combine(*(value.expr for value in casts.alike(p, a, b)))


_COMPARISONS = {"=": "eq", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "<=>": "eq_missing"}
_SAME_IN_POLARS = "sqrt cbrt exp log10 log1p degrees radians erf erfc"
_OF_AN_ANGLE = {"sin": pl.Expr.sin, "cos": pl.Expr.cos, "tan": pl.Expr.tan, "cot": pl.Expr.cot}
_TO_AN_ANGLE = {"asin": pl.Expr.arcsin, "acos": pl.Expr.arccos, "atan": pl.Expr.arctan}
_PARTS = "year quarter month week day dayofmonth dayofweek dayofyear hour minute second"

_OF_A_ROW: list[tuple[str, str, Build]] = [
    # Conditions and choices
    *((name, "any any", logic.comparison(getattr(pl.Expr, method))) for name, method in _COMPARISONS.items()),
    ("and", "deferred deferred", logic.connective(settled_by=False)),
    ("or", "deferred deferred", logic.connective(settled_by=True)),
    ("not", "condition", _plain(operator.invert)),
    ("in", "any any any*", logic.is_in),
    ("case", "deferred deferred deferred*", logic.case),
    ("if", "deferred deferred deferred", logic.case),
    ("coalesce ifnull", "deferred deferred*", logic.coalesce),
    ("nullif", "any any", logic.nullif),
    ("greatest", "any any*", logic.extreme(pl.max_horizontal)),
    ("least", "any any*", logic.extreme(pl.min_horizontal)),
    ("cast", "any option integer*", casts.cast),
    ("try_cast", "any option integer*", casts.try_cast),
    # Numbers
    ("+", "any any", operators.plus),
    ("-", "any any", operators.minus),
    ("*", "any any", operators.times),
    ("/", "any any", operators.divided),
    ("// div", "any any", arithmetic.whole_quotient),
    ("% mod", "any any", arithmetic.remainder),
    ("abs", "any", arithmetic.absolute),
    ("sign", "number", arithmetic.sign),
    ("round", "number integer?", arithmetic.round_to),
    ("trunc truncate", "number integer?", arithmetic.truncate),
    ("ceil ceiling", "number", arithmetic.ceil),
    ("floor", "number", arithmetic.floor),
    ("pow power", "number number", arithmetic.power),
    ("log", "float float?", arithmetic.log),
    ("log2", "float", _plain(lambda x: x.log(2))),
    ("pi", "", _plain(lambda: pl.lit(math.pi))),
    ("ln", "float", _plain(pl.Expr.log)),
    *((name, "float", _plain(getattr(pl.Expr, name))) for name in _SAME_IN_POLARS.split()),
    *((name, "float", _plain(of)) for name, of in (_OF_AN_ANGLE | _TO_AN_ANGLE).items()),
    *((f"{name}d", "float", _plain(lambda x, of=of: of(x.radians()))) for name, of in _OF_AN_ANGLE.items()),
    *((f"{name}d", "float", _plain(lambda x, of=of: of(x).degrees())) for name, of in _TO_AN_ANGLE.items()),
    ("atan2", "float float", _plain(pl.arctan2)),
    ("atan2d", "float float", _plain(lambda y, x: pl.arctan2(y, x).degrees())),
    ("& bit_and bitand", "any any", _bitwise(operator.and_)),
    ("| bit_or bitor", "any any", _bitwise(operator.or_)),
    ("xor bit_xor bitxor", "any any", _bitwise(operator.xor)),
    ("bit_not bitnot", "integer", _plain(operator.invert)),
    ("bit_count", "integer", _plain(pl.Expr.bitwise_count_ones)),
    # Texts
    ("||", "shown shown", _plain(operator.add)),
    ("concat", "any any*", texts.concat),
    ("concat_ws", "text any any*", texts.concat_ws),
    ("printf", "option any*", formats.printf),
    ("lower", "text", _plain(lambda s: s.str.to_lowercase())),
    ("upper", "text", _plain(lambda s: s.str.to_uppercase())),
    ("initcap", "text", _plain(lambda s: s.str.to_titlecase())),
    ("length char_length character_length", "text", _plain(lambda s: s.str.len_chars())),
    ("octet_length", "text", _plain(lambda s: s.str.len_bytes())),
    ("bit_length", "text", _plain(lambda s: s.str.len_bytes().cast(pl.Int64) * 8)),
    ("left", "text integer", _plain(lambda s, n: s.str.head(n.clip(-texts.FAR, texts.FAR)))),
    ("right", "text integer", _plain(lambda s, n: s.str.tail(n.clip(-texts.FAR, texts.FAR)))),
    ("substring substr", "text integer integer?", texts.substring),
    ("split_part", "text text integer", texts.split_part),
    ("strpos", "text text", _plain(texts.strpos)),
    ("^@ starts_with", "text text", _plain(lambda s, start: s.str.starts_with(start))),
    ("ends_with", "text text", _plain(lambda s, end: s.str.ends_with(end))),
    ("trim", "text text?", _plain(texts.trim(lambda s, these: s.str.strip_chars(these)))),
    ("ltrim", "text text?", _plain(texts.trim(lambda s, these: s.str.strip_chars_start(these)))),
    ("rtrim", "text text?", _plain(texts.trim(lambda s, these: s.str.strip_chars_end(these)))),
    ("lpad", "shown integer text?", texts.pad(left=True)),
    ("rpad", "shown integer text?", texts.pad(left=False)),
    ("replace", "text text text", texts.replace),
    ("repeat", "text integer", texts.repeat),
    ("reverse", "text", _plain(lambda s: s.str.reverse())),
    ("normalize", "text option?", texts.normalize),
    ("chr", "integer", texts.character),
    ("like", "text text text?", texts.like("")),
    ("ilike", "text text text?", texts.like("i")),
    ("~ regexp_like regexp_matches", "text text option?", texts.regexp_like),
    ("~*", "text text", lambda p, text, pattern: texts.regexp_like(p, text, pattern, literal("i"))),
    ("regexp_substr", "text text", texts.regexp_substr),
    ("regexp_extract", "text text integer?", texts.regexp_extract),
    ("regexp_replace", "text text text option?", texts.regexp_replace),
    ("-> ->> json_extract_path json_extract_path_text", "any any any*", nested.json_text),
    # Dates and times
    ("interval", "option", dates.interval),
    ("extract date_part", "option any", dates.extract),
    *((name, "any", _part(name)) for name in _PARTS.split()),
    ("date_trunc", "option moment", dates.date_trunc),
    ("date_diff datediff", "option moment moment", dates.date_diff),
    ("make_date", "integer integer integer", dates.make_date),
    ("strftime to_char", "any option", formats.to_char),
    ("date to_date", "any option?", formats.reader(pl.Date())),
    ("time", "any option?", formats.reader(pl.Time())),
    ("timestamp datetime strptime", "any option?", formats.reader(TIMESTAMP)),
    ("to_timestamp", "any option?", formats.to_timestamp),
    ("try_strptime", "text option", lambda p, text, written: formats.parsed(p, TIMESTAMP, text, written)),
    # Lists
    ("array", "any any*", nested.array),
    ("string_to_array", "text text", _plain(lambda s, separator: s.str.split(separator))),
    ("array_to_string", "list text text?", nested.array_to_string),
    ("array_get", "list integer", _plain(texts.element)),
    ("array_contains", "list any", _plain(lambda items, item: items.list.contains(item, nulls_equal=False))),
    ("array_length cardinality", "list", _plain(lambda items: items.list.len())),
    ("array_lower", "list", _plain(lambda items: items.list.min())),
    ("array_upper", "list", _plain(lambda items: items.list.max())),
    ("array_sum", "list", nested.array_sum),
    ("array_mean", "list", _plain(lambda items: items.list.mean())),
    ("array_reverse", "list", _plain(lambda items: items.list.reverse())),
    ("array_unique", "list", _plain(lambda items: items.list.unique(maintain_order=True))),
]

_OF_A_GROUP: list[tuple[str, str, Build]] = [
    ("count", "any?", aggregates.count),
    ("count_if countif", "condition", reduction(pl.Expr.sum)),
    ("approx_count_distinct", "any", reduction(lambda x: x.drop_nulls().n_unique())),
    ("sum", "any", aggregates.sum_of),
    ("total", "number", aggregates.total),
    ("avg", "any", aggregates.average),
    ("min", "any", reduction(pl.Expr.min)),
    ("max", "any", reduction(pl.Expr.max)),
    ("min_by arg_min", "any any", reduction(lambda x, key: x.filter(key == key.min()).first())),
    ("max_by arg_max", "any any", reduction(lambda x, key: x.filter(key == key.max()).first())),
    ("first first_value", "any", reduction(pl.Expr.first)),
    ("last", "any", reduction(pl.Expr.last)),
    ("any_value", "any", reduction(lambda x: x.drop_nulls().first())),
    ("bool_and every", "condition", reduction(pl.Expr.min)),
    ("bool_or", "condition", reduction(pl.Expr.max)),
    ("median", "any", reduction(pl.Expr.median)),
    ("quantile_cont", "any number", aggregates.quantile_cont),
    ("quantile_disc approx_quantile", "any number", aggregates.quantile_disc),
    ("percentile_cont", "any number", aggregates.percentile_cont),
    ("percentile_disc", "any number", aggregates.percentile_disc),
    ("stddev stddev_samp stdev stdev_samp", "float", reduction(pl.Expr.std)),
    ("variance var var_samp", "float", reduction(pl.Expr.var)),
    ("covar covar_samp", "float float", aggregates.covariance(ddof=1)),
    ("covar_pop", "float float", aggregates.covariance(ddof=0)),
    ("corr", "float float", aggregates.correlation),
    ("string_agg group_concat listagg", "any text?", aggregates.string_agg),
    ("array_agg", "any", reduction(pl.Expr.implode)),
]

FUNCTIONS = {
    name: Function(parameters.split(), build, is_aggregate=table is _OF_A_GROUP)
    for table in (_OF_A_ROW, _OF_A_GROUP)
    for names, parameters, build in table
    for name in names.split()
}
