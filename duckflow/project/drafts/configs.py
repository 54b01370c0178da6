"""Which class of settings a node has, and what is wrong with the config that it was given."""

from collections.abc import Mapping, Sequence
from functools import cache

from duckflow.core.errors import suggest
from duckflow.core.project import Target
from duckflow.core.quoting import name_parts
from duckflow.core.settings import models, sources
from duckflow.core.settings.base import SettingError
from duckflow.core.settings.nodes import NodeSettings
from duckflow.core.settings.values import Value
from duckflow.project.drafts.draft import Draft
from duckflow.project.rules import Rules

# The classes that a node of each kind may have.
KINDS: Mapping[str, Sequence[type[NodeSettings]]] = {
    "source": sources.SOURCE_KINDS,
    "seed": (sources.SeedSettings,),
    "model": models.MODEL_KINDS,
    "snapshot": (models.SnapshotSettings,),
    "test": (models.TestSettings,),
    "analysis": (NodeSettings,),
}
# dbt and its packages have more words for these. Those that change a result refuse their node.
_OPEN_IN_DBT = ("materialized", "incremental_strategy", "on_error")


@cache
def keys_of(kind: str) -> dict[str, Value]:
    """The keys that some node of this kind has."""
    return {key: value for cls in KINDS[kind] for key, value in cls.known_keys().items()}


def is_enabled(config: Mapping[str, object]) -> bool:
    """Without the other settings: those of a disabled node may be anything."""
    return NodeSettings.validate({"enabled": config.get("enabled")})[0].enabled


def configure(draft: Draft, target: Target, rules: Rules) -> None:
    """Merge the draft's layers into its `config`, and read its `settings` from that."""
    draft.merge_layers()
    cls = _class_of(draft, target)
    draft.settings, errors = cls.validate(draft.config)
    if rules.ignores_unknown_names:
        errors = [error for error in errors if error.key not in _OPEN_IN_DBT]
    if isinstance(draft.settings, models.SnapshotSettings) and not errors:
        for key in draft.settings.missing_keys:
            errors.append(SettingError(key, f"the snapshot {draft.name} needs `{key}`"))
    # A source that duckflow loads is none of dbt's, so its keys are checked there too.
    checks_kind = not rules.ignores_unknown_names or cls in sources.SOURCE_KINDS[1:]
    for key in draft.config:
        if key in cls.known_keys() or key in draft.own_settings:
            continue
        if key not in (known := keys_of(draft.kind)):
            if not rules.ignores_unknown_names:
                message = f'unknown setting "{key}" for a {draft.kind}{suggest(str(key), known)}'
                errors.append(SettingError(key, message))
        elif draft.kind == "source" and key in sources.ORIGINS:
            origin = next(origin for origin in sources.ORIGINS if origin in draft.config)
            message = f"`{key}` and `{origin}` both say where the rows are; keep one"
            errors.append(SettingError(key, message))
        elif checks_kind and draft.sets_itself(key):  # A group's key may be for its other nodes.
            errors.append(cls.not_its_key(key, KINDS[draft.kind]))
    draft.problems = [error.at(draft.place_of) for error in errors]


def _class_of(draft: Draft, target: Target) -> type[NodeSettings]:
    config = draft.config
    if draft.kind == "model":
        return models.MATERIALIZATIONS.get(str(config.get("materialized")), models.ModelSettings)
    origin = next((key for key in sources.ORIGINS if key in config), None)
    if draft.kind != "source" or origin is None:
        return KINDS[draft.kind][0]
    return source_class(origin, str(config[origin]), target)


def source_class(origin: str, where: str, target: Target) -> type[sources.SourceSettings]:
    entry = target.attachment(next(iter(name_parts(where)), "")) if origin == "table" else None
    is_topic = entry is not None and entry.type == "kafka"
    return sources.TopicSourceSettings if is_topic else sources.ORIGINS[origin]
