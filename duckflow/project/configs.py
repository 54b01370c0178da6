"""The settings of a node: which there are, what they may be, and which duckflow cannot follow."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from duckflow.core.errors import Problem, suggest
from duckflow.core.values import FLAG, LIST, MAPPING, NAME, RENAMING, TEXT, TEXTS, mistyped
from duckflow.project import keys
from duckflow.project.dbt import external_files
from duckflow.project.drafts import Draft
from duckflow.project.jinja.macros import Macros

# These change no data, so changing them rebuilds nothing.
DESCRIPTIVE = (
    "tags",
    "meta",
    "docs",
    "description",
    "enabled",
    "exports",
    "group",
    "access",
    "freshness",
    "loaded_at_field",
    "loaded_at_query",
)
_NAMING = ("schema", "alias", "database")
_BUILT = (*_NAMING, "pre_hook", "post_hook", "sql_header", "persist_docs")
_OWN_MERGE = (
    "merge_clauses", "merge_update_condition", "merge_insert_condition", "merge_on_using_columns",
    "merge_update_set_expressions",
)  # fmt: skip
_CALLED_BY_DBT = {
    "view": ("create_view_as",),
    "table": ("create_table_as",),
    "incremental": (
        "create_table_as", "get_merge_sql", "get_delete_insert_merge_sql",
        "get_incremental_default_sql", "get_incremental_append_sql", "get_incremental_merge_sql",
        "get_incremental_delete_insert_sql",
    ),
    "snapshot": (
        "snapshot_get_time", "snapshot_hash_arguments", "snapshot_merge_sql",
        "snapshot_timestamp_strategy", "snapshot_check_strategy", "build_snapshot_table",
    ),
    "seed": ("create_csv_table", "load_csv_rows"),
}  # fmt: skip
_KEYS = {
    "model": (
        *_BUILT, "materialized", "unique_key", "incremental_strategy", "on_schema_change",
        "full_refresh", "merge_update_columns", "merge_exclude_columns", "incremental_predicates",
        "predicates", "contract", "constraints", "location", "format", "delimiter", "options",
        "dialect", "ansi", "on_error", "pure",
    ),
    "snapshot": (
        *_BUILT, "materialized", "target_schema", "unique_key", "strategy", "updated_at",
        "check_cols", "hard_deletes", "invalidate_hard_deletes", "dbt_valid_to_current",
        "snapshot_meta_column_names", "dialect", "ansi", "on_error",
    ),
    "seed": (*_BUILT, "column_types", "quote_columns"),
    "analysis": (),
    "source": (*_NAMING, "identifier", "external_location", "formatter"),
    "test": keys.TEST_SETTINGS,
}  # fmt: skip
VALUES = {
    "alias": NAME, "schema": NAME, "schema_file": TEXT, "strategy": TEXT, "updated_at": TEXT,
    "unique_key": TEXTS, "check_cols": TEXTS, "merge_update_columns": TEXTS,
    "merge_exclude_columns": TEXTS, "contract": MAPPING, "persist_docs": MAPPING,
    "meta": MAPPING, "freshness": MAPPING, "pure": FLAG,
    "column_types": RENAMING, "snapshot_meta_column_names": RENAMING, "constraints": LIST,
}  # fmt: skip


def settings_of(kind: str, source_keys: Collection[str]) -> tuple[str, ...]:
    return (*DESCRIPTIVE, *_KEYS[kind], *(source_keys if kind in ("source", "seed") else ()))


def config_problems(draft: Draft, source_keys: Collection[str], is_dbt: bool) -> Iterator[Problem]:
    config = draft.config
    known = (*settings_of(draft.kind, source_keys), *draft.own_settings)
    for key, value in config.items():
        if is_dbt and (
            key not in known or key in ("materialized", "incremental_strategy", "on_error")
        ):
            continue  # What would change a result is in `refusal_of`.
        if key not in known:
            message = f'unknown setting "{key}" for a {draft.kind}{suggest(key, known)}'
            yield Problem(message, draft.place_of(key))
        elif (
            key in keys.CHOICES
            and value is not None
            and str(value).lower() not in keys.CHOICES[key]
        ):
            advice = (
                suggest(str(value), keys.CHOICES[key]) or f"; use {', '.join(keys.CHOICES[key])}"
            )
            yield Problem(f'`{key}` cannot be "{value}"{advice}', draft.place_of(key))
    of_a_file = {"options": MAPPING} if config.get("materialized") == "external" else {}
    for key, message in mistyped(config, VALUES | of_a_file):
        yield Problem(message, draft.place_of(key))
        del config[key]  # Loading goes on, to find the other problems.
    if not str(config.get("limit") or 0).isdigit() and draft.kind == "test":
        yield Problem("`limit` is a number of rows", draft.place_of("limit"))
    if draft.kind == "snapshot" or config.get("materialized") == "snapshot":
        needed = {"timestamp": ["updated_at"], "check": ["check_cols"]}.get(
            config.get("strategy", ""), []
        )
        for key in ("unique_key", "strategy", *needed):
            if not config.get(key):
                yield Problem(f"the snapshot {draft.name} needs `{key}`", draft.place)


def is_enabled(config: Mapping[str, Any]) -> bool:
    return str(config.get("enabled", True)).lower() != "false"


def refusal_of(draft: Draft, macros: Macros) -> str:
    """What the node needs that duckflow does not have, as the rest of a sentence about it."""
    config = external_files.source_settings(draft) if draft.kind == "source" else draft.config
    kind = config.get("materialized") or "view" if draft.kind == "model" else draft.kind
    strategy = config.get("incremental_strategy") or "default"
    needs = ""
    if config.get("plugin") or config.get("glue_register"):
        needs = f'the dbt-duckdb plugin "{config.get("plugin") or "glue"}"'
    elif draft.kind == "model" and kind not in keys.CHOICES["materialized"]:
        needs = f'the materialisation "{kind}"'
    elif macros.named(f"materialization_{kind}", macros.root):
        needs = f'the project\'s own materialisation "{kind}"'
    elif replaced := _replaced_macro(str(kind), macros):
        needs = f"the project's own version of dbt's macro \"{replaced}\""
    elif kind == "incremental" and strategy not in keys.CHOICES["incremental_strategy"]:
        needs = f'the incremental strategy "{strategy}"'
    elif kind == "incremental" and (key := next(filter(config.get, _OWN_MERGE), None)):
        needs = f"the setting `{key}`"
    elif kind == "external" and (key := external_files.unsupported_option(config)):
        needs = f"the write option `{key}`"
    return needs and f"needs {needs}, which duckflow does not support"


def _replaced_macro(kind: str, macros: Macros) -> str | None:
    """Materialisations are not written in Jinja here, so such a macro would not be called."""
    names = (
        f"{prefix}{name}"
        for name in _CALLED_BY_DBT.get(kind, ())
        for prefix in ("", "duckdb__", "default__")
    )
    return next((name for name in names if macros.named(name, macros.root)), None)
