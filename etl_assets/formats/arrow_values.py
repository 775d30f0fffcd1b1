"""Gives Polars the Arrow values that it cannot take as they are, or would take for something else."""

import re
import uuid
from collections.abc import Callable, Iterator

import pyarrow as pa

from etl_assets.formats.binary import CONTROL

Leaf = Callable[[pa.Array], pa.Array]
"""Converts an array that has no children."""

DECIMAL_DIGITS = 38
"""The most that Polars holds."""


def leaves(array: pa.Array) -> Iterator[pa.Array]:
    """The arrays that hold the values, in the order of a Parquet file's columns."""
    children = _children(array := _unwrapped(array))
    if children is None:
        yield array
    for child in children or ():
        yield from leaves(child)


def with_leaves(array: pa.Array, converters: Iterator[Leaf]) -> pa.Array:
    """The same nesting, with each leaf passed through the next of `converters`. A map's keys become text."""
    children = _children(array := _unwrapped(array))
    if children is None:
        return next(converters)(array)
    children = [with_leaves(child, converters) for child in children]
    if pa.types.is_struct(array.type):
        return pa.StructArray.from_arrays(children, [field.name for field in array.type], mask=array.is_null())
    import pyarrow.compute as pc  # Slow to import, and a flat table does without it.

    lengths = _as_list(array).value_lengths().fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    if pa.types.is_map(array.type):
        keys = children[0]
        keys = pa.array(map(str, keys.to_pylist())) if pa.types.is_nested(keys.type) else keys
        return pa.MapArray.from_arrays(offsets, keys.cast(pa.string()), children[1], mask=array.is_null())
    return pa.ListArray.from_arrays(offsets, children[0], mask=array.is_null())


def _unwrapped(array: pa.Array) -> pa.Array:
    if isinstance(array.type, pa.BaseExtensionType) and not isinstance(array.type, pa.UuidType):
        return array.storage.cast(pa.bool_()) if isinstance(array.type, pa.Bool8Type) else _unwrapped(array.storage)
    if pa.types.is_binary_view(array.type):  # PyArrow cannot filter a view.
        return array.cast(pa.large_binary())
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _as_list(array: pa.Array) -> pa.Array:
    if not pa.types.is_map(array.type):
        return array
    return array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))


def _children(array: pa.Array) -> list[pa.Array] | None:
    if pa.types.is_map(array.type):
        return list(_as_list(array).flatten().flatten())
    if pa.types.is_struct(array.type):
        return list(array.flatten())
    return [array.flatten()] if pa.types.is_nested(array.type) else None


def is_bytes(dtype: pa.DataType) -> bool:
    return dtype in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(dtype)


def hex_text(array: pa.Array) -> pa.Array:
    return _spelled(array, bytes.hex)


def decoded(array: pa.Array, encoding: str) -> pa.Array:
    """Raises UnicodeError unless each value is text."""

    def text(value: bytes) -> str:
        if re.search(CONTROL, found := value.decode(encoding).rstrip("\0")):  # NULs pad a fixed length.
            raise UnicodeError
        return found

    return _spelled(array, text)


def uuid_text(array: pa.Array) -> pa.Array:
    return _spelled(array.storage, lambda value: str(uuid.UUID(bytes=value)))


def decimal_text(array: pa.Array) -> pa.Array:
    return _spelled(array, lambda value: format(value, "f"))


def _spelled(array: pa.Array, spell: Callable[..., str]) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in array.to_pylist()], pa.large_string())
