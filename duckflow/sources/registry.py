"""Which kind of source a node's settings ask for."""

from collections.abc import Mapping
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from duckflow.core.errors import ProjectError
from duckflow.core.graph import SourceNode
from duckflow.core.protocols import Source
from duckflow.core.values import SECONDS, mistyped
from duckflow.ingest import options
from duckflow.sources.context import SourceContext

# The key that says where the rows are, and the class that reads them.
KINDS = {
    "git": "duckflow.sources.git:GitSource",  # Before `path`, which it has too.
    "python": "duckflow.sources.python:PythonSource",
    "path": "duckflow.sources.files:FileSource",
    "table": "duckflow.sources.tables:open_table",
    "query": "duckflow.sources.tables:open_table",
}
_CONNECTED = ("connection", "cursor", "key", "on_lost_offsets", "cache")
KEYS = (*KINDS, *options.KEYS, "headers", "timeout", "schema_file", "ref", "params", *_CONNECTED)


def check_settings(settings: Mapping[str, Any]) -> None:
    is_avro = "table" in settings and settings.get("format") == "avro"  # Of a Kafka topic.
    options.ReadOptions.parse({**settings, "format": None} if is_avro else settings)
    for _, message in mistyped(settings, {"timeout": SECONDS}):
        raise ProjectError(message)
    for key in ("git", "python"):
        if key in settings:
            import_module(f"duckflow.sources.{key}").check_settings(settings)
    if settings.keys() & {"table", "query", *_CONNECTED}:
        import_module("duckflow.sources.tables").check_settings(settings)
    if "column_types" in settings and (idle := settings.keys() & {*options.KEYS} - {"delimiter"}):
        hint = "Give it a schema in their place."
        raise ProjectError(f"`{min(idle)}` is not for a seed with dbt's `column_types`", hint=hint)
    for key, owner in {"ref": "git", "params": "python"}.items():
        if key in settings and owner not in settings:
            raise ProjectError(f"`{key}` is for sources with `{owner}`")


def open_source(node: SourceNode, source_context: SourceContext) -> Source | None:
    """None for a source that only declares a table which is in the database already."""
    if node.kind == "seed" and "column_types" in node.config:
        from duckflow.sources.dbt_seeds import DbtSeed

        return DbtSeed(node, source_context)
    if source_context.project.is_dbt and node.is_undeclared and "path" in node.config:
        from duckflow.sources.dbt_paths import DbtPath

        return DbtPath(node, source_context)
    if node.config.get("cache") is False:
        from duckflow.sources.objects import UncachedSource

        return UncachedSource(node, source_context)
    for key, place in KINDS.items():
        if key in node.config:
            source: Source = resolve_name(place)(node, source_context)
            return source
    return None
