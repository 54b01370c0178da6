"""Show a second connection the rows that a session has staged, under their own names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from duckflow.core.graph import Ref
from duckflow.core.quoting import identifier, literal
from duckflow.engines.duckdb.connection import Cursor
from duckflow.engines.duckdb.tables import Tables


@contextmanager
def showing_uncommitted(
    session: Tables, connection: Any, refs: Sequence[Ref], scratch: Path
) -> Iterator[dict[Ref, Ref]]:
    """Each is copied to a file, behind a view that the search path finds first. It gives those."""
    if not refs:
        yield {}
        return
    [(own,)] = session.rows("select current_database()")
    database, path, views = f"_duckflow_{os.urandom(4).hex()}", [Ref(own, "main")], {}
    cursor = Cursor(session.new_connection())
    cursor.execute(f"attach ':memory:' as {database}")
    try:
        for number, ref in enumerate(refs):
            select = session.set_aside(f"from {ref.sql}", scratch / f"input-{number}.parquet")
            views[ref] = view = ref._replace(database=database)
            cursor.execute(f"create schema if not exists {database}.{identifier(ref.schema)}")
            cursor.execute(f"create or replace view {view.sql} as {select}")
            if ref.schema == "main":  # New tables go to the first schema on the path.
                connection.execute(f"create temp view {identifier(ref.name)} as from {view.sql}")
            else:
                path += [Ref(database, ref.schema), Ref(ref.database or own, ref.schema)]
        schemas = ",".join(schema.sql for schema in dict.fromkeys(path))
        connection.execute(f"set search_path = {literal(schemas)}")
        yield views
    finally:
        cursor.execute(f"detach database {database}")
