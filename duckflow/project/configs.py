"""The settings of a node: which there are, what they may be, and how they name its table."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from duckflow.core.errors import Problem, suggest
from duckflow.core.graph import OWN_SCHEMA, Ref
from duckflow.core.project import Target
from duckflow.project.drafts import Draft

# These change no data, so changing them rebuilds nothing.
DESCRIPTIVE = ("tags", "meta", "docs", "description", "enabled", "exports")
_NAMING = ("schema", "alias", "database")
_KEYS = {
    "model": (
        *_NAMING, "materialized", "unique_key", "incremental_strategy", "on_schema_change",
        "full_refresh", "merge_update_columns", "merge_exclude_columns", "incremental_predicates",
        "predicates",
    ),
    "snapshot": (
        *_NAMING, "materialized", "target_schema", "unique_key", "strategy", "updated_at",
        "check_cols", "hard_deletes", "invalidate_hard_deletes", "dbt_valid_to_current",
        "snapshot_meta_column_names",
    ),
    "seed": _NAMING,
    "source": (*_NAMING, "identifier"),
    "test": ("severity", "where"),
}  # fmt: skip
_CHOICES = {
    "materialized": ("view", "table", "ephemeral", "incremental", "snapshot"),
    "incremental_strategy": ("append", "delete+insert", "merge"),
    "on_schema_change": ("ignore", "fail", "append_new_columns", "sync_all_columns"),
    "strategy": ("timestamp", "check"),
    "hard_deletes": ("ignore", "invalidate", "new_record"),
    "severity": ("error", "warn"),
}


def config_problems(draft: Draft, source_keys: Collection[str]) -> Iterator[Problem]:
    config = draft.config
    reading = source_keys if draft.kind in ("source", "seed") else ()
    known = (*DESCRIPTIVE, *_KEYS[draft.kind], *reading)
    for key, value in config.items():
        if key not in known:
            message = f'unknown setting "{key}" for a {draft.kind}{suggest(key, known)}'
            yield Problem(message, draft.place_of(key))
        elif key in _CHOICES and value is not None and str(value).lower() not in _CHOICES[key]:
            advice = suggest(str(value), _CHOICES[key]) or f"; use {', '.join(_CHOICES[key])}"
            yield Problem(f'`{key}` cannot be "{value}"{advice}', draft.place_of(key))
    if draft.kind == "snapshot" or config.get("materialized") == "snapshot":
        needed = {"timestamp": ["updated_at"], "check": ["check_cols"]}.get(
            config.get("strategy", ""), []
        )
        for key in ("unique_key", "strategy", *needed):
            if not config.get(key):
                yield Problem(f"the snapshot {draft.name} needs `{key}`", draft.place)


def is_enabled(config: Mapping[str, Any]) -> bool:
    return str(config.get("enabled", True)).lower() != "false"


def table_of(draft: Draft, target: Target) -> Ref:
    config = draft.config
    if config.get("materialized") == "ephemeral":
        return Ref(OWN_SCHEMA, f"ephemeral:{draft.name}")
    if draft.kind == "source":
        schema, name = (
            config.get("schema") or draft.fqn[-2],
            config.get("identifier") or draft.fqn[-1],
        )
    else:
        custom = f"{target.schema}_{config['schema']}" if config.get("schema") else target.schema
        schema, name = config.get("target_schema") or custom, config.get("alias") or draft.name
    database = config.get("database") or target.database
    # `shop.orders` would be ambiguous in a database that is called shop too.
    names = (target.database, *(each["alias"] for each in target.attach))
    is_plain = database == target.database and str(schema).lower() not in map(str.lower, names)
    return Ref(str(schema), str(name), None if is_plain else database)
