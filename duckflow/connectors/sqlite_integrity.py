"""What a write reaches in SQLite. Its foreign keys stay off, so that none can cascade, and are
checked before the commit."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from duckflow.connectors.base import Delivery, Table
from duckflow.connectors.integrity import Integrity, Reference, would_change
from duckflow.connectors.sql import SqlDatabase
from duckflow.core.errors import DataError


class SqliteIntegrity(Integrity):
    database: SqlDatabase

    def _is(self, column: str, table: Table) -> str:
        return f"{column} = {self.database.text(table.name)} collate nocase"

    def references(self, table: Table) -> Sequence[Reference]:
        found = self.database.rows(
            "select name, coalesce(\"to\", ''), on_delete, on_update "
            "from sqlite_master, pragma_foreign_key_list(name) where type = 'table' "
            f"and {self._is('[table]', table)} and not {self._is('name', table)}"
        )
        return [Reference(*row) for row in found]

    def check(self, delivery: Delivery) -> None:
        if delivery.is_new:  # The file may not be there yet.
            return
        super().check(delivery)
        table = delivery.table
        triggers = self.database.rows(
            f"select 1 from sqlite_master where type = 'trigger' and {self._is('tbl_name', table)}"
        )
        if delivery.mode == "overwrite" and triggers and (others := self._changed_by_delete(table)):
            raise would_change(table, others, "a trigger on DELETE")

    def _changed_by_delete(self, table: Table) -> set[str]:
        """The other tables in which triggers delete or update rows. SQLite names them while it
        compiles the statement, here on an empty copy of the schema."""
        actions: list[tuple[int, str]] = []

        def note(action: int, name: str | None, *_: object) -> int:
            actions.append((action, name or ""))
            return sqlite3.SQLITE_OK

        definitions = "select sql from sqlite_master where sql > '' order by type = 'trigger'"
        with closing(sqlite3.connect(":memory:")) as copy:
            try:
                for (definition,) in self.database.rows(definitions):
                    is_trigger = definition.upper().startswith("CREATE TRIGGER")
                    with suppress(*[sqlite3.Error] * (not is_trigger)):  # SQLite's own tables.
                        copy.execute(definition)
                copy.set_authorizer(note)
                copy.execute(f"explain select * from {self.database.quote(table.name)}")
                own = {name for _, name in actions}  # With the tables under a view.
                copy.execute(f"explain {self.deletion(table._replace(schema=None))}")
            except sqlite3.Error as error:
                return {f"tables that cannot be told ({error})"}
        changes = (sqlite3.SQLITE_DELETE, sqlite3.SQLITE_UPDATE)
        return {name for action, name in actions if action in changes} - own

    @contextmanager
    def writing(self, delivery: Delivery) -> Iterator[None]:
        table = delivery.table
        children = {key.child for key in self.references(table)}
        # An overwrite gives the table's own row ids to other rows.
        before = self._orphans(children | ({table.name} if delivery.mode != "overwrite" else set()))
        yield
        for child, _, parent, _ in self._orphans(children | {table.name}) - before:
            raise DataError(
                f"it would leave rows in {child} whose foreign key finds no row in {parent}",
                hint=f"Keep those keys in {parent}, or remove the rows from {child} first.",
            )

    def _orphans(self, tables: set[str]) -> Counter[tuple[Any, ...]]:
        database = self.database
        return Counter(
            row
            for name in tables
            if database.rows(f"select 1 from pragma_foreign_key_list({database.text(name)})")
            for row in database.rows(f"pragma foreign_key_check({database.quote(name)})")
        )

    def check_merge(self, delivery: Delivery) -> None:
        """No key acts on an update here; `writing` refuses the orphans."""

    def conflict_clause(self, delivery: Delivery) -> str:
        """Only where the table has a clause of its own, as this overrides its triggers' too."""
        has_clause = delivery.mode == "merge" and self.database.rows(
            "select 1 from sqlite_master "
            f"where {self._is('name', delivery.table)} and sql like '%conflict%'"
        )
        return " or abort" if has_clause else ""
