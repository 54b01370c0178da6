"""JSON Schemas of a project's YAML files, made from the classes that validate them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from duckflow.core.disk.atomic import write_atomically
from duckflow.core.settings.base import Settings
from duckflow.core.settings.exports import EXPORT_KINDS
from duckflow.core.settings.targets import ATTACHMENT_KINDS, TARGET_KINDS
from duckflow.core.settings.values import Value
from duckflow.project.data_tests.built_in import KINDS as CHECKS
from duckflow.project.data_tests.declared import arguments_of
from duckflow.project.drafts import configs
from duckflow.project.files import keys

Schema = dict[str, Any]
_JINJA = {"type": "string", "pattern": r"\{[{%]"}  # Only the loader knows what it renders.
_NOT_TEXT = {"true": True, "false": False}
_SECTIONS = {
    "models": "model", "seeds": "seed", "snapshots": "snapshot", "sources": "source",
    **dict.fromkeys(keys.TESTS, "test"),
}  # fmt: skip


def write_schemas(folder: Path) -> dict[str, list[str]]:
    """The path of each, with the patterns of the files that it is for."""
    beside_models = ("models", "seeds", "snapshots", "tests", "analyses")
    schemas = {
        "project": (_project(), ["duckflow.yml"]),
        "profiles": (_profiles(), ["profiles.yml"]),
        "properties": (_properties(), [f"{model}/**/*.yml" for model in beside_models]),
    }
    patterns = {}
    for name, (schema, files) in schemas.items():
        head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"duckflow {name}"}
        path = folder / f"duckflow-{name}.schema.json"
        write_atomically(path, json.dumps(head | schema).encode())
        patterns[path.as_posix()] = files
    return patterns


def _project() -> Schema:
    """Under `models:` and the like, folders and settings are nested to any depth."""
    trees = {}
    for kind in dict.fromkeys(_SECTIONS.values()):
        settings = _config(kind)["properties"]
        folder = {"$ref": f"#/definitions/{kind}"}
        trees[kind] = {
            "type": ["object", "null"],
            "properties": {
                **{key: {"anyOf": [value, folder]} for key, value in settings.items()},
                **{f"+{key}": value for key, value in settings.items()},
            },
            "additionalProperties": folder,
        }
    sections = {key: {"$ref": f"#/definitions/{kind}"} for key, kind in _SECTIONS.items()}
    return _mapping(keys.PROJECT, sections) | {"definitions": trees}


def _profiles() -> Schema:
    lists = {
        "attach": _list(_settings(*ATTACHMENT_KINDS.values()) | {"required": ["path"]}),
        "filesystems": _list({"type": "object", "required": ["fs"]}),
    }
    target = _keys(*TARGET_KINDS.values()) | lists
    outputs = {"additionalProperties": _mapping(target, target)}
    profile = _mapping(keys.PROFILE, {"outputs": outputs})
    return {"properties": {"config": {}}, "additionalProperties": profile}


def _properties() -> Schema:
    tests = {key: _list({"$ref": "#/definitions/test"}) for key in keys.TESTS}
    columns = _list(_mapping(keys.COLUMN, tests, required=["name"]))

    def entries(kind: str, known: Iterable[str], **more: Schema) -> Schema:
        values = {**_values(kind), **tests, "columns": columns, "config": _config(kind), **more}
        return _list(_mapping(known, values, required=["name"]))

    fixture = _mapping(keys.FIXTURE)
    tables = entries("source", (*keys.SOURCE_TABLE, *sorted(keys.OF_SOURCES)))
    sections = {
        **{key: entries(kind, keys.NODE) for key, kind in _SECTIONS.items()},
        "models": entries("model", (*keys.NODE, *keys.VERSIONS)),
        "sources": entries("source", (*keys.SOURCE, *sorted(keys.OF_SOURCES)), tables=tables),
        "unit_tests": _list(_mapping(keys.UNIT_TEST, {"given": _list(fixture), "expect": fixture})),
    }
    return _mapping(keys.PROPERTIES, sections) | {"definitions": {"test": _test()}}


def _test() -> Schema:
    """Any other name may be that of a macro, with arguments of its own."""
    built_in = {}
    for name, check in CHECKS.items():
        own = arguments_of(check)
        values = {**_values("test"), "config": _config("test"), "arguments": _mapping(own)}
        built_in[name] = _mapping((*own, *keys.TEST), values)
    return {"anyOf": [{"type": "string", "examples": list(CHECKS)}, _open(built_in)]}


def _config(kind: str) -> Schema:
    known = configs.keys_of(kind)
    dashed = (key.replace("_", "-") for key in known if key.endswith("_hook"))
    return _mapping((*known, *dashed), _values(kind))


def _values(kind: str) -> dict[str, Schema]:
    """What is known of the values of a node's settings."""
    export = _settings(*EXPORT_KINDS)
    return {**_keys(*configs.KINDS[kind]), "exports": {"anyOf": [_list(export), export]}}


def _settings(*kinds: type[Settings]) -> Schema:
    values = _keys(*kinds)
    return _mapping(values, values)


def _keys(*kinds: type[Settings]) -> dict[str, Schema]:
    """Each key accepts the values that it accepts in any of the kinds."""
    values: dict[str, list[Value]] = defaultdict(list)
    for kind in kinds:
        for key, value in kind.known_keys().items():
            values[key] += [value] if value not in values[key] else []
    return {key: {"anyOf": list(map(_value, taken))} for key, taken in values.items()}


def _value(value: Value) -> Schema:
    if value.choices:
        return _choice(value.choices)
    written = msgspec.json.schema(value.written)
    return {"description": value.expected, "anyOf": [written, {"type": "null"}, _JINJA]}


def _open(values: Mapping[str, Schema]) -> Schema:
    return {"type": ["object", "null"], "properties": values}


def _mapping(
    known: Iterable[str], values: Mapping[str, Schema] = {}, required: Iterable[str] = ()
) -> Schema:
    properties = {key: values.get(key, {}) for key in known}
    return _open(properties) | {"additionalProperties": False, "required": list(required)}


def _list(item: Schema) -> Schema:
    return {"type": ["array", "null"], "items": item}


def _choice(words: Sequence[str]) -> Schema:
    """The loader accepts them in any letter case."""
    spellings = (
        "".join(f"[{c}{c.upper()}]" if c.isalpha() else re.escape(c) for c in word)
        for word in words
    )
    in_any_case = {"type": "string", "pattern": f"^({'|'.join(spellings)})$"}
    listed = {"enum": [*(_NOT_TEXT.get(word, word) for word in words), None]}
    return {"anyOf": [listed, in_any_case, _JINJA]}
