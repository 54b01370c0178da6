"""Parquet files, each read with its own types."""

from collections.abc import Sequence
from dataclasses import replace

from duckflow.core.errors import DataError, EngineError, Place
from duckflow.core.protocols import Queries
from duckflow.core.quoting import file_list, identifier
from duckflow.core.trace import digest
from duckflow.reading.inputs import InputFile
from duckflow.reading.layout import MAX_COLUMNS
from duckflow.reading.options import ReadOptions
from duckflow.reading.raw import RawTable, Scan

_WIDEST_DECIMAL = 38


def open_parquet(
    queries: Queries, files: Sequence[InputFile], options: ReadOptions
) -> list[RawTable]:
    if not files:
        return []
    labels = {file.path: file.label for file in files}
    try:
        described = queries.rows(
            "select file_name, sum(hash(column_id, name, type, converted_type, logical_type, "
            "scale, precision, num_children, repetition_type)), "
            f"any_value(name) filter (precision > {_WIDEST_DECIMAL}), count(type) "
            f"from parquet_schema({file_list(labels)}) group by file_name"
        )
    except EngineError as error:
        label = next((label for path, label in labels.items() if path in str(error)), "")
        raise DataError(f"is not a whole Parquet file ({error})", Place(label)) from None
    conventions = options.conventions()
    by_shape: dict[int, Scan] = {}
    scans = {}
    for path, shape, too_wide, count in described:
        if count > MAX_COLUMNS:
            message = f"has {count:,} columns; the limit is {MAX_COLUMNS:,}"
            raise DataError(message, Place(labels[path]))
        if too_wide:  # DuckDB would read it as a DOUBLE.
            message = (
                f"{too_wide}: a decimal of more than {_WIDEST_DECIMAL} digits would be rounded"
            )
            raise DataError(message, Place(labels[path]))
        if shape not in by_shape:
            call = f"read_parquet({file_list([path])}, hive_partitioning=false)"
            columns = tuple(queries.columns(f"select * from {call}"))
            values = tuple(
                options.nulls.removed_from(f"_scan.{identifier(column.name)}", column)
                for column in columns
            )
            # Most writers leave NaN out of a group's bounds, by which DuckDB would skip its rows.
            arguments = "union_by_name=false, can_have_nan=true"
            # Files with one query are later read together, and so in the types of the first.
            arguments += f" /* {digest([column.definition for column in columns])} */"
            by_shape[shape] = Scan("read_parquet", arguments, columns, values, conventions, False)
        hides_index = any(each.name.lower() == "file_index" for each in by_shape[shape].columns)
        scans[path] = replace(by_shape[shape], alone=path) if hides_index else by_shape[shape]
    return [RawTable(file, scans[file.path]) for file in files]
