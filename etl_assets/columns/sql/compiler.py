"""Builds a `Program` from a parsed expression, by looking each call up in the table of functions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial

import polars as pl

from etl_assets.columns.sql import casts, logic, named, syntax
from etl_assets.columns.sql.aggregates import Group
from etl_assets.columns.sql.functions import FUNCTIONS, PARAMETERS
from etl_assets.columns.sql.program import INTERVAL, Program, Value, literal
from etl_assets.columns.sql.syntax import Call, Literal, Name, Node
from etl_assets.core.dtypes import LOCAL, widened
from etl_assets.core.names import unknown

Outputs = dict[str, pl.Expr]
"""The `value` and the `fault`, to select once the program has run."""
DEEPEST = 200
"""How deeply calls may nest. Each `or` in a chain counts, so a long list is better written with `in`."""
_TOO_DEEP = f'it nests more than {DEEPEST} operations. Split it, or use "in" for a list.'


def walk(node: Node, depth: int = 0) -> Iterator[Node]:
    if depth > DEEPEST:
        raise ValueError(_TOO_DEEP)
    yield node
    if isinstance(node, Call):
        for part in (*node.arguments, *(key for key, _, _ in node.order), *filter(None, [node.where])):
            yield from walk(part, depth + 1)


def _check(call: Call) -> None:
    if call.name not in FUNCTIONS:
        raise ValueError(unknown("function", call.name, filter(str.isidentifier, FUNCTIONS)))
    FUNCTIONS[call.name].kinds(call.name, len(call.arguments))
    if (call.distinct or call.where or call.order) and not FUNCTIONS[call.name].is_aggregate:
        raise ValueError(f'"{call.name}" is no aggregate function, so it takes no "distinct", "filter" or "order by".')


@lru_cache(1024)
def parse(text: str) -> Node:
    """The tree of an expression whose functions all exist. Raises ValueError for any other text."""
    try:
        tree = syntax.read(text)
        for node in walk(tree):
            if isinstance(node, Call):
                _check(node)
    except (ValueError, RecursionError) as error:
        reason = _TOO_DEEP if isinstance(error, RecursionError) else error
        raise ValueError(f'"{text}" is not a SQL expression that can be used: {reason}') from None
    return tree


@lru_cache(1024)
def names_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.name for node in walk(parse(text)) if isinstance(node, Name)))


def _refuse(call: Call) -> Value:
    raise ValueError(syntax.OTHER_ROWS)


@dataclass
class _Compiler:
    program: Program
    source: Callable[[str], tuple[pl.Expr, pl.DataType]]
    """Where a name's values are, and their type."""
    aggregate: Callable[[Call], Value] = _refuse
    _inputs: dict[str, Value] = field(default_factory=dict)

    def value(self, node: Node) -> Value:
        match node:
            case Literal():
                return literal(node.value)
            case Name():
                if node.name not in self._inputs:
                    self._inputs[node.name] = self._input(*self.source(node.name))
                return self._inputs[node.name]
        function = FUNCTIONS[node.name]
        if function.is_aggregate:
            return self.program.result(self.aggregate(node))
        return self.program.result(function.build(self.program, *self.arguments(node)))

    def arguments(self, call: Call) -> list[Value | logic.Deferred]:
        arguments: list[Value | logic.Deferred] = []
        for kind, node in zip(FUNCTIONS[call.name].kinds(call.name, len(call.arguments)), call.arguments, strict=True):
            deferred = kind == "deferred"
            arguments.append(
                partial(self.value, node) if deferred else PARAMETERS[kind](self.program, self.value(node))
            )
        return arguments

    def _input(self, expr: pl.Expr, dtype: pl.DataType) -> Value:
        """A column in the pipeline's own type. A time without a zone is in the pipeline's."""
        p, target = self.program, INTERVAL if dtype == pl.Duration else widened(dtype)
        if isinstance(dtype, pl.Datetime) and not dtype.time_zone:
            return p.let(casts.instant(p, p.column(expr.cast(LOCAL), LOCAL).expr))
        return p.column(expr if dtype == target else expr.cast(target), target)

    def outputs(self, node: Node) -> Outputs:
        p = self.program
        value = self.value(node) if isinstance(node, Call) else p.result(self.value(node))
        if "mo" in (value.units or ()):
            raise ValueError("a column cannot hold an interval of months. Add it to a date in the same expression.")
        return {"value": p.per_row(value), "fault": p.take_fault().expr}


@lru_cache(1024)
def for_rows(text: str, fields: tuple[tuple[str, pl.DataType], ...], zone: str) -> tuple[Program, Outputs]:
    """The program of an expression over one row with these columns."""
    compiler = _Compiler(Program(zone), lambda name: (named(name), dict(fields)[name]))
    return compiler.program, compiler.outputs(parse(text))


class Grouping:
    """Expressions over aggregates, as three parts: a program for the rows, one reduction, and a program for the groups.

    Outside an aggregate function, an expression sees the keys and the `given` constants.
    """

    def __init__(self, schema: pl.Schema, by: Sequence[str], given: Mapping[str, pl.Expr], zone: str) -> None:
        self._schema, self._given = schema, given
        self.keys = {name: named(name) for name in by}
        self._reductions = [pl.len().alias("\0rows")]  # So that there are groups even if nothing else is reduced.
        self._rows = _Compiler(Program(zone), self._of_row, lambda call: self._aggregate(call, self._rows))
        self._groups = _Compiler(Program(zone), self._of_group, lambda call: self._aggregate(call, self._groups))

    def add(self, node: Node) -> Outputs:
        """Compile one more expression. A fault in any of its rows is the group's fault."""
        outputs = self._groups.outputs(node)
        of_rows = self._rows.program.take_fault()
        if not of_rows.is_constant or of_rows.constant:
            of_rows = self._reduce(self._rows.program.per_row(of_rows).first(ignore_nulls=True))
        return outputs | {"fault": pl.coalesce(of_rows.expr, outputs["fault"])}

    def run(self, rows: pl.LazyFrame) -> pl.DataFrame:
        """The groups. `rows` is not kept, since this object is in a cycle and lives until garbage is collected."""
        rows = self._rows.program.run(rows)
        if self.keys:
            groups = rows.group_by(**self.keys, maintain_order=True).agg(self._reductions)
        else:
            groups = rows.select(self._reductions)
        return self._groups.program.run(groups.collect().lazy()).collect(engine="in-memory")

    def _of_row(self, name: str) -> tuple[pl.Expr, pl.DataType]:
        if name in self._schema:
            return named(name), self._schema[name]
        return self._given[name], pl.select(self._given[name]).dtypes[0]

    def _of_group(self, name: str) -> tuple[pl.Expr, pl.DataType]:
        if name in self._schema and name not in self.keys:
            raise ValueError(f'"{name}" needs an aggregate function, such as sum(amount) or count(*).')
        return self._of_row(name)

    def _reduce(self, aggregation: pl.Expr) -> Value:
        name = f"\0{len(self._reductions)}"
        self._reductions.append(aggregation.alias(name))
        return self._groups.program.column(pl.col(name), self._rows.program.dtype_of(aggregation))

    def _beside_each_row(self, aggregation: pl.Expr) -> Value:
        """For an aggregate within another, as in max(amount - avg(amount))."""
        p = self._rows.program
        return p.column(
            aggregation.over(list(self.keys.values())) if self.keys else aggregation, p.dtype_of(aggregation)
        )

    def _aggregate(self, call: Call, caller: _Compiler) -> Value:
        p = self._rows.program

        wanted = p.per_row(logic.condition(p, self._rows.value(call.where))) if call.where else None

        def members(value: Value) -> pl.Expr:
            expr = p.per_row(value)
            expr, keys = (
                (expr, order) if wanted is None else (expr.filter(wanted), [key.filter(wanted) for key in order])
            )
            if keys:
                _, descending, nulls_last = zip(*call.order, strict=True)
                expr = expr.sort_by(keys, descending=descending, nulls_last=nulls_last, maintain_order=True)
            return expr.unique(maintain_order=True) if call.distinct else expr

        with nullcontext() if wanted is None else p.only_where(wanted):
            order = [p.per_row(self._rows.value(key)) for key, _, _ in call.order]
            reduce = self._reduce if caller is self._groups else self._beside_each_row
            made = FUNCTIONS[call.name].build(Group(p, caller.program, members, reduce), *self._rows.arguments(call))
        return made if isinstance(made, Value) else caller.program.let(made)
