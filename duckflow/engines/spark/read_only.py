"""A Spark target for queries, plans and checks. Only temporary things can be made."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import EngineError
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import OWN_SCHEMA, Ref
from duckflow.core.project import Target
from duckflow.core.templates import Answer
from duckflow.engines.duckdb.read_only import ReadOnlySession
from duckflow.engines.spark.cluster import Cluster
from duckflow.engines.spark.entries import Entry, Name, name_of
from duckflow.engines.spark.jobs import storable
from duckflow.engines.spark.session import SparkSession
from duckflow.engines.spark.transfers import Dataset
from duckflow.sql.statements import split


class SparkReadOnlySession(SparkSession, ReadOnlySession):
    """DuckDB's read-only session works on the mirror, and on rows that Spark has sent there."""

    def __init__(self, target: Target, root: Path) -> None:
        SparkSession.__init__(self, Cluster.of(target), root)
        self.connection, self._target = self._mirror.connection, target
        self._names: list[str] = []

    @contextmanager
    def attached(self) -> Iterator[None]:
        self.cluster.warehouse.refresh()
        yield

    def stored_fingerprints(self, keys: Iterable[str] | None = None) -> dict[str, Fingerprint]:
        return dict(self.cluster.warehouse.fingerprints)

    def relations(self) -> list[tuple[str, str, str, str]]:
        database = self._target.database
        shown = (
            e for e in self.entries.values() if e.ref.schema != OWN_SCHEMA and self.kind_of(e.ref)
        )
        return sorted((e.ref.database or database, *e.ref[:2], e.kind.upper()) for e in shown)

    def answer(self, sql: str) -> Answer:
        found = SparkSession.answer(self, sql)
        self._names = list(found.names)
        return found

    def last_columns(self) -> list[str]:
        return self._names

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        return ReadOnlySession.batches(self, self.at_hand(sql))

    def borrow(self, other: "SparkReadOnlySession", ref: Ref) -> str:
        """The query here for a relation of another warehouse, for as long as `other` is open."""
        entry = other.entries[name_of(ref)]
        entry = entry if entry.kind == "table" else other.stored(ref, f"from {ref.sql}")
        paths = other.cluster.warehouse.paths_of(entry)
        return self._named(Dataset("parquet", paths, entry.columns))

    def _commit(self, changes: dict[Name, Entry | None]) -> None:
        raise EngineError(
            "only a build changes the warehouse; a temporary table or view can be made"
        )

    def close(self) -> None:
        self.cluster.warehouse.sweep()
        self.cluster.connection.close()
        SparkSession.close(self)


class SparkPlanningSession(SparkReadOnlySession):
    """An engine for planning."""

    @property
    def touched(self) -> bool:
        return self.cluster.warehouse.find_tampering()

    def session(self) -> "SparkPlanningSession":
        return self

    def record(self, fingerprints: Iterable[Fingerprint]) -> None:
        """The next build finds the same again."""

    def forget(self, key: str) -> None:
        """As with `record`."""

    def forget_stored(self, stored_key: str) -> None:
        """As with `record`."""

    def altered_views(self) -> set[Ref]:
        return self.cluster.warehouse.altered_views()


class SparkEmptyCatalog(SparkReadOnlySession):
    """Translates each query and runs none. Its tables are empty, and are kept nowhere."""

    is_dry = True
    published_as = "memory"

    @property
    def published(self) -> Mapping[str, Fingerprint]:
        return self.fingerprints()

    def columns(self, select: str) -> list[Column]:
        self.translated(select)
        return super().columns(select)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        is_query = all(statement.only_reads for statement in split(sql))
        return self.mirror.rows(sql) if is_query else super().rows(sql)

    def create_empty(self, ref: Ref, select: str, is_stored: bool) -> None:
        columns = self.columns(select)
        entry = storable(ref, columns) if is_stored else Entry(ref, "table", columns=tuple(columns))
        self.put(ref, entry)

    def _commit(self, changes: dict[Name, Entry | None]) -> None:
        self._temporary |= {name: entry for name, entry in changes.items() if entry}
