"""Write Parquet files whose types are a schema's."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.disk.atomic import replacing
from duckflow.core.schema import TableSchema, type_name
from duckflow.ingest.frames.records import to_pandas
from duckflow.ingest.frames.values import UTC_TIME
from duckflow.tools.casting_library.caster import checked_columns, table_of_frame, table_of_records
from duckflow.tools.casting_library.engine import as_value_errors
from duckflow.tools.casting_library.tables import cast_table, is_text, matched

if TYPE_CHECKING:
    import pandas

StrPath = str | os.PathLike[str]
_COMPRESSIONS = ("snappy", "gzip", "zstd", "lz4", "brotli", "none")
_ARROW_TYPES = {
    "VARCHAR": pa.string(), "BIGINT": pa.int64(), "DOUBLE": pa.float64(), "BOOLEAN": pa.bool_(),
    TIMESTAMPTZ: UTC_TIME, "TIMESTAMP": pa.timestamp("us"), "DATE": pa.date32(),
    "TIME": pa.time64("us"), "BLOB": pa.binary(), "JSON": pa.json_(),
}  # fmt: skip


class ParquetExporter:
    """A file is replaced whole or not at all. With `cast_types=False`, text is not parsed."""

    def __init__(self, schema: TableSchema) -> None:
        self.schema = schema
        self._columns = checked_columns(schema)

    def export_dataframe(
        self,
        df: "pandas.DataFrame",
        output_path: StrPath,
        cast_types: bool = True,
        compression: str | None = "snappy",
    ) -> Path:
        with as_value_errors():
            table = table_of_frame(df, self._columns)
            return self._export(table, Path(output_path), cast_types, compression)

    def export_records(
        self,
        records: Iterable[Mapping[str, object]],
        output_path: StrPath,
        cast_types: bool = True,
        compression: str | None = "snappy",
    ) -> Path:
        with as_value_errors():
            table = table_of_records(records, self._columns)
            return self._export(table, Path(output_path), cast_types, compression)

    def read_parquet(self, path: StrPath) -> "pandas.DataFrame":
        """All of the file's columns, in the dtypes that `DataCaster.cast_dataframe` gives."""
        with pq.ParquetFile(path) as file:
            table = file.read()
        with as_value_errors():
            frame: pandas.DataFrame = to_pandas(table, list(map(_column_of, table.schema)))
        return frame

    def _export(
        self, table: pa.Table, path: Path, cast_types: bool, compression: str | None
    ) -> Path:
        codec = (compression or "none").lower().replace("uncompressed", "none")
        if codec not in _COMPRESSIONS:
            raise ValueError(f"`compression` is one of {', '.join(_COMPRESSIONS)}")
        if not cast_types:
            self._refuse_text(table)
        table = cast_table(table, self._columns)
        for column, array in zip(self._columns, table.columns, strict=True):
            _refuse_null_items(array.combine_chunks() if column.fields else array, column)
        table = table.cast(pa.schema(map(_field_of, self._columns)))
        # Numbers seldom repeat, and a dictionary of them costs more than it saves.
        repeating = [column.name for column in self._columns if column.type in ("VARCHAR", "DATE")]
        with replacing(path, durable=True) as draft:
            pq.write_table(table, draft, compression=codec, use_dictionary=repeating)
        return path

    def _refuse_text(self, table: pa.Table) -> None:
        names = matched(table.column_names, self._columns)
        for name, column in zip(names, self._columns, strict=True):
            if name is None or column.fields or column.type in ("VARCHAR", "JSON"):
                continue
            if is_text(table[name]) and table[name].null_count < len(table):
                kind = type_name(column)
                raise ValueError(f"{column.name}: holds text, not {kind}, and `cast_types` is off")


def _refuse_null_items(array: pa.Array, column: Column) -> None:
    if column.type == "LIST":
        items = pc.list_flatten(array)
        if items.null_count:
            raise ValueError(f"{column.name}: a list holds None, which BigQuery cannot load")
        _refuse_null_items(items, column.fields[0])
    elif column.fields:
        for values, field in zip(array.flatten(), column.fields, strict=True):
            _refuse_null_items(values, field)


def _field_of(column: Column) -> pa.Field:
    if column.type == "LIST":
        kind = pa.list_(_field_of(column.fields[0]).with_name("element").with_nullable(False))
    elif column.fields:
        kind = pa.struct(map(_field_of, column.fields))
    elif column.type.startswith("DECIMAL") and column.digits:
        kind = pa.decimal128(sum(column.digits), column.digits[1])
    else:
        kind = _ARROW_TYPES[column.type]
    return pa.field(column.name, kind, nullable=not column.required)


def _column_of(field: pa.Field) -> Column:
    """As much of its type as `to_pandas` goes by."""
    kind = field.type
    if pa.types.is_list(kind):
        return Column(field.name, "LIST", fields=(_column_of(kind.value_field),))
    if pa.types.is_struct(kind):
        return Column(field.name, "STRUCT", fields=tuple(map(_column_of, kind)))
    if pa.types.is_decimal(kind):
        return Column(field.name, f"DECIMAL({kind.precision},{kind.scale})")
    return Column(field.name, next((k for k, v in _ARROW_TYPES.items() if v == kind), "VARCHAR"))
