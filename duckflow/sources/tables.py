"""A table of an attached database, or a query on one. It is copied, so any client can read it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from duckflow.connectors.registry import attachment
from duckflow.core.errors import ProjectError
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import SourceNode
from duckflow.core.protocols import Queries, Selection, Session, Source, Version
from duckflow.core.quoting import name_parts, qualified
from duckflow.sources import typed_rows
from duckflow.sources.context import SourceContext

# Each setting, and those of which it needs one beside it.
_NEEDS = {
    "query": ("connection",), "connection": ("query",), "cursor": ("table", "query"),
    "key": ("cursor",), "on_lost_offsets": ("table",), "cache": ("path",),
}  # fmt: skip


def check_settings(settings: Mapping[str, Any]) -> None:
    for key, others in _NEEDS.items():
        if key in settings and not settings.keys() & others:
            raise ProjectError(f"`{key}` needs {' or '.join(f'`{other}`' for other in others)}")
    if len(given := [key for key in ("table", "query", "path") if key in settings]) > 1:
        raise ProjectError(f"`{given[0]}` and `{given[1]}` both say where the rows are; keep one")
    for key in ("table", "query", "connection", "cursor"):
        if key in settings and not (isinstance(settings[key], str) and settings[key].strip(" .")):
            raise ProjectError(f"`{key}` is one piece of text")
    if settings.get("on_lost_offsets", "fail") not in ("fail", "skip"):
        raise ProjectError("`on_lost_offsets` is fail or skip")
    if not isinstance(settings.get("cache", True), bool):
        raise ProjectError("`cache` is true or false")


def open_table(node: SourceNode, source_context: SourceContext) -> Source:
    config, target = node.config, source_context.project.target
    alias, *parts = name_parts(config["table"]) if "table" in config else [config["connection"]]
    is_own = "table" in config and (len(parts) < 2 or alias.lower() == target.database.lower())
    entry = target.attachment(alias) if is_own else attachment(target, alias)
    if entry is None or entry["type"] == "duckdb":
        for key in config.keys() & {"query", "cursor"}:
            raise ProjectError(f"`{key}` is for other databases than DuckDB; use a model")
        return DuckDBTableSource(node)
    if entry["type"] == "kafka":
        from duckflow.sources.topics import TopicSource

        return TopicSource(node, source_context, entry, ".".join(parts))
    from duckflow.sources.databases import DatabaseSource

    return DatabaseSource(node, source_context, entry, parts)


class DuckDBTableSource:
    def __init__(self, node: SourceNode) -> None:
        self._node = node

    def version(self, previous: Fingerprint | None) -> Version:
        return Version(volatile="it reads a foreign table")

    def select(
        self, session: Session, previous: Fingerprint | None, scratch: Path, scans: int
    ) -> Selection:
        return typed_rows.selection(session, self._node, *self._typed(session, scratch))

    def read_afresh(self, queries: Queries, scratch: Path) -> str:
        return self._typed(queries, scratch)[0]

    def _typed(self, queries: Queries, scratch: Path) -> tuple[str, str | None]:
        node = self._node
        select = f"select * from {qualified(node.config['table'])}"
        if node.config.keys() & {"on_bad_rows", "missing_columns"}:
            return typed_rows.as_a_file(queries, select, node, scratch)
        return typed_rows.under_guards(queries, select, node), None

    def confirm(self) -> None:
        """A transaction reads one state of the table."""
