"""profiles.yml: the target to build, and its connections."""

import os
from pathlib import Path
from typing import Any

from duckflow.core import secrets
from duckflow.core.errors import Place, ProjectError, suggest
from duckflow.core.project import IN_MEMORY, Target
from duckflow.project.settings import Settings
from duckflow.project.templates import Templates
from duckflow.project.yaml_files import Section, read_yaml

PROFILES = "profiles.yml"
DEFAULT_DATABASE = "warehouse.duckdb"
_KEYS = (
    "type", "path", "schema", "database", "threads", "external_root", "settings", "attach",
    "config_options",
)  # fmt: skip
_ATTACH_KEYS = ("alias", "path", "type", "read_only")


def read_target(
    templates: Templates, settings: Settings, wanted: str | None
) -> tuple[str | None, Target]:
    """The profile's name, and the wanted or the default target."""
    inputs = templates.world.inputs
    if not inputs.exists(PROFILES):
        if wanted not in (None, "dev"):
            raise ProjectError(f'there is no target "{wanted}": the project has no {PROFILES}')
        return None, _target("dev", Section.at(Place(PROFILES), {}), inputs.root)
    document = read_yaml(inputs, PROFILES)
    secrets.remember_within(document)  # Those of the other targets too.
    name, profile = _profile(document, settings)
    inputs.problems += profile.unknown_keys(("target", "outputs"), "a profile")
    outputs = profile.section("outputs")
    wanted = wanted or templates.render_values(profile.get("target"), profile.place("target"))
    wanted = wanted or next(iter(outputs), "dev")
    if wanted not in outputs:
        advice = suggest(wanted, outputs) or f"; the targets are {', '.join(outputs) or 'none'}"
        raise ProjectError(f'there is no target "{wanted}"{advice}', profile.place("outputs"))
    output = templates.render_values(outputs.section(wanted), outputs.place(wanted))
    secrets.remember_within(output)
    inputs.problems += output.unknown_keys(_KEYS, "a target")
    for entry in output.items_under("attach"):
        if not isinstance(entry, Section) or "path" not in entry:
            raise ProjectError("each entry of `attach` needs a `path`", output.place("attach"))
        inputs.problems += entry.unknown_keys(_ATTACH_KEYS, "an attached database")
    return name, _target(wanted, output, inputs.root)


def _profile(document: Section, settings: Settings) -> tuple[str, Section]:
    names = [name for name in document if name != "config"]
    wanted = settings.document.get("profile") or (names[0] if len(names) == 1 else settings.name)
    if wanted not in names:
        message = f'there is no profile "{wanted}"{suggest(str(wanted), names)}'
        hint = "Name one of them with `profile` in duckflow.yml."
        raise ProjectError(
            message if wanted else f"has {len(names)} profiles", document.place(), hint
        )
    return wanted, document.section(wanted)


def _target(name: str, output: Section, root: Path) -> Target:
    if output.get("type", "duckdb") != "duckdb":
        raise ProjectError(f'`type` cannot be "{output["type"]}": use duckdb', output.place("type"))
    threads = output.get("threads")
    if threads is not None and not (str(threads).isdigit() and int(threads) > 0):
        raise ProjectError("`threads` is a number from 1", output.place("threads"))
    path = _absolute(root, output.get("path") or DEFAULT_DATABASE)
    return Target(
        name=name,
        path=path,
        database=_database_name(path),
        schema=str(output.get("schema") or "main"),
        threads=int(threads) if threads else None,
        external_root=os.path.expanduser(output.get("external_root") or "."),
        settings=dict(output.section("settings")),
        attach=tuple(_attachment(entry, root) for entry in output.items_under("attach")),
        options=dict(output),
    )


def _attachment(entry: Section, root: Path) -> dict[str, Any]:
    kind = str(entry.get("type") or "duckdb").lower()
    path = _absolute(root, entry["path"]) if kind == "duckdb" else entry["path"]
    return {
        **entry,
        "type": kind,
        "path": path,
        "alias": entry.get("alias") or _database_name(path),
    }


def _absolute(root: Path, path: object) -> str:
    return (
        IN_MEMORY if path == IN_MEMORY else os.path.realpath(root / os.path.expanduser(str(path)))
    )


def _database_name(path: str) -> str:
    """As DuckDB names a file's database."""
    stem = "memory" if path == IN_MEMORY else os.path.basename(path).lstrip(".").split(".")[0]
    return f"{stem}_db" if stem.lower() in ("main", "temp", "system") else stem
