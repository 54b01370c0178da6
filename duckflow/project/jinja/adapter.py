"""dbt's `adapter`. While the project loads, the database seems empty and nothing is run."""

from collections.abc import Callable
from typing import Any

from duckflow.core.graph import OWN_SCHEMA, Ref
from duckflow.core.quoting import identifier, literal
from duckflow.project.jinja.query_results import Table
from duckflow.project.jinja.relations import ColumnValue, RelationValue
from duckflow.project.jinja.scope import Scope


class Adapter:
    Relation, Column = RelationValue, ColumnValue

    def __init__(self, scope: Scope, dispatch: Callable[..., Any]) -> None:
        self._scope, self.dispatch = scope, dispatch

    def type(self) -> str:
        return "duckdb"

    def quote(self, identifier: str) -> str:
        return RelationValue.quoted(str(identifier))

    def quote_as_configured(self, identifier: str, quote_key: str) -> str:
        return self.quote(identifier)

    def external_root(self) -> str:
        return str(self._scope.ask("target")["external_root"])

    def commit(self) -> str:
        """duckflow commits when a relation has passed its tests."""
        return ""

    def get_relation(self, database: str, schema: str, identifier: str) -> RelationValue | None:
        return self.load_relation(RelationValue(database, schema, identifier))

    def load_relation(self, relation: RelationValue) -> RelationValue | None:
        runtime = self._scope.runtime()
        kind = runtime and runtime.kind_of(relation.ref)
        return relation.incorporate(type=kind) if kind else None

    def get_columns_in_relation(self, relation: RelationValue | str) -> list[ColumnValue]:
        is_named = isinstance(relation, RelationValue) and not relation.external and relation.schema
        if is_named and isinstance(relation, RelationValue) and not self.load_relation(relation):
            return []
        return self.get_column_schema_from_query(f"select * from {relation}")

    def get_column_schema_from_query(self, sql: str) -> list[ColumnValue]:
        runtime = self._scope.runtime()
        columns = runtime.columns(sql) if runtime else []
        return [ColumnValue.from_description(column.name, column.sql_type) for column in columns]

    def get_missing_columns(
        self, from_relation: RelationValue, to_relation: RelationValue
    ) -> list[ColumnValue]:
        there = {column.name for column in self.get_columns_in_relation(to_relation)}
        return [c for c in self.get_columns_in_relation(from_relation) if c.name not in there]

    def list_schemas(self, database: str) -> list[str]:
        rows = self._rows(
            "select schema_name from information_schema.schemata "
            f"where catalog_name = {literal(database)} and schema_name <> {literal(OWN_SCHEMA)}"
        )
        return [name for (name,) in rows]

    def check_schema_exists(self, database: str, schema: str) -> bool:
        return schema.lower() in map(str.lower, self.list_schemas(database))

    def list_relations(self, database: str | None, schema: str | None) -> list[RelationValue]:
        rows = self._rows(
            "select table_catalog, table_schema, table_name, "
            "if(table_type = 'VIEW', 'view', 'table') from information_schema.tables "
            f"where table_catalog = coalesce({literal(database)}, current_database()) "
            f"and lower(table_schema) = lower({literal(schema)}) order by table_name"
        )
        return [RelationValue(*row) for row in rows]

    def list_relations_without_caching(self, schema_relation: RelationValue) -> list[RelationValue]:
        return self.list_relations(schema_relation.database, schema_relation.schema)

    def execute(self, sql: str, auto_begin: bool = False, fetch: bool = False) -> tuple[str, Any]:
        runtime = self._scope.runtime()
        return "OK", runtime and Table(runtime.ask(sql), runtime.run.say)

    def create_schema(self, relation: RelationValue) -> str:
        return self._do(f"create schema if not exists {relation.without_identifier()}")

    def drop_schema(self, relation: RelationValue) -> str:
        return self._do(f"drop schema if exists {relation.without_identifier()} cascade")

    def drop_relation(self, relation: RelationValue) -> str:
        found = self.load_relation(relation)
        return self._do(f"drop {found.type} {found}") if found else ""

    def truncate_relation(self, relation: RelationValue) -> str:
        return self._do(f"delete from {relation}")

    def rename_relation(self, from_relation: RelationValue, to_relation: RelationValue) -> str:
        kind = (self.load_relation(from_relation) or from_relation).type or "table"
        new: Ref = to_relation.ref
        return self._do(f"alter {kind} {from_relation} rename to {identifier(new.name)}")

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        runtime = self._scope.runtime()
        return list(runtime.ask(sql).rows) if runtime else []

    def _do(self, sql: str) -> str:
        self._rows(sql)
        return ""
