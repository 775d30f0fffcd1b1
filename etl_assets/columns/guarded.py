"""Rewrites a Polars SQL expression so that a failure stays with its row.

Left alone, Polars wraps an integer that overflows, gives infinity or null for a division by zero, fails the whole
frame for one bad cast, and rounds floats half to even. Its only view of an expression's parts is the serialized tree.
"""

import io
import json
from typing import Any

import polars as pl

from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.convert import declared_values
from etl_assets.columns.rounding import rounded
from etl_assets.core.dtypes import TIMESTAMP

Node = Any
_DIVISIONS = ("Div", "IntDiv", "Rem")
_COMPARISONS = ("Eq", "NotEq", "Lt", "LtEq", "Gt", "GtEq", "EqValidity", "NotEqValidity")
_ARITHMETIC = {"Plus": pl.Expr.add, "Minus": pl.Expr.sub, "Mul": pl.Expr.mul, "Pow": pl.Expr.pow}


def tree(expression: pl.Expr) -> Node:
    return json.loads(expression.meta.serialize(format="json"))


def _expression(node: Node) -> pl.Expr:
    return pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")


class Guarded:
    """`value` is the expression, and `faults` has, for each way in which it can fail, the rows that do."""

    def __init__(self, expression: pl.Expr, schema: pl.Schema, spelling: Spelling) -> None:
        self._empty = schema.to_frame().lazy()
        self._spelling = spelling
        self.faults: list[tuple[pl.Expr, str]] = []
        self.value = _expression(self._rewrite(tree(expression), []))
        dtype = self._dtype(self.value)
        if dtype.is_float():
            self.faults.append((~self.value.is_finite(), "the result is not a finite number"))
        if dtype in (pl.Date, pl.Datetime):
            self.faults.append((~self.value.dt.year().is_between(1, 9999), "the result is outside the years 1 to 9999"))

    def _dtype(self, expression: pl.Expr) -> pl.DataType:
        return self._empty.select(expression).collect_schema().dtypes()[0]

    def _dtypes(self, nodes: list[Node]) -> list[pl.DataType]:
        return [self._dtype(_expression(node)) for node in nodes]

    def _fault(self, reached: list[pl.Expr], failing: pl.Expr, reason: str) -> None:
        self.faults.append((pl.all_horizontal(*reached, failing), reason))

    def _rewrite(self, node: Node, reached: list[pl.Expr]) -> Node:
        """`reached` are the conditions under which this part counts, so that a guard in the expression is respected."""
        match node:
            case {"Column": name} if self._spelling.timezone != "UTC" and self._dtype(pl.col(name)) == TIMESTAMP:
                return tree(pl.col(name).dt.convert_time_zone(self._spelling.timezone))
            case {"Ternary": {"predicate": predicate, "truthy": truthy, "falsy": falsy}}:
                predicate = self._rewrite(predicate, reached)
                holds = _expression(predicate).fill_null(False)
                truthy, falsy = self._rewrite(truthy, [*reached, holds]), self._rewrite(falsy, [*reached, ~holds])
                return {"Ternary": {"predicate": predicate, "truthy": truthy, "falsy": falsy}}
            case {"BinaryExpr": {"left": left, "op": operator, "right": right}}:
                left = self._rewrite(left, reached)
                if operator in ("And", "Or") and self._dtype(_expression(left)) == pl.Boolean:
                    reached = [*reached, _expression(left).ne_missing(operator == "Or")]
                operands = [left, self._rewrite(right, reached)]
                left, right = self._comparable(operands) if operator in _COMPARISONS else operands
                node = {"BinaryExpr": {"left": left, "op": operator, "right": right}}
                if operator == "Minus" and self._dtypes([left, right]) == [pl.Date, pl.Date]:
                    return tree(_expression(node).dt.total_days())
                return self._check_overflow(node, operator, [left, right], reached)
            case {"Cast": {"expr": inner, "options": options} as cast}:
                return self._cast({**cast, "expr": self._rewrite(inner, reached)}, options == "Strict", reached)
            case {"Function": {"input": inputs, "function": function}}:
                return self._function(function, [self._rewrite(part, reached) for part in inputs], reached)
        return node

    def _function(self, function: Node, inputs: list[Node], reached: list[pl.Expr]) -> Node:
        node = {"Function": {"input": inputs, "function": function}}
        match function:
            case {"Sql": {"Binary": operator}} if operator in _DIVISIONS:
                dividend, divisor = map(_expression, inputs)
                self._fault(reached, dividend.is_not_null() & (divisor == 0), "division by zero")
                if "Literal" not in inputs[1] or pl.select(divisor == 0).item():
                    inputs[1] = tree(pl.when(divisor != 0).then(divisor))
            case {"Sql": {"Binary": operator}}:
                return self._check_overflow(node, operator, inputs, reached)
            case {"Pow": _}:
                return self._check_overflow(node, "Pow", inputs, reached)
            case {"Sql": {"Round": {"decimals": places}}} if self._dtype(value := _expression(inputs[0])).is_float():
                return tree(rounded(value, pl.Float64(), places))
            case {"StringExpr": {"Strptime": [{"Literal": "Date"}, _]}} if self._dtypes(inputs)[0].is_temporal():
                return tree(_expression(inputs[0]).dt.date())
            case {"StringExpr": {"Strptime": [target, {"strict": True} as options]}}:
                iso = "%Y-%m-%d" if target == {"Literal": "Date"} else None  # Polars would guess from the first row.
                options.update(strict=False, format=options["format"] or iso)
                self._fault(reached, _lost(inputs[0], node), "a text does not have the format")
            case {"Boolean": {"IsBetween": _}}:
                inputs[:] = self._comparable(inputs)
        return node

    def _check_overflow(self, node: Node, operator: str, operands: list[Node], reached: list[pl.Expr]) -> Node:
        """A wrapped result is far from the same sum done in floats."""
        if operator in _ARITHMETIC and self._dtype(result := _expression(node)).is_integer():
            rough = _ARITHMETIC[operator](*(_expression(operand).cast(pl.Float64) for operand in operands))
            tolerance = 2.0**32 if self._dtype(result) == pl.Int64 else 2.0**6
            self._fault(reached, (rough - result.cast(pl.Float64)).abs() > tolerance, "the result overflows")
        return node

    def _cast(self, cast: Node, strict: bool, reached: list[pl.Expr]) -> Node:
        if not strict or "Literal" in cast["expr"]:
            return {"Cast": cast}
        inner, target = _expression(cast["expr"]), cast["dtype"]["Literal"]
        if target == "Date" and self._dtype(inner) == pl.Datetime:
            return tree(inner.dt.date())  # The cast would give the day in UTC.
        if isinstance(target, dict) and "Decimal" in target:
            places = target["Decimal"][1]
            exact = (
                inner.cast(pl.Decimal(38, min(places + 12, 37)), strict=False)
                if self._dtype(inner) == pl.String
                else inner
            )
            cast["expr"] = tree(rounded(exact, self._dtype(exact), places))
        node = {"Cast": {**cast, "options": "NonStrict"}}
        self._fault(reached, _lost(tree(inner), node), "a value does not fit the type that it is cast to")
        return node

    def _comparable(self, operands: list[Node]) -> list[Node]:
        """Beside a date or a timestamp, a text or a day is read like a value of that column. A number is refused."""
        dtypes, zone = self._dtypes(operands), self._spelling.timezone
        if not any(dtype.is_temporal() for dtype in dtypes):
            return operands
        if pl.Duration in dtypes:
            operands = list(map(_as_interval, operands))
        if any(dtype.is_numeric() for dtype in self._dtypes(operands)):
            raise ValueError("it compares a number with a date or a time. Write '2026-01-31' or interval '30 days'.")
        instants = any(isinstance(dtype, pl.Datetime) and dtype.time_zone for dtype in dtypes)
        column = Column(type="timestamp" if instants else "date")

        def read(operand: Node, dtype: pl.DataType) -> Node:
            value = _expression(operand)
            if _is_text_or_time(operand) and (instants or pl.Date in dtypes):
                moment = declared_values("the expression", [str(pl.select(value).item())], column, self._spelling)[0]
                value = pl.lit(moment, column.dtype)
                return tree(value.dt.convert_time_zone(zone) if instants else value)
            if instants and dtype == pl.Date:
                return tree(
                    value.cast(pl.Datetime("us")).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
                )
            return operand

        return list(map(read, operands, dtypes))


def _as_interval(node: Node) -> Node:
    """The difference of two dates is a number of days, except beside an interval."""
    match node:
        case {"Function": {"input": [difference], "function": {"TemporalExpr": {"TotalDays": _} | "TotalDays"}}}:
            return difference
    return node


def _is_text_or_time(node: Node) -> bool:
    match node:
        case {"Literal": {"Scalar": {"String": _} | {"Datetime": _}} | {"Dyn": {"Str": _}}}:
            return True
    return False


def _lost(before: Node, after: Node) -> pl.Expr:
    return _expression(before).is_not_null() & _expression(after).is_null()
