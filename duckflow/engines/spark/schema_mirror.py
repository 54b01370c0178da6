"""The warehouse's tables without their rows, in a DuckDB of one thread's own, to bind against."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from duckflow.core.errors import EngineError
from duckflow.core.graph import OWN_SCHEMA
from duckflow.core.project import IN_MEMORY, Target
from duckflow.core.quoting import identifier
from duckflow.engines.duckdb.connection import Cursor, connect
from duckflow.engines.spark.entries import Entry, Name
from duckflow.engines.spark.transfers import PLAIN
from duckflow.engines.spark.translation import binding


class SchemaMirror(Cursor):
    def __init__(self, root: Path) -> None:
        super().__init__(connect(IN_MEMORY, Target(settings={"threads": 1}), root))
        self.connection.create_function(PLAIN, lambda text: text, ["VARCHAR"], "VARCHAR")
        self.execute(f"create schema {OWN_SCHEMA}")
        binding.prepare(self)
        self._shown: dict[Name, Entry] = {}

    @contextmanager
    def one_moment(self) -> Iterator[None]:
        """So that now() gives one value throughout."""
        shown = dict(self._shown)
        self.execute("begin")
        try:
            yield
        finally:
            self.execute("rollback")
            self._shown = shown

    def show(self, entries: Mapping[Name, Entry]) -> None:
        """Have exactly these. A view that can no longer be bound is left out."""
        if entries == self._shown:
            return
        for name in [name for name, old in self._shown.items() if entries.get(name) is not old]:
            old = self._shown.pop(name)
            ref = old.ref._replace(name=old.ref.name[:-2]) if old.kind == "macro" else old.ref
            if old.kind != "schema":
                self.execute(f"drop {old.kind} if exists {ref.sql}")
        missing = {name: entry for name, entry in entries.items() if name not in self._shown}
        self._shown |= missing
        while missing:  # A view may come before what it reads.
            left = {name: entry for name, entry in missing.items() if not self._create(entry)}
            missing = left if len(left) < len(missing) else {}

    def _create(self, entry: Entry) -> bool:
        ref, temp = entry.ref, "temp " * (entry.ref.database == "temp")
        columns = ", ".join(column.definition for column in entry.columns)
        statement = entry.sql or f"create {temp}table {ref.sql} ({columns})"
        with suppress(EngineError):
            self.execute(f"create schema if not exists {identifier(ref.schema)}; {statement}")
            return True
        return False
