"""The settings that every node has, and those of every table and view."""

from typing import Annotated

from duckflow.core.settings.base import Settings
from duckflow.core.settings.values import Entries, Flag, FreeMapping, Name, Tags, Value


class NodeSettings(Settings, frozen=True):
    what = "an analysis"

    enabled: Flag = True
    description: Annotated[str, Value("text", str | int | float, str)] = ""
    tags: Tags = ()
    meta: FreeMapping | None = None
    docs: FreeMapping | None = None
    group: Name | None = None
    access: Name | None = None


class NamedSettings(NodeSettings, frozen=True):
    """Of a node that has a table, or may store its failures in one."""

    schema: Name | None = None
    alias: Name | None = None
    database: Name | None = None


class PersistDocs(Settings, frozen=True):
    relation: Flag = False
    columns: Flag = False


class RelationSettings(NamedSettings, frozen=True):
    schema_file: str | None = None
    exports: Entries = ()
    sql_header: Entries = ()
    pre_hook: Entries = ()
    post_hook: Entries = ()
    persist_docs: PersistDocs | None = None
