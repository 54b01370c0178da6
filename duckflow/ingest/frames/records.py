"""Arrow's columns as Python values and dicts, several times as fast as `to_pylist` is."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import repeat
from operator import setitem
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.errors import DataError, needing
from duckflow.core.nested import children, is_map, leaves
from duckflow.ingest.frames.limits import require_real_times

_CACHED_ROWS = 2048  # So many dicts stay in the processor's cache while they are filled.
_SURE_DIGITS = 15  # A float holds so many.
_AS_THEY_ARE = ("VARCHAR", "BIGINT", "INTEGER", "DOUBLE", "BOOLEAN")
# Python parses these from text sooner than pyarrow builds them.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "DATE": date.fromisoformat, "TIMESTAMP": datetime.fromisoformat, "DECIMAL": Decimal,
    TIMESTAMPTZ: datetime.fromisoformat,
}  # fmt: skip


def _json_fraction(text: str) -> float | Decimal:
    """A float, unless that would round it."""
    number = float(text)
    if len(text) <= _SURE_DIGITS and "e" not in text.lower():
        return number
    exact = Decimal(text)
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else exact


_JSON = json.JSONDecoder(parse_float=_json_fraction)
# Types that Arrow holds as something else.
_RESTORERS: dict[str, Callable[[Any], Any]] = {
    "JSON": _JSON.decode, "UUID": UUID, "HUGEINT": int, "UHUGEINT": int,
    "INTERVAL": lambda span: span if span.months else timedelta(span.days, 0, span[2] // 1000),
}  # fmt: skip


def values_of(array: pa.Array | pa.ChunkedArray, column: Column) -> list[Any]:
    """`column` has the type that the array had in DuckDB."""
    require_real_times(array, column.name, in_python=True)
    try:
        if parse := _PARSERS.get(column.type.partition("(")[0]):
            texts = _texts(array, column).to_pylist()
            return (
                [text and parse(text) for text in texts]
                if array.null_count
                else [*map(parse, texts)]
            )
        has_map = "MAP(" in column.sql_type
        values: list[Any] = array.to_pylist(maps_as_pydicts="strict" if has_map else None)
        return [restored(value, column) for value in values] if needs_restoring(column) else values
    except (ValueError, OverflowError, TypeError) as error:
        raise DataError(f"{column.name}: Python has no such value ({error})") from None


def _texts(array: pa.Array | pa.ChunkedArray, column: Column) -> pa.Array | pa.ChunkedArray:
    if column.type != TIMESTAMPTZ:
        return array.cast(pa.string())
    # With its zone, Arrow would look that up for every value.
    return pc.binary_join_element_wise(array.cast(pa.timestamp("us")).cast(pa.string()), "Z", "")


def needs_restoring(column: Column) -> bool:
    return any(leaf.type in _RESTORERS for leaf in leaves(column))


def restored(value: Any, column: Column) -> Any:
    if value is None:
        return None
    if restore := _RESTORERS.get(column.type):
        return restore(value)
    if column.type == "STRUCT":
        return {field.name: restored(value[field.name], field) for field in column.fields}
    inner = _children(column)
    if is_map(column):
        return {restored(key, inner[0]): restored(item, inner[1]) for key, item in value.items()}
    return [restored(item, inner[0]) for item in value] if inner else value


_children = lru_cache(maxsize=256)(children)


def as_durations(array: pa.ChunkedArray, column: Column) -> pa.Array:
    spans = values_of(array, column)
    if not all(isinstance(span, timedelta | None) for span in spans):
        hint = "Cast it to VARCHAR in the query."
        raise DataError(f"{column.name}: a duration cannot hold an interval of months", hint=hint)
    return pa.array(spans, pa.duration("us"))


def records_of(table: pa.Table | pa.RecordBatch, columns: Sequence[Column]) -> list[dict[str, Any]]:
    blank = dict.fromkeys(column.name for column in columns)
    if len(blank) == len(columns) > 0 and all(column.type in _AS_THEY_ARE for column in columns):
        return table.to_struct_array().to_pylist()  # type: ignore[no-any-return]
    records: list[dict[str, Any]] = []
    for start in range(0, len(table), _CACHED_ROWS):
        part = table.slice(start, _CACHED_ROWS)
        rows = list(map(dict.copy, repeat(blank, len(part))))
        for array, column in zip(part.columns, columns, strict=True):
            deque(map(setitem, rows, repeat(column.name), values_of(array, column)), maxlen=0)
        records += rows
    return records


def to_pandas(table: pa.Table, columns: Sequence[Column]) -> Any:
    """In dtypes that hold a missing value without turning the others into floats or objects."""
    with needing("a pandas data frame", "pandas"):
        import pandas

    def series(array: pa.ChunkedArray, column: Column) -> Any:
        kind = array.type
        require_real_times(array, column.name, in_python=True)
        if pa.types.is_integer(kind):
            dtype = pandas.api.types.pandas_dtype(str(kind).replace("u", "U").replace("i", "I"))
        elif children(column) or needs_restoring(column):
            return pandas.Series(values_of(array, column), dtype=object)
        elif pa.types.is_boolean(kind):
            dtype = pandas.BooleanDtype()
        elif column.digits or column.type in ("DATE", "TIME", "TIME_NS"):
            dtype = pandas.ArrowDtype(kind)
        else:
            return array.to_pandas()
        return pandas.Series(dtype.__from_arrow__(array), copy=False)

    frame = pandas.DataFrame(dict(enumerate(map(series, table.columns, columns))), copy=False)
    frame.columns = [column.name for column in columns]
    return frame
