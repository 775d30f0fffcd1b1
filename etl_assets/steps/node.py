"""An item node as a step, with records as its items."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import polars as pl
from pydantic import Field, model_validator

from etl_assets.core.dtypes import JSON, as_json
from etl_assets.core.errors import EtlError, Held
from etl_assets.core.frames import from_records, to_records
from etl_assets.core.names import PLACE, RESERVED
from etl_assets.core.one_schema import with_one_schema
from etl_assets.core.places import place_columns
from etl_assets.core.references import Reference
from etl_assets.core.spool import Spool
from etl_assets.nodes.kinds import Filter, Transformer
from etl_assets.nodes.lifecycle import running
from etl_assets.nodes.stream import drops, keyed
from etl_assets.nodes.tree import NodeException
from etl_assets.steps.base import Context, Frames, Step

Record = dict[str, Any]


class NodeStep(Step):
    """Passes each record, as a dict, through an [item node](ops.md#item-nodes) of your own.

    Each batch gets a new instance. An exception rejects its record, and the node goes on with the next.

    Example:
        - node: cleaning:KeepActive
    """

    drops = True
    node: Reference
    """The node's class, which is a subclass of `Transformer` or `Filter` from `etl_assets.ops`."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """The arguments with which the class is called, by name. From a pipeline file, the values arrive as text."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        declared = declared if isinstance(declared, dict) else {"node": declared}
        if isinstance(declared.get("node"), Transformer | Filter):
            raise ValueError('give the node\'s class and any "arguments", since each batch gets a new instance.')
        return declared

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        if not (isinstance(self.node, type) and issubclass(self.node, Transformer | Filter)):
            raise ValueError("name a subclass of Transformer or Filter from etl_assets.ops.")
        if missing := self.node.__abstractmethods__:
            raise ValueError(f"{self.node.__name__} lacks its {', '.join(missing)} method.")
        return self

    @property
    def external(self) -> bool:
        return True

    @property
    def opaque(self) -> bool:
        return issubclass(self.node, Transformer)  # type: ignore[arg-type]

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        """Run all rows through a new node.

        The node is closed before a row goes on, so a later step's failure cannot leave it open.
        """
        try:
            node = self.node(**self.arguments)
        except Exception as error:
            raise self._failure(error, "__init__", context) from (None if context.hide_values else error)
        try:
            with running([node]):
                results = Spool(context.scratch).fill(self._apply(node, frames, context))
        except NodeException as error:
            raise self._failure(error.cause, error.phase, context) from (None if context.hide_values else error)
        yield from with_one_schema(results, context.scratch) if self.opaque else results

    def _failure(self, error: Exception, phase: str, context: Context) -> EtlError:
        if isinstance(error, Held):
            return Held(str(error), brief=error.brief, for_sender=error.for_sender)
        return context.failure(f"{self.node.__name__}.{phase}", error)

    def _apply(self, node: Transformer | Filter, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        if isinstance(node, Filter):
            ask = keyed(node, node.filter)
            for frame in frames:
                rows, kept = self._each(lambda record: not drops(ask(record)), frame, context)
                yield rows.filter(pl.Series(kept, dtype=pl.Boolean))
            return
        transform, made = keyed(node, node.transform), False
        for frame in frames:
            rows, records = self._each(lambda record: _record(transform(record)), frame, context)
            if records:
                made = True
                yield _rebuilt(records, rows)
        if not made:
            yield rows

    def _each(
        self, call: Callable[[Record], Any], frame: pl.DataFrame, context: Context
    ) -> tuple[pl.DataFrame, list[Any]]:
        """The rows that raised nothing, and their results."""
        results: list[Any] = []
        errors: list[str | None] = []
        for record in to_records(frame):
            for name in PLACE:
                record.pop(name, None)
            try:
                results.append(call(record))
                errors.append(None)
            except Held:
                raise
            except Exception as error:
                errors.append(context.describe(error))
        reasons = pl.Series(errors, dtype=pl.String)
        return context.reject(frame, reasons.is_not_null(), self.name, reasons.drop_nulls()), results


def _record(result: object) -> Record:
    if not isinstance(result, Mapping) or not result:
        raise TypeError("transform must return the record as a dict. To drop records, use a Filter.")
    if not result.keys().isdisjoint(RESERVED):
        raise ValueError(f"the names {', '.join(RESERVED)} are reserved.")
    return dict(result)


def _rebuilt(records: list[Record], given: pl.DataFrame) -> pl.DataFrame:
    made = from_records(records)
    places = [given[name] for name in place_columns(given)]
    return pl.DataFrame([*places, *(_as_before(series, given) for series in made)])


def _as_before(series: pl.Series, given: pl.DataFrame) -> pl.Series:
    """Give a column the type that it had before the node, where its new values leave that open.

    Python values do not tell a column's type if all are null, nor that it is JSON if none is nested.
    """
    before = given.schema.get(series.name)
    if before is None or series.dtype == before:
        return series
    if series.dtype == pl.Null:
        return series.cast(before)
    if before == JSON:
        return pl.select(as_json(pl.lit(series), series.dtype).cast(JSON).alias(series.name)).to_series()
    return series
