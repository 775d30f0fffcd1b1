"""`totals`: conditions on aggregates of a file's records, and on the columns of its control rows.

Records and control rows go into one table, in the file's order, and each aggregate is narrowed to one kind of row. So
a section without records is still a group, since it has the row that closes it.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from etl_assets.columns.expression import Scope, columns_of, computing
from etl_assets.columns.sql.compiler import Grouping, names_in, parse, walk
from etl_assets.columns.sql.functions import FUNCTIONS
from etl_assets.columns.sql.syntax import Call, Literal, Name, Node
from etl_assets.columns.total_words import asked
from etl_assets.core.dtypes import as_text
from etl_assets.core.errors import Held, PipelineError
from etl_assets.core.names import LINE, unknown
from etl_assets.core.notices import Notice, of_control_row

KIND, SECTION = "\0kind", "\0section"
RECORD = ""
"""The kind of a record. That of a control row is its name."""
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=", "<=>")
_SHOWN_CHARACTERS = 100


@dataclass(frozen=True)
class Names:
    """What a total can name."""

    columns: Mapping[str, pl.DataType]
    control: Mapping[str, Mapping[str, pl.DataType]]
    """Each control row's columns."""
    repeating: Collection[str] = ()
    sensitive: Collection[str] = ()

    @property
    def dtypes(self) -> dict[str, pl.DataType]:
        """A control row's bare name stands for its line, so that count(NAME) counts such rows."""
        values = {f"{row}.{name}": dtype for row, columns in self.control.items() for name, dtype in columns.items()}
        return {**dict.fromkeys([LINE, *self.control], pl.Int64()), **values, **self.columns}

    def number_of(self, kind: str) -> int:
        """How a row's kind is stored."""
        return [RECORD, *self.control].index(kind)

    def kind_of(self, name: str) -> str:
        row = name.partition(".")[0]
        return row if row in self.control and name not in self.columns else RECORD


class Total:
    """One condition. Raises PipelineError if it cannot be computed."""

    def __init__(self, name: str, text: str, names: Names) -> None:
        self.name, self.text, self.names = name, text, names
        self.reads = columns_of(text)
        for column in self.reads:
            if column not in names.dtypes:
                raise PipelineError(unknown("column", column, names.dtypes))
        self.single: set[str] = set()
        """The control rows that must appear just once."""
        self._closers: set[str] = set()
        self._parts = [self._narrowed(part) for part in _joined_by_and(parse(text))]
        if len(self._closers) > 1:
            first, second, *_ = sorted(self._closers)
            raise PipelineError(
                f'both "{first}" and "{second}" repeat, and only one can close the sections of a total. '
                'Give the records a column "from" the other, and use that.'
            )
        self.closer = min(self._closers, default=None)
        """The control row that closes each section. With none, the total is of the whole file."""

    @property
    def uses_control_rows(self) -> bool:
        return any(map(self.names.kind_of, self.reads))

    def _narrowed(self, node: Node) -> Node:
        """The expression for a table that has control rows among the records."""
        if isinstance(node, Name) and (kind := self.names.kind_of(node.name)):
            if node.name == kind:
                raise PipelineError(f'"{kind}" is a control row. Write count({kind}), or name one of its columns.')
            if kind in self.names.repeating:
                self._closers.add(kind)
                return Call("any_value", (node,))
            self.single.add(kind)
        if not isinstance(node, Call):
            return node
        is_aggregate = FUNCTIONS[node.name].is_aggregate
        if not (kind := self._rows_of(node) if is_aggregate else RECORD):
            node = replace(
                node,
                arguments=tuple(map(self._narrowed, node.arguments)),
                where=node.where and self._narrowed(node.where),
                order=tuple((self._narrowed(key), *how) for key, *how in node.order),  # type: ignore[misc]
            )
        if not is_aggregate:
            return node
        of_kind = self._is_of_kind(kind)
        node = replace(node, where=Call("and", (of_kind, node.where)) if node.where else of_kind)
        # SQL's sum of nothing is null, where a trailer says zero.
        return Call("coalesce", (node, Literal(0))) if node.name == "sum" else node

    def _is_of_kind(self, kind: str) -> Node:
        return Call("=", (Name(KIND), Literal(self.names.number_of(kind))))

    def _rows_of(self, aggregate: Call) -> str:
        """The kind of row that it goes over: the records, unless it names only a row of which there can be several."""
        used = {node.name for node in walk(aggregate) if isinstance(node, Name)}
        kinds = set(map(self.names.kind_of, used))
        kind = kinds.pop() if len(kinds) == 1 else RECORD
        return kind if kind in used or kind in self.names.repeating else RECORD

    def failing(self, rows: pl.LazyFrame, given: Mapping[str, pl.Expr], scope: Scope) -> pl.Series:
        """Whether it is false or unknown, for each section or for the whole file."""
        parts = self._computed(self._parts, rows, given, scope)
        if any(part.schema["value"] not in (pl.Boolean, pl.Null) for part in parts):
            raise PipelineError(f'"{self.text}" is not a condition. Compare it, as in "count(*) = tail.rows".')
        return pl.select(pl.any_horizontal(map(_fails, parts))).to_series()

    def explain(
        self, at: int, rows: pl.LazyFrame, given: Mapping[str, pl.Expr], scope: Scope, lines: Mapping[str, int]
    ) -> Held:
        """Why it fails at that position of what `failing` gave. `lines` has those of the `single` control rows."""
        results = self._computed(self._parts, rows, given, scope)
        part, result = next(pair for pair in zip(self._parts, results, strict=True) if _fails(pair[1])[at])
        figures = []
        if result["fault"][at]:
            detail = f"cannot be computed, since {result['fault'][at]}"
        elif not (isinstance(part, Call) and part.name in _COMPARISONS):
            detail = "is false or unknown"
        elif any(name in self.names.sensitive for name in self.reads):
            detail = "compares figures that are sensitive"
        else:
            left, right = (_shown(side[at]) for side in self._computed(part.arguments, rows, given, scope))
            detail = f"has {left} on the left and {right} on the right"
            figures = [_with_mark(one, scope.spelling.decimal_mark) for one in (left, right)]
        place, theirs = self._place(at, rows, scope)
        notice = Notice(
            f"The file fails our check of its totals{theirs}. {asked(part, figures, self.names.kind_of, lines)}",
            "Check that no record is missing and that the totals are right, and send the whole file again.",
        )
        return Held(f'The total "{self.name}" does not hold{place}: {self.text} {detail}.', for_sender=notice)

    def _place(self, at: int, rows: pl.LazyFrame, scope: Scope) -> tuple[str, str]:
        """The section that fails, in words for the engineer and for the sender."""
        if not self.closer:
            return "", ""
        closing = Call("max", (Name(LINE),), where=self._is_of_kind(self.closer))
        if line := self._computed([closing], rows, {}, scope)[0]["value"][at]:
            section = f" for the section that ends on line {line}"
            return section, section
        unclosed = " for the last records, which"
        return (
            f'{unclosed} no "{self.closer}" row closes',
            f"{unclosed} are followed by no {of_control_row(self.closer)}",
        )

    def _computed(
        self, nodes: Sequence[Node], rows: pl.LazyFrame, given: Mapping[str, pl.Expr], scope: Scope
    ) -> list[pl.DataFrame]:
        """For each node, the `value` and `fault` of each section. Rows without a section column are one section."""
        constants = {**scope.values(names_in(self.text)), **given}
        schema = rows.collect_schema()
        grouping = Grouping(schema, [SECTION] if SECTION in schema else [], constants, scope.spelling.timezone)
        with computing(self.text):
            outputs = list(map(grouping.add, nodes))
            groups = grouping.run(rows)
        return [groups.with_columns(**output)[list(output)] for output in outputs]


def _joined_by_and(node: Node) -> list[Node]:
    if isinstance(node, Call) and node.name == "and":
        return [part for side in node.arguments for part in _joined_by_and(side)]
    return [node]


def _fails(result: pl.DataFrame) -> pl.Series:
    return ~result["value"].cast(pl.Boolean).fill_null(False) | result["fault"].is_not_null()


def _with_mark(figure: str, decimal_mark: str) -> str:
    return figure.replace(".", decimal_mark) if re.fullmatch(r"-?[0-9.]+", figure) else figure


def _shown(result: pl.DataFrame) -> str:
    text: str | None = result.select(as_text(pl.col("value"), result.schema["value"])).item()
    return "no value" if text is None else text[:_SHOWN_CHARACTERS]
