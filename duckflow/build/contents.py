"""What a table holds, in a form that can be compared and added to."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from duckflow.core.columns import Column, has_rowid
from duckflow.core.graph import Ref
from duckflow.core.protocols import Session
from duckflow.core.quoting import file_list, identifier, literal, subquery
from duckflow.core.trace import digest, row_hash

_MODULUS = 1 << 128
_SAFE_IN_PARQUET = ("VARCHAR", "BOOLEAN", "DOUBLE", "DATE", "BLOB", "BIGINT", "INTEGER", "DECIMAL")


class Contents(NamedTuple):
    rows: int
    total: int  # The sum of the rows' hashes, and of the columns'.


def measure(session: Session, ref: Ref, ordered: bool = False) -> Contents:
    columns = session.columns(f"from {ref.sql}")
    rows, total = _sum(session, ref.sql, columns, ordered)
    shape = int(digest([column.definition for column in columns]), 16)
    return Contents(rows, (total + shape) % _MODULUS)


def append(
    session: Session, ref: Ref, select: str, before: Contents
) -> tuple[Contents, str | None]:
    """Insert rows. The table's new contents, and the query for those rows where there is one."""
    columns = session.columns(f"from {ref.sql}")
    [(end,)] = (
        session.rows(f"select coalesce(max(rowid) + 1, 0) from {ref.sql}")
        if has_rowid(columns)
        else [(None,)]
    )
    session.execute(f"insert into {ref.sql} {subquery(select)}")
    if end != before.rows:  # Rows were once deleted, and a checkpoint may renumber the rest.
        return measure(session, ref), None
    added = f"select * from {ref.sql} where rowid >= {end}"
    rows, total = _sum(session, subquery(added), columns, ordered=False)
    return Contents(before.rows + rows, (before.total + total) % _MODULUS), added


def set_aside(session: Session, select: str, path: Path) -> str:
    """Get rows out of a transaction that may be rolled back; the query that reads them again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {identifier(column.name): column for column in session.columns(select)}
    items = ", ".join(
        name if column.type.startswith(_SAFE_IN_PARQUET) else f"{name}::varchar as {name}"
        for name, column in columns.items()
    )
    session.execute(
        f"copy (select {items} from {subquery(select)}) to {literal(path)} (format parquet)"
    )
    casts = ", ".join(f"{name}::{column.sql_type} as {name}" for name, column in columns.items())
    return f"select {casts} from read_parquet({file_list([path])}, hive_partitioning=false)"


def _sum(session: Session, rows: str, columns: Sequence[Column], ordered: bool) -> tuple[int, int]:
    position = [identifier("duckflow position")] if ordered else []
    if ordered:
        rows = f"(select *, row_number() over () as {position[0]} from {rows})"
    [(count, total)] = session.rows(
        f"select count(*), sum({row_hash(columns, *position)}) from {rows}"
    )
    return count, total or 0
