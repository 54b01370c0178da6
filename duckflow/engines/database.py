"""A DuckDB database that a build has open, with those that it attaches."""

import itertools
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import duckdb

from duckflow.core.errors import DuckflowError, EngineError, LockError, Place
from duckflow.core.graph import OWN_SCHEMA, Ref
from duckflow.core.project import IN_MEMORY, Target
from duckflow.core.quoting import identifier
from duckflow.engines import locks, state
from duckflow.engines.connection import Cursor, attach_statement, connect

RelationKind = Literal["table", "view"]
Name = tuple[str, str, str]
_RELATIONS = """
    select database_name, schema_name, table_name, 'table' from duckdb_tables() union all
    select database_name, schema_name, view_name, 'view' from duckdb_views() where not internal"""


class Database:
    def __init__(self, target: Target, root: Path, say: Callable[[str], None]) -> None:
        self.target = target
        self._copy: locks.WorkingCopy | None = None
        self._attached_copies: dict[str, locks.WorkingCopy] = {}  # By alias.
        self._held, self._say = ExitStack(), say
        self._connection = self._open(root, say)
        self._reopen = partial(self._open, root, say)
        self._connections: list[duckdb.DuckDBPyConnection] = []  # Those of the sessions.
        self._mutex = threading.Lock()
        self.unattached: dict[str, str] = {}  # Why, by alias.
        self._writable: set[str] = set()
        self.relations: dict[Name, RelationKind] = {}
        self.schemas = {self.name_of(Ref(schema, "")) for schema in ("main", OWN_SCHEMA)}
        self.changed = self.made_views = self.rolled_back = False
        try:
            self._prepare(Cursor(self._connection))
        except BaseException:
            self._connection.close()
            raise

    def _open(self, root: Path, say: Callable[[str], None]) -> duckdb.DuckDBPyConnection:
        if self._copy:
            return connect(str(self._copy.path), self.target, root)
        path, holder = Path(self.target.path), None
        for attempt in locks.attempts():
            try:
                return connect(self.target.path, self.target, root)
            except duckdb.Error as error:
                if not (holder := locks.holder_in(str(error))):
                    raise DuckflowError(str(error), Place(path.name)) from None
            # A short query will be over sooner than the file could be copied.
            if attempt >= 3 and (copy := locks.WorkingCopy.make(path)):
                say(f"{holder} is reading {path.name}; building on a copy")
                self._copy = copy
                return self._open(root, say)
            if attempt == 3:
                say(f"waiting for {holder}")
        raise LockError(
            f"{holder} has {path.name} open", hint="Close it there, or open it read-only."
        )

    def _prepare(self, cursor: Cursor) -> None:
        self._attach_all(cursor)
        self.relations.update(self.catalog(cursor))
        if self.name_of(Ref(OWN_SCHEMA, "state")) not in self.relations:
            cursor.execute(state.CREATE)
        state.check_version(cursor)
        self.traces = state.read_traces(cursor)
        [(last,)] = cursor.rows(f"select coalesce(max(serial), 0) from {state.TRACES}")
        self.serials = itertools.count(last + 1)

    def _attach_all(self, cursor: Cursor) -> None:
        aliases = [entry["alias"] for entry in self.target.attach if entry["type"] == "duckdb"]
        attached = cursor.rows("select database_name from duckdb_databases()") if aliases else []
        for alias in aliases:
            if (alias,) not in attached:
                self._attach(cursor, alias)

    def _attach(self, cursor: Cursor, alias: str) -> None:
        """For reading only, so that a mistyped path makes no file and other readers stay."""
        entry = self.target.attachment(alias) or {}
        try:
            cursor.execute(attach_statement(entry, read_only=entry["path"] != IN_MEMORY))
        except EngineError as error:
            holder = locks.holder_in(str(error))
            self.unattached[alias] = f"{holder} has it open" if holder else str(error)

    def attach_for_writing(self, alias: str) -> None:
        entry = self.target.attachment(alias) or {}
        if entry.get("read_only"):
            raise DuckflowError(f'"{alias}" is attached with `read_only: true`')
        with self._mutex:
            if entry["alias"] in self._writable or entry["path"] == IN_MEMORY:
                return
            cursor = Cursor(self._connection.cursor())
            cursor.execute(f"detach database if exists {identifier(alias)}")
            Path(entry["path"]).parent.mkdir(parents=True, exist_ok=True)
            for attempt in locks.attempts():
                try:
                    cursor.execute(attach_statement(entry, read_only=False))
                except EngineError as error:
                    if not (holder := locks.holder_in(str(error))):
                        raise
                    if attempt < 3 or not self._attach_copy(cursor, entry, holder):
                        continue
                self._writable.add(entry["alias"])
                self.unattached.pop(entry["alias"], None)
                self.relations.update(self.catalog(cursor))
                return
            self._attach(cursor, entry["alias"])
        raise LockError(
            f"{holder} has {os.path.basename(entry['path'])} open", hint="Close it there."
        )

    def _attach_copy(self, cursor: Cursor, entry: Mapping[str, Any], holder: str) -> bool:
        """The lock keeps a second build from making a copy too, and losing this one's writes."""
        path = Path(entry["path"])
        with ExitStack() as held:
            held.enter_context(locks.take_build_lock(path, self._say))
            locks.finish_replacing(path)
            if not (copy := locks.WorkingCopy.make(path)):
                return False
            self._say(f"{holder} is reading {path.name}; writing to a copy")
            cursor.execute(attach_statement({**entry, "path": str(copy.path)}, read_only=False))
            self._attached_copies[entry["alias"]] = copy
            self._held.push(held.pop_all())
        return True

    def catalog(self, cursor: Cursor) -> dict[Name, RelationKind]:
        return {
            self.name_of(Ref(schema, name, database)): kind
            for database, schema, name, kind in cursor.rows(_RELATIONS)
        }

    def name_of(self, ref: Ref) -> Name:
        return (ref.database or self.target.database).lower(), ref.schema.lower(), ref.name.lower()

    def create_schema(self, ref: Ref) -> None:
        """Outside any transaction: two that make the same schema would conflict."""
        name = self.name_of(ref._replace(name=""))
        if name not in self.schemas:
            with self._mutex:
                schema = Ref(ref.database or self.target.database, ref.schema).sql
                Cursor(self._connection.cursor()).execute(f"create schema if not exists {schema}")
                self.schemas.add(name)

    def new_connection(self) -> duckdb.DuckDBPyConnection:
        self._connections.append(connection := self._connection.cursor())
        return connection

    def interrupt(self) -> None:
        for connection in self._connections:
            connection.interrupt()

    def close(self) -> None:
        try:
            for connection in self._connections:
                connection.close()
            for alias, copy in self._attached_copies.items():
                name = identifier(alias)
                Cursor(self._connection).execute(f"checkpoint {name}; detach database {name}")
                copy.replace_original()
            if self.changed or self._copy:
                if self.made_views and self.target.path != IN_MEMORY:
                    # A view's text is spelt differently once it has been stored and loaded.
                    self._connection.close()
                    self._connection = self._reopen()
                cursor = Cursor(self._connection)
                self._attach_all(cursor)  # Their views are noted too.
                cursor.execute(f"{state.COMPACT}; checkpoint")
            elif self.rolled_back:  # Give back the space of what was written in vain.
                with suppress(duckdb.Error):
                    self._connection.execute("checkpoint")
        finally:
            self._connection.close()
            self._held.close()
        if self._copy:
            self._copy.replace_original()
