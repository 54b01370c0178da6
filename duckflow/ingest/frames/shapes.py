"""Bring Arrow tables whose columns and types differ into one shape, losing nothing."""

from collections.abc import Iterable

import pyarrow as pa
from pyarrow import types

from duckflow.ingest.frames.values import MOST_FIELDS, PADDED, UTC_TIME, as_json, as_text, unpadded


def common_fields(one: Iterable[pa.Field], other: Iterable[pa.Field]) -> list[pa.Field]:
    """The fields of both. One that no other type holds exactly becomes text, or JSON."""
    found = {field.name: field for field in one}
    for field in other:
        known = found.get(field.name, field)
        kind = _common(known.type, field.type) or textual(known.type, field.type)
        pair = [side for side in (known, field) if not types.is_null(side.type)]
        is_padded = any(side.metadata == PADDED or side.type != kind for side in pair)
        is_padded = is_padded and (types.is_floating(kind) or types.is_decimal(kind))
        found[field.name] = pa.field(field.name, kind, metadata=PADDED if is_padded else None)
    return list(found.values())


def textual(*kinds: pa.DataType) -> pa.DataType:
    is_nested = any(types.is_nested(kind) or kind == pa.json_() for kind in kinds)
    return pa.json_() if is_nested else pa.string()


def _common(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    pair = one, other
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if all(types.is_list(kind) or types.is_large_list(kind) for kind in pair):
        item = _common(one.value_type, other.value_type)
        return item and pa.list_(item)
    if all(map(types.is_struct, pair)):
        own = {field.name: field.type for field in one}
        fits = all(_common(own.get(field.name, field.type), field.type) for field in other)
        fields = common_fields(one, other)
        is_record = len({field.name.casefold() for field in fields}) == len(fields) <= MOST_FIELDS
        return pa.struct(fields) if fits and is_record else None
    if all(map(types.is_integer, pair)):
        return pa.decimal128(38, 0) if pa.uint64() in pair else pa.int64()
    if all(types.is_integer(kind) or types.is_floating(kind) for kind in pair):
        return pa.float64()
    if all(types.is_integer(kind) or types.is_decimal(kind) for kind in pair):
        return pa.decimal128(38, max(getattr(kind, "scale", 0) for kind in pair))
    if all(map(types.is_timestamp, pair)) and bool(one.tz) == bool(other.tz):
        return (
            UTC_TIME if one.tz else pa.timestamp("ns" if "ns" in (one.unit, other.unit) else "us")
        )
    if all(types.is_binary(kind) or types.is_large_binary(kind) for kind in pair):
        return pa.large_binary()
    return None


class Unfit(Exception):
    """A value of this column would change in the type that was asked for."""

    def __init__(self, name: str) -> None:
        self.name = name


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table in a schema that `common_fields` has made from its own."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    names = set(table.column_names)
    arrays = [
        _converted(table[field.name], table.field(field.name), field)
        if field.name in names
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(arrays, schema=schema)


def _converted(
    array: pa.ChunkedArray, own: pa.Field, field: pa.Field
) -> pa.ChunkedArray | pa.Array:
    if array.type == field.type:
        return array
    if own.metadata == PADDED and field.type in (pa.string(), pa.json_()):
        numbers = list(map(unpadded, array.to_pylist()))
        return as_text(numbers) if field.type == pa.string() else as_json(numbers)
    if field.type == pa.json_():
        return as_json(array.to_pylist())
    if field.type == pa.string() and array.type not in (pa.large_string(), pa.string_view()):
        return as_text(array.to_pylist())
    try:
        return array.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise Unfit(field.name) from None
