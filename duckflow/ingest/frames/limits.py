"""DuckDB's values that Arrow, data frames and Python would silently turn into others."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from duckflow.core.errors import DataError

_DAY = {"us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def require_real_times(array: pa.Array | pa.ChunkedArray, name: str, in_python: bool) -> None:
    """`in_python`: the values become objects, and Python's times end at microseconds."""
    for scalars in _scalars(array):
        if what := _odd_time(scalars, in_python):
            hint = "Cast it to VARCHAR in the query, or put another value in its place."
            raise DataError(f"{name}: Python has no such value ({what})", hint=hint)


def _scalars(array: pa.Array | pa.ChunkedArray) -> Iterator[pa.Array]:
    if isinstance(array, pa.ChunkedArray):
        for chunk in array.chunks:
            yield from _scalars(chunk)
    elif types.is_struct(array.type):
        for member in array.flatten():
            yield from _scalars(member)
    elif types.is_map(array.type):
        yield from _scalars(array.cast(pa.list_(array.type.field(0))))
    elif hasattr(array, "flatten") and types.is_nested(array.type):
        yield from _scalars(array.flatten())
    else:
        yield array


def _odd_time(array: pa.Array, in_python: bool) -> str:
    kind = array.type
    if not (types.is_timestamp(kind) or types.is_date32(kind) or types.is_time64(kind)):
        return ""
    counts = array.view(pa.int32() if types.is_date32(kind) else pa.int64())
    furthest = pc.max(pc.abs(counts)).as_py()
    if not types.is_time64(kind):
        return "an infinite date" if furthest == 2 ** (kind.bit_width - 1) - 1 else ""
    if furthest == _DAY[kind.unit]:
        return "the time 24:00:00"
    is_cut = (
        in_python and kind.unit == "ns" and pc.any(pc.not_equal(pc.nanosecond(array), 0)).as_py()
    )
    return "a time with nanoseconds" if is_cut else ""
