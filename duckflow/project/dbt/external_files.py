"""dbt-duckdb's ways to read and write files as duckflow's own sources and exports."""

import os
import re
import string
from collections.abc import Mapping
from typing import Any

from duckflow.core.errors import ProjectError
from duckflow.core.graph import Ref
from duckflow.core.quoting import identifiers, literal, subquery
from duckflow.core.settings.models import ExternalSettings
from duckflow.core.settings.nodes import NodeSettings
from duckflow.core.templates import Template
from duckflow.project.drafts.draft import Draft
from duckflow.project.jinja.templates import Templates

_WRITE_OPTIONS = {
    "format": "format", "partition_by": "partition_by", "compression": "compression",
    "codec": "compression", "delimiter": "delimiter", "delim": "delimiter", "sep": "delimiter",
    "header": "header",
}  # fmt: skip
# These decide how a file is laid out or replaced, and not what a reader finds in it.
_HARMLESS_OPTIONS = (
    "overwrite", "overwrite_or_ignore", "row_group_size", "row_group_size_bytes", "use_tmp_file",
    "compression_level", "filename_pattern", "per_thread_output", "file_size_bytes", "array",
    "parquet_version",
)  # fmt: skip


def source_settings(draft: Draft) -> Mapping[str, Any]:
    """dbt-duckdb looks for its settings both in a source's `meta` and in its `config`."""
    meta = draft.config.get("meta")  # Any other kind of value is reported with the other settings.
    return {**(meta if isinstance(meta, Mapping) else {}), **draft.config}


def external_location(draft: Draft, ref: Ref) -> str | None:
    """What stands for a source in SQL, if it is a file or a call."""
    settings = source_settings(draft)
    if not (pattern := settings.get("external_location")):
        return None
    names = {**settings, "name": draft.fqn[-1], "identifier": ref.name, "schema": ref.schema}
    try:
        if settings.get("formatter") == "template":
            text = string.Template(pattern).substitute(names)
        else:
            is_old = settings.get("formatter") == "oldstyle"
            text = pattern % names if is_old else pattern.format_map(names)
    except (KeyError, ValueError, IndexError, AttributeError, TypeError) as error:
        hint = "Use {name}, {identifier} or {schema}, or set `formatter: oldstyle` to keep braces."
        raise ProjectError(f"`external_location` cannot be filled in: {error}", hint=hint) from None
    return str(text) if "(" in text or text.startswith("'") else literal(text)


def _options(settings: ExternalSettings) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in (settings.options or {}).items()}


def _partition_keys(settings: ExternalSettings) -> list[str]:
    keys = _options(settings).get("partition_by") or []
    return (
        [key.strip(' "') for key in keys.strip("() ").split(",")] if isinstance(keys, str) else keys
    )


def unsupported_option(settings: ExternalSettings) -> str | None:
    known = (*_WRITE_OPTIONS, *_HARMLESS_OPTIONS)
    return next((key for key in _options(settings) if key not in known), None)


def external_export(draft: Draft, ref: Ref, templates: Templates) -> dict[str, Any]:
    """The export that writes the file of a model which is `materialized: external`."""
    settings = draft.settings.of_kind(ExternalSettings)
    own = {"format": settings.format, "delimiter": settings.delimiter}
    given = {key: value for key, value in own.items() if value} | _options(settings)
    export = {
        _WRITE_OPTIONS[key]: value.strip("'") if isinstance(value, str) else value
        for key, value in given.items()
        if key in _WRITE_OPTIONS
    }
    if "header" in export:
        export["header"] = str(export["header"]).lower() not in ("false", "0")
    if keys := _partition_keys(settings):
        export |= {"partition_by": keys, "ambiguous_keys": "allow"}
    if location := settings.location:
        template = Template(location, draft.place_of("location"), draft.package, draft.question)
        path = templates.render(template).sql
        root = templates.context.inputs.root  # A location does not start at `external_root`.
        if templates.context.target["external_root"] != "." and "://" not in path:
            path = os.path.join(root, os.path.expanduser(path))
    else:
        path = ref.name if keys else f"{ref.name}.{export.get('format', 'parquet')}"
    if export.get("format", "json") == "json" and "json" in (export.get("format"), path[-4:]):
        export["format"] = "json" if given.get("array") else "jsonl"
    if export.get("format") != "csv" and not re.search(r"\.(csv|tsv|txt)\b", path.lower()):
        export = {key: export[key] for key in export if key not in ("delimiter", "header")}
    return {**export, "path": path, "external": True}


def as_read_back(sql: str, settings: NodeSettings) -> str:
    """dbt's view of a partitioned file has the keys last, in the order of their names."""
    if not isinstance(settings, ExternalSettings) or not (
        keys := sorted(_partition_keys(settings))
    ):
        return sql
    return f"select * exclude ({identifiers(keys)}), {identifiers(keys)} from {subquery(sql)}"
