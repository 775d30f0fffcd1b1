"""`totals`: conditions on aggregates of a file's records, and on the columns of its control rows.

Records and control rows go into one table, in the file's order, and each aggregate is narrowed to one kind of row. So
a section without records is still a group, since it has the row that closes it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import polars as pl

from etl_assets.columns.expression import Scope, columns_of, computing
from etl_assets.columns.sql.compiler import Grouping, names_in, parse, walk
from etl_assets.columns.sql.functions import FUNCTIONS
from etl_assets.columns.sql.syntax import Call, Literal, Name, Node
from etl_assets.core.dtypes import as_text
from etl_assets.core.errors import PipelineError
from etl_assets.core.names import LINE, unknown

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
        of_kind = Call("=", (Name(KIND), Literal(kind)))
        node = replace(node, where=Call("and", (of_kind, node.where)) if node.where else of_kind)
        # SQL's sum of nothing is null, where a trailer says zero.
        return Call("coalesce", (node, Literal(0))) if node.name == "sum" else node

    def _rows_of(self, aggregate: Call) -> str:
        """The kind of row that it goes over: the records, unless it names only a row of which there can be several."""
        used = {node.name for node in walk(aggregate) if isinstance(node, Name)}
        kinds = set(map(self.names.kind_of, used))
        kind = kinds.pop() if len(kinds) == 1 else RECORD
        return kind if kind in used or kind in self.names.repeating else RECORD

    def wrong(self, rows: pl.LazyFrame, given: Mapping[str, pl.Expr], scope: Scope) -> pl.DataFrame:
        """Each section where it does not hold, with its `fault`, and the `left` and `right` side as text."""
        constants = {**scope.values(names_in(self.text)), **given}
        grouping = Grouping(rows, [SECTION] if self.closer else [], constants, scope.spelling.timezone)
        with computing(self.text):
            parts = [(grouping.add(part), [grouping.add(side) for side in _sides(part)]) for part in self._parts]
            groups = grouping.run().with_row_index()
        found = []
        for whole, sides in parts:
            if groups.select(whole["value"]).dtypes[0] not in (pl.Boolean, pl.Null):
                raise PipelineError(f'"{self.text}" is not a condition. Compare it, as in "count(*) = tail.rows".')
            left, right = [_as_shown(side["value"], groups) for side in sides] or [pl.lit(None, pl.String)] * 2
            shown = groups.with_columns(
                holds=whole["value"].cast(pl.Boolean).fill_null(False) & whole["fault"].is_null(),
                fault=whole["fault"],
                left=left,
                right=right,
            )
            found.append(shown.filter(~pl.col("holds")).select("index", *grouping.keys, "fault", "left", "right"))
        return pl.concat(found).unique("index", keep="first").sort("index")

    def in_words(self, first: pl.DataFrame, count: int) -> str:
        """The reason for a hold, from the first of `count` rows that `wrong` gave."""
        row, place = first.row(0, named=True), ""
        if self.closer and row[SECTION] is None:
            place = f' for the last records, which no "{self.closer}" row closes, so the file may be cut off'
        elif self.closer:
            place = f" for the section that ends on line {row[SECTION]}" + (f" and {count - 1:,} more" * (count > 1))
        if row["fault"]:
            detail = f"cannot be computed, since {row['fault']}"
        elif row["left"] is None:
            detail = "is false or unknown"
        elif any(name in self.names.sensitive for name in self.reads):
            detail = "compares figures that are sensitive"
        else:
            detail = f"has {row['left']} on the left and {row['right']} on the right"
        return f'The total "{self.name}" does not hold{place}: {self.text} {detail}.'


def _joined_by_and(node: Node) -> list[Node]:
    if isinstance(node, Call) and node.name == "and":
        return [part for side in node.arguments for part in _joined_by_and(side)]
    return [node]


def _sides(node: Node) -> tuple[Node, ...]:
    return node.arguments if isinstance(node, Call) and node.name in _COMPARISONS else ()


def _as_shown(value: pl.Expr, groups: pl.DataFrame) -> pl.Expr:
    return as_text(value, groups.select(value).dtypes[0]).str.head(_SHOWN_CHARACTERS).fill_null("no value")
