"""Which kind of export a node's settings ask for."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from duckflow.core.errors import ProjectError, suggest
from duckflow.core.project import Target
from duckflow.core.quoting import name_parts
from duckflow.core.values import COLUMNS, FLAG, NAME, TEXT, mistyped

# The key that says where the rows go, and the class that takes them there.
KINDS = {
    "python": "duckflow.exports.python:PythonExport",
    "path": "duckflow.exports.files:FileExport",
    "table": "duckflow.exports.tables:TableExport",
}
COMMON_KEYS = ("name", "mode", "key", "where", "protect_from_empty", "ledger")
KEYS = (
    *KINDS, *COMMON_KEYS, "format", "partition_by", "compression", "ambiguous_keys", "external",
    "delimiter", "header", "batch_size", "params",
)  # fmt: skip
VALUES = {
    "name": NAME, "key": COLUMNS, "partition_by": COLUMNS, "where": TEXT, "delimiter": TEXT,
    "header": FLAG, "protect_from_empty": FLAG, "ledger": NAME,
}  # fmt: skip
MODES = ("overwrite", "append", "merge", "error", "ignore")


def kind_of(settings: Mapping[str, Any], target: Target) -> Any:
    given = [key for key in KINDS if key in settings]
    if len(given) != 1:
        raise ProjectError(f"an export needs exactly one of {', '.join(f'`{k}`' for k in KINDS)}")
    place, where = KINDS[given[0]], str(settings[given[0]])
    is_relative = not where.startswith(("/", "~"))
    if "table" in given and target.is_remote(tuple(name_parts(where))):
        place = "duckflow.exports.databases:DatabaseExport"
    elif "path" in given and ("://" in where or ("://" in target.external_root and is_relative)):
        place = "duckflow.exports.objects:ObjectExport"
    return resolve_name(place)


def check_settings(settings: Mapping[str, Any], target: Target) -> None:
    for _, message in mistyped(settings, VALUES):
        raise ProjectError(message)
    mode = settings.get("mode", "overwrite")
    if mode not in MODES:
        advice = suggest(str(mode), MODES) or f"; use {', '.join(MODES)}"
        raise ProjectError(f'`mode` cannot be "{mode}"{advice}')
    if mode == "merge" and not settings.get("key"):
        raise ProjectError("`mode: merge` needs a `key`: the columns that identify a row")
    if "ledger" in settings and ("path" in settings or settings.get("mode") == "overwrite"):
        raise ProjectError("`ledger` is for exports that append to a table, a topic or a function")
    kind_of(settings, target).check_settings(settings, target)
