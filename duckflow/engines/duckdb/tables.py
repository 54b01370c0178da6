"""Summing a DuckDB table's rows, adding to them, and getting them out of a transaction."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from duckflow.core.columns import Column, cast_to, has_rowid
from duckflow.core.fingerprint import digest, row_hash
from duckflow.core.graph import Ref
from duckflow.core.protocols import Queries
from duckflow.core.quoting import file_list, identifier, literal, subquery
from duckflow.engines.duckdb.connection import Cursor
from duckflow.sql.tree import walk

_SAFE_IN_PARQUET = ("VARCHAR", "BOOLEAN", "DOUBLE", "DATE", "BLOB", "BIGINT", "INTEGER", "DECIMAL")


class Tables(Cursor):
    def row_hash(self, columns: Sequence[Column]) -> str:
        return row_hash(columns)

    def checksum(self, ref: Ref, columns: Sequence[Column], ordered: bool) -> tuple[int, int]:
        rows, total = self._sum(ref.sql, columns, ordered)
        return rows, total + self._collations(ref, columns)

    def _collations(self, ref: Ref, columns: Sequence[Column]) -> int:
        """Not 0 if a column has one. No type's name shows it, but it changes what readers get."""
        if not any("VARCHAR" in column.sql_type for column in columns):
            return 0
        scan = literal(f"from {ref.sql}")
        [(types,)] = self.rows(
            f"select json_serialize_plan({scan}, skip_empty := true) ->> '$..returned_types'"
        )
        collations = [part.get("collation") for part in walk(json.loads(types[0]))]
        return int(digest(collations), 16) if any(collations) else 0

    def append(self, ref: Ref, select: str, rows_before: int) -> tuple[str, int, int] | None:
        columns = self.columns(f"from {ref.sql}")
        [(end,)] = (
            self.rows(f"select coalesce(max(rowid) + 1, 0) from {ref.sql}")
            if has_rowid(columns)
            else [(None,)]
        )
        self.execute(f"insert into {ref.sql} {subquery(select)}")
        if end != rows_before:  # Rows were once deleted, and a checkpoint may renumber the rest.
            return None
        added = f"select * from {ref.sql} where rowid >= {end}"
        return added, *self._sum(subquery(added), columns, ordered=False)

    def read_locally(self, read: Callable[[Queries], str], scratch: Path) -> str:
        return read(self)

    def set_aside(self, select: str, path: Path) -> str:
        path.parent.mkdir(parents=True, exist_ok=True)
        columns = {identifier(column.name): column for column in self.columns(select)}
        items = ", ".join(
            name if column.type.startswith(_SAFE_IN_PARQUET) else f"{name}::varchar as {name}"
            for name, column in columns.items()
        )
        self.execute(
            f"copy (select {items} from {subquery(select)}) to {literal(path)} (format parquet)"
        )
        stored = f"read_parquet({file_list([path])}, hive_partitioning=false)"
        return cast_to(columns.values(), stored)

    def _sum(self, rows: str, columns: Sequence[Column], ordered: bool) -> tuple[int, int]:
        position = [identifier("duckflow position")] if ordered else []
        if ordered:
            rows = f"(select *, row_number() over () as {position[0]} from {rows})"
        [(count, total)] = self.rows(
            f"select count(*), sum({row_hash(columns, *position)}) from {rows}"
        )
        return count, total or 0
