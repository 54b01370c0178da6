"""INT96 timestamps, as Impala and Hive write them. DuckDB cuts them to microseconds."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from duckflow.core.errors import DataError, Place
from duckflow.ingest.formats.unpacking import scratch_copy
from duckflow.ingest.inputs import InputFile

_LAST_MICROSECOND = (2**63 - 1) // 1000  # That 64 bits of nanoseconds reach, in the year 2262.


def columns_with_nanoseconds(file: InputFile, names: Sequence[str], by_sample: bool) -> list[str]:
    """Those of the named columns that DuckDB would cut."""
    with _opened(file, "ns") as fine, _opened(file, "us") as coarse:
        fields = zip(fine.schema_arrow, coarse.schema_arrow, strict=True)
        return [
            name
            for name in (one.name for one, other in fields if one != other and one.name in names)
            if _has_nanoseconds(file, name, *(_times(f, name, by_sample) for f in (fine, coarse)))
        ]


def _opened(file: InputFile, unit: str) -> pq.ParquetFile:
    source = pa.PythonFile(file.opener(), mode="r") if file.opener else file.path
    return pq.ParquetFile(source, coerce_int96_timestamp_unit=unit)


def _has_nanoseconds(
    file: InputFile, name: str, fine: Iterator[Any], coarse: Iterator[Any]
) -> bool:
    is_finer = is_far = False
    for nanos, micros in zip(fine, coarse, strict=True):
        # Far dates wrap around in nanoseconds, and this product wraps alike.
        is_finer |= bool(pc.any(pc.not_equal(nanos, pc.multiply(micros, 1000))).as_py())
        is_far |= (pc.max(pc.abs(micros)).as_py() or 0) >= _LAST_MICROSECOND
    if is_finer and is_far:
        message = f"{name}: it has nanoseconds, which no type holds before 1678 or after 2261"
        hint = "Write the file again with microseconds, or leave the column out of the schema."
        raise DataError(message, Place(file.label), hint)
    return is_finer


def _times(file: Any, name: str, by_sample: bool) -> Iterator[Any]:
    for batch in islice(file.iter_batches(columns=[name]), 1 if by_sample else None):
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
    copy = scratch_copy(file, scratch)
    with _opened(file, "ns") as fine, _opened(file, "us") as coarse:
        fields = (
            fine.schema_arrow.field(f.name) if f.name in names else f for f in coarse.schema_arrow
        )
        with pq.ParquetWriter(copy.path, schema := pa.schema(fields)) as writer:
            for group in range(coarse.num_row_groups):
                rows, exact = coarse.read_row_group(group), fine.read_row_group(group, names)
                arrays = [(exact if name in names else rows)[name] for name in schema.names]
                writer.write_table(pa.table(arrays, schema=schema))
    return copy
