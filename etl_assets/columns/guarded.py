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
        if self._dtype(self.value).is_float():
            self.faults.append((~self.value.is_finite(), "the result is not a finite number"))

    def _dtype(self, expression: pl.Expr) -> pl.DataType:
        return self._empty.select(expression).collect_schema().dtypes()[0]

    def _fault(self, reached: list[pl.Expr], failing: pl.Expr, reason: str) -> None:
        self.faults.append((pl.all_horizontal(*reached, failing), reason))

    def _rewrite(self, node: Node, reached: list[pl.Expr]) -> Node:
        """`reached` are the conditions under which this part counts, so that a guard in the expression is respected."""
        match node:
            case {"Ternary": {"predicate": predicate, "truthy": truthy, "falsy": falsy}}:
                predicate = self._rewrite(predicate, reached)
                holds = _expression(predicate).fill_null(False)
                truthy, falsy = self._rewrite(truthy, [*reached, holds]), self._rewrite(falsy, [*reached, ~holds])
                return {"Ternary": {"predicate": predicate, "truthy": truthy, "falsy": falsy}}
            case {"BinaryExpr": {"left": left, "op": operator, "right": right}}:
                left = self._rewrite(left, reached)
                if operator in ("And", "Or") and self._dtype(_expression(left)) == pl.Boolean:
                    reached = [*reached, _expression(left).ne_missing(operator == "Or")]
                left, right = self._as_moments([left, self._rewrite(right, reached)])
                node = {"BinaryExpr": {"left": left, "op": operator, "right": right}}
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
            case {"StringExpr": {"Strptime": [_, {"strict": True} as options]}}:
                options["strict"] = False
                self._fault(reached, _lost(inputs[0], node), "a text does not have the format")
            case {"Boolean": {"IsBetween": _}}:
                inputs[:] = self._as_moments(inputs)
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
        if isinstance(target, dict) and "Decimal" in target:
            cast["expr"] = tree(rounded(inner, self._dtype(inner), target["Decimal"][1]))
        node = {"Cast": {**cast, "options": "NonStrict"}}
        self._fault(reached, _lost(cast["expr"], node), "a value does not fit the type that it is cast to")
        return node

    def _as_moments(self, operands: list[Node]) -> list[Node]:
        """Beside a date or a timestamp, a text or a time without offset is read like a value of that column."""
        if not any(_is_text_or_time(operand) for operand in operands):
            return operands
        dtypes = [self._dtype(_expression(operand)) for operand in operands]
        column = Column(type="timestamp" if TIMESTAMP in dtypes else "date")
        if column.dtype not in dtypes:
            return operands

        def read(literal: Node) -> Node:
            text = str(pl.select(_expression(literal)).item())
            return tree(pl.lit(declared_values("the expression", [text], column, self._spelling)[0], column.dtype))

        return [read(operand) if _is_text_or_time(operand) else operand for operand in operands]


def _is_text_or_time(node: Node) -> bool:
    match node:
        case {"Literal": {"Scalar": {"String": _} | {"Datetime": _}} | {"Dyn": {"Str": _}}}:
            return True
    return False


def _lost(before: Node, after: Node) -> pl.Expr:
    return _expression(before).is_not_null() & _expression(after).is_null()
