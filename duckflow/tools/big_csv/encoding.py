"""A query's rows as a stream for segments, in each of the four formats."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from duckflow.core.columns import Column, cast_to
from duckflow.core.quoting import identifier
from duckflow.ingest.casting.writing import json_object, json_value
from duckflow.tools.big_csv.dynamodb import Table
from duckflow.tools.big_csv.plain_text import Text, header_line
from duckflow.tools.big_csv.segments import Stream, TextSegment

# Runs a query, and gives its Arrow schema and its record batches.
Fetch = Callable[[str], tuple[Any, Iterator[Any]]]
_ROW_GROUP_ROWS = 1 << 17
_ROW_GROUP_BYTES = 32 << 20


def csv_text(batches: Iterable[Text], names: Sequence[str]) -> Stream:
    return Stream(batches, "csv", partial(TextSegment, head=header_line(names)))


def csv_rows(fetch: Fetch, select: str, columns: Sequence[Column]) -> Stream:
    from duckflow.tools.big_csv.values import csv_lines

    def text(column: Column) -> str:
        """As the reader would read it back."""
        value = identifier(column.name)
        if column.fields or column.type.startswith("MAP"):
            return f"case when {value} is not null then {json_value(value, column)} end"
        return f"to_base64({value})" if column.type == "BLOB" else f"{value}::varchar"

    _, batches = fetch(f"select {', '.join(map(text, columns))} from ({select})")
    return csv_text((csv_lines(batch.columns) for batch in batches), [c.name for c in columns])


def json_rows(fetch: Fetch, select: str, columns: Sequence[Column]) -> Stream:
    from duckflow.tools.big_csv.values import Lines

    if blobs := [identifier(column.name) for column in columns if column.type == "BLOB"]:
        items = ", ".join(f"to_base64({name}) as {name}" for name in blobs)  # As BYTES are read.
        select = f"select * replace ({items}) from ({select})"
    line = json_object(columns, end=",\n")
    _, batches = fetch(f"select {line} from ({select})")
    begin = partial(TextSegment, head=b"[\n", foot=b"\n]\n", cut=2)
    return Stream((Lines.of(batch[0]) for batch in batches), "json", begin)


def dynamodb_rows(
    fetch: Fetch, select: str, columns: Sequence[Column], table: Table, size: int
) -> Stream:
    _, batches = fetch(table.select(select, columns))
    begin = partial(TextSegment, head=table.head, foot=b"\n]}}\n", cut=2)
    return Stream(table.checked(batches, size), "json", begin, may_be_empty=False)


def parquet_rows(fetch: Fetch, select: str, columns: Sequence[Column]) -> Stream:
    schema, batches = fetch(cast_to(map(_storable, columns), f"({select})"))
    return Stream(batches, "parquet", partial(_ParquetSegment, schema=schema), is_heavy=True)


def _storable(column: Column) -> Column:
    """As text, what Arrow would cut short or could not write to Parquet."""
    if re.match(r"INTERVAL|TIME WITH|UNION|BIT|BIGNUM|UHUGEINT|VARIANT", column.type):
        return replace(column, type="VARCHAR")
    if column.type == "HUGEINT":  # Arrow would not mind a 39th digit.
        return replace(column, type="DECIMAL(38,0)")
    return replace(column, fields=tuple(map(_storable, column.fields)))


class _ParquetSegment:
    def __init__(self, path: Path, schema: Any) -> None:
        self._path, self._schema = path, schema
        self._writer: Any = None
        self._group: list[Any] = []
        self._rows = self._bytes = 0

    def add(self, rows: Any) -> None:
        self._group.append(rows)
        self._rows, self._bytes = self._rows + len(rows), self._bytes + rows.nbytes
        if self._rows >= _ROW_GROUP_ROWS or self._bytes >= _ROW_GROUP_BYTES:
            self._write_group()

    def close(self) -> None:
        if self._group or not self._writer:
            self._write_group()
        self._writer.close()

    def _write_group(self) -> None:
        import pyarrow
        from pyarrow import parquet

        # A column whose values do not repeat soon fills a small dictionary, and goes on without.
        self._writer = self._writer or parquet.ParquetWriter(
            pyarrow.OSFile(str(self._path), "wb"), self._schema, dictionary_pagesize_limit=1 << 17
        )
        self._writer.write_table(pyarrow.Table.from_batches(self._group, self._schema))
        self._group, self._rows, self._bytes = [], 0, 0
