"""INT96 timestamps, as Impala and Hive write them. DuckDB cuts them to microseconds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from duckflow.core.errors import DataError, Place
from duckflow.reading.inputs import InputFile
from duckflow.reading.unpacking import scratch_twin

_LAST_MICROSECOND = (2**63 - 1) // 1000  # That 64 bits of nanoseconds reach, in the year 2262.


def columns_with_nanoseconds(file: InputFile, names: Sequence[str]) -> list[str]:
    """Those of the named columns that DuckDB would cut."""
    with (
        pq.ParquetFile(file.path) as fine,
        pq.ParquetFile(file.path, coerce_int96_timestamp_unit="us") as coarse,
    ):
        fields = zip(fine.schema_arrow, coarse.schema_arrow, strict=True)
        with_int96 = [one.name for one, other in fields if one != other and one.name in names]
        return [name for name in with_int96 if _has_nanoseconds(file, name, fine, coarse)]


def _has_nanoseconds(file: InputFile, name: str, fine: Any, coarse: Any) -> bool:
    is_finer = is_far = False
    for nanos, micros in zip(_times(fine, name), _times(coarse, name), strict=True):
        # Far dates wrap around in nanoseconds, and this product wraps alike.
        is_finer |= bool(pc.any(pc.not_equal(nanos, pc.multiply(micros, 1000))).as_py())
        is_far |= (pc.max(pc.abs(micros)).as_py() or 0) >= _LAST_MICROSECOND
    if is_finer and is_far:
        message = f"{name}: it has nanoseconds, which no type holds before 1678 or after 2261"
        hint = "Write the file again with microseconds, or leave the column out of the schema."
        raise DataError(message, Place(file.label), hint)
    return is_finer


def _times(file: Any, name: str) -> Iterator[Any]:
    for batch in file.iter_batches(columns=[name]):
        arrays = [batch[name]]
        while arrays:
            array = arrays.pop()
            if pa.types.is_timestamp(array.type):
                yield array.cast(pa.int64())
            elif pa.types.is_struct(array.type):
                arrays += array.flatten()
            elif pa.types.is_nested(array.type):
                arrays.append(array.values)


def with_nanoseconds(file: InputFile, names: Sequence[str], scratch: Path) -> InputFile:
    """A copy in which the named columns have the type that DuckDB reads whole."""
    twin = scratch_twin(file, scratch)
    with (
        pq.ParquetFile(file.path) as fine,
        pq.ParquetFile(file.path, coerce_int96_timestamp_unit="us") as coarse,
    ):
        fields = (
            fine.schema_arrow.field(f.name) if f.name in names else f for f in coarse.schema_arrow
        )
        with pq.ParquetWriter(twin.path, schema := pa.schema(fields)) as writer:
            for group in range(coarse.num_row_groups):
                rows, exact = coarse.read_row_group(group), fine.read_row_group(group, names)
                arrays = [(exact if name in names else rows)[name] for name in schema.names]
                writer.write_table(pa.table(arrays, schema=schema))
    return twin
