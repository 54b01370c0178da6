"""profiles.yml: the target to build, and its connections."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckflow.core import secrets
from duckflow.core.errors import Place, ProjectError, suggest
from duckflow.core.owner import Owner
from duckflow.core.project import IN_MEMORY, Target
from duckflow.core.values import MAPPING, NAME, TEXT, TEXTS
from duckflow.project import keys
from duckflow.project.inputs import Inputs
from duckflow.project.jinja.templates import Templates
from duckflow.project.settings import Settings
from duckflow.project.yaml_files import Section, read_yaml

PROFILES = "profiles.yml"
DEFAULT_DATABASE = "warehouse.duckdb"


def read_target(
    templates: Templates, settings: Settings, wanted: str | None
) -> tuple[str | None, Target]:
    """The profile's name, and the wanted or the default target."""
    inputs = templates.world.inputs
    if not (file := _file(inputs)):
        if wanted not in (None, "dev"):
            raise ProjectError(f'there is no target "{wanted}": the project has no {PROFILES}')
        return None, _target("dev", Section.at(Place(PROFILES), {}), inputs.root, settings.name)
    document = read_yaml(inputs, file)
    secrets.remember_within(document)  # Those of the other targets too.
    name, profile = _profile(document, settings, templates)
    inputs.note_unknown(profile.unknown_keys(keys.PROFILE, "a profile"))
    profile.require({"target": TEXT})
    outputs = profile.section("outputs")
    wanted = wanted or (inputs.variable("DBT_TARGET") if inputs.is_dbt else None)
    wanted = wanted or templates.render_values(profile.get("target"), profile.place("target"))
    wanted = wanted or ("default" if "default" in outputs else next(iter(outputs), "dev"))
    if wanted not in outputs:
        names = list(map(str, outputs))
        advice = suggest(str(wanted), names) or f"; the targets are {', '.join(names) or 'none'}"
        raise ProjectError(f'there is no target "{wanted}"{advice}', profile.place("outputs"))
    output = templates.render_values(outputs.section(wanted), outputs.place(wanted))
    secrets.remember_within(output)
    _check_target(output, inputs)
    _check_connections(output, inputs)
    if inputs.is_dbt:
        output.setdefault("path", IN_MEMORY)
    target = _target(wanted, output, inputs.root, settings.name or name)
    others = {str(key): value for key, value in outputs.items() if key != wanted}
    shares = any(_builds_beside(target, other, templates) for other in others.values())
    return name, replace(target, other_targets=tuple(others), shares_database=shares)


def _builds_beside(target: Target, other: object, templates: Templates) -> bool:
    """Whether another entry of `outputs` has the target's database file or Spark warehouse."""
    inputs = templates.world.inputs
    if not isinstance(other, Section) or other.get("type", "duckdb") != target.type:
        return False
    key, default = "path", IN_MEMORY if inputs.is_dbt else DEFAULT_DATABASE
    if target.is_spark:
        key = "warehouse"
    try:
        place = templates.render_values(other.get(key), other.place(key)) or default
    except ProjectError:  # It needs a variable that is only set where that target is built.
        return False
    location = _location(inputs.root, str(place))
    return location != IN_MEMORY and location == (target.warehouse or target.path)


def _check_target(output: Section, inputs: Inputs) -> None:
    output.require({"path": NAME, "schema": NAME, "external_root": TEXT, "config_options": MAPPING})
    output.require({"module_paths": TEXTS})
    inputs.note_unknown(output.unknown_keys(keys.TARGET, "a target"))
    if str(output.get("path")).startswith(("md:", "motherduck:", "ducklake:")) or (
        "remote" in output and inputs.is_dbt and output.get("type") == "duckdb"
    ):
        message = (
            "duckflow builds in a local file: MotherDuck, DuckLake and `remote` are not supported"
        )
        raise ProjectError(message, output.place("path"))
    if not all(isinstance(each, Section) for each in output.items_under("secrets")):
        raise ProjectError("each entry of `secrets` holds keys and values", output.place("secrets"))
    if not all(
        isinstance(e, str) or (isinstance(e, Section) and "name" in e)
        for e in output.items_under("extensions")
    ):
        raise ProjectError(
            "each entry of `extensions` is a name, or has one", output.place("extensions")
        )


def _check_connections(output: Section, inputs: Inputs) -> None:
    for entry in output.items_under("attach"):
        if not isinstance(entry, Section) or "path" not in entry:
            raise ProjectError("each entry of `attach` needs a `path`", output.place("attach"))
        entry.require({"alias": TEXT, "path": NAME})
        is_remote = str(entry.get("type") or "duckdb").lower() != "duckdb"
        if is_remote and not entry.get("alias") and re.search("[:=]", str(entry["path"])):
            raise ProjectError("a connection needs an `alias`", entry.place())
        entry.section("options")
        known = keys.CONNECTION if is_remote else keys.ATTACHMENT
        inputs.note_unknown(entry.unknown_keys(known, "an attached database"))
    for entry in output.items_under("filesystems"):
        if not isinstance(entry, Section) or "fs" not in entry:
            message = "each entry of `filesystems` needs an `fs`: s3, gcs or azure"
            raise ProjectError(message, output.place("filesystems"))


def _file(inputs: Inputs) -> str | None:
    """Where dbt would look. A project that is not dbt's does not look outside itself unasked."""
    folder = inputs.choices.profiles_dir or (inputs.is_dbt and inputs.variable("DBT_PROFILES_DIR"))
    if folder:
        if not inputs.exists(file := os.path.join(folder, PROFILES)):
            raise ProjectError(f"there is no {PROFILES} in {folder}")
        return file
    if inputs.exists(PROFILES):
        return PROFILES
    inputs.variable("HOME")
    at_home = os.path.expanduser(f"~/.dbt/{PROFILES}")
    return at_home if inputs.is_dbt and inputs.exists(at_home) else None


def _profile(document: Section, settings: Settings, templates: Templates) -> tuple[str, Section]:
    names = [name for name in document if name != "config"]
    named = templates.render_values(
        settings.document.get("profile"), settings.document.place("profile")
    )
    wanted = (
        templates.world.inputs.choices.profile
        or named
        or (names[0] if len(names) == 1 else settings.name)
    )
    if wanted not in names:
        message = f'there is no profile "{wanted}"{suggest(str(wanted), names)}'
        hint = f"Name one of them with `profile` in {settings.document.file}."
        raise ProjectError(
            message if wanted else f"has {len(names)} profiles", document.place(), hint
        )
    return wanted, document.section(wanted)


def _target(name: str, output: Section, root: Path, project: str | None) -> Target:
    if (kind := output.get("type", "duckdb")) not in ("duckdb", "spark"):
        raise ProjectError(f'`type` cannot be "{kind}": use duckdb or spark', output.place("type"))
    threads = output.get("threads")
    if threads is not None and not (str(threads).isdigit() and int(threads) > 0):
        raise ProjectError("`threads` is a number from 1", output.place("threads"))
    path = IN_MEMORY if kind == "spark" else _absolute(root, output.get("path") or DEFAULT_DATABASE)
    warehouse = _warehouse(output, root) if kind == "spark" else ""
    folder = warehouse or os.path.dirname(path)
    is_local = os.path.isabs(folder) and Path(folder).anchor == root.anchor
    return Target(
        name=name,
        type=kind,
        path=path,
        database=_database_name(path),
        schema=str(output.get("schema") or "main"),
        threads=int(threads) if threads else None,
        external_root=os.path.expanduser(output.get("external_root") or "."),
        settings={str(name): value for name, value in output.section("settings").items()},
        attach=tuple(_attachment(entry, root) for entry in output.items_under("attach")),
        options=dict(output),
        warehouse=warehouse,
        owner=Owner(
            str(name), str(project or ""), os.path.relpath(root, folder) if is_local else root.name
        ),
    )


def _warehouse(output: Section, root: Path) -> str:
    """Of a Spark target, whose other keys are checked too."""
    output.require(dict.fromkeys(("remote", "master", "warehouse", "catalog"), TEXT))
    if ("remote" in output) == ("master" in output) or not output.get("warehouse"):
        message = "a Spark target needs a `warehouse`, and either `remote` or `master`"
        hint = 'For example: {type: spark, remote: "sc://localhost:15002", warehouse: /lake/shop}'
        raise ProjectError(message, output.place(), hint)
    for key in (key for key in output.section("settings") if not str(key).startswith("spark.")):
        message = f"the `settings` of a Spark target are Spark's own, and `{key}` is not one"
        raise ProjectError(message, output.place("settings"))
    return _location(root, output["warehouse"])


def _location(root: Path, given: str) -> str:
    given = given.removeprefix("file://")
    return given.rstrip("/") if "://" in given else _absolute(root, given)


def _attachment(entry: Section, root: Path) -> dict[str, Any]:
    kind = str(entry.get("type") or "duckdb").lower()
    path = _absolute(root, entry["path"]) if kind == "duckdb" else str(entry["path"])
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
