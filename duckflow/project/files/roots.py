"""Which folder is the project."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from duckflow.project.rules import DUCKFLOW, PROJECT_FILES

_OWN_FILES = {"models": (".sql", ".yml", ".yaml"), "snapshots": (".sql",), "seeds": (".csv",)}
# Other programs have folders of these names too, with their tables' DDL or a network's settings.
_QUERY = re.compile(
    rb"(?is)(\xef\xbb\xbf)?(?:\s|\(|--[^\n]*|/\*.*?\*/)*+"
    rb"(\{[{%#]|(select|with|from|values|pivot|unpivot)\b)"
)
_PROPERTIES = re.compile(rb"""(?m)^\{?\s?"?sources"?\s*:[\s\S]*\btables"?\s*:""")
_PYTHON_MODEL = re.compile(rb"def model\(dbt")
_CONTENTS = {".sql": _QUERY.match, ".yml": _PROPERTIES.search, ".yaml": _PROPERTIES.search}


def find_root(start: Path) -> Path | None:
    """The project that `start` is in. A folder above it must show more than a familiar name."""
    if is_project(start):
        return start
    is_other_repository = False
    for below, folder in zip((start, *start.parents), start.parents, strict=False):
        is_other_repository = is_other_repository or (below / ".git").exists()
        if _has_settings(folder):
            return folder
        is_ours = below.name in _OWN_FILES or (folder / DUCKFLOW.default_database).is_file()
        if is_project(folder) if is_ours else not is_other_repository and _has_models(folder):
            return folder
    return None


def is_project(folder: Path) -> bool:
    """Of a folder that the user is in, or has named."""
    return any((folder / name).is_file() for name in (*PROJECT_FILES, "profiles.yml")) or any(
        path.name.endswith(suffixes) or _is_python_model(path)
        for top, suffixes in _OWN_FILES.items()
        for path in _files_in(folder / top)
    )


def _has_settings(folder: Path) -> bool:
    has_profile = b"outputs" in _read(folder / "profiles.yml")
    return has_profile or any((folder / name).is_file() for name in PROJECT_FILES)


def _has_models(folder: Path) -> bool:
    return any(
        _is_python_model(path) or (path.suffix in _CONTENTS and _CONTENTS[path.suffix](_read(path)))
        for path in _files_in(folder / "models")
    ) or any(
        path.suffix == ".sql" and re.search(rb"\{%-?\s*snapshot\b|\{\{-?\s*config", _read(path))
        for path in _files_in(folder / "snapshots")
    )


def _is_python_model(path: Path) -> bool:
    return path.suffix == ".py" and bool(_PYTHON_MODEL.search(_read(path)))


def _files_in(folder: Path) -> Iterator[Path]:
    return (Path(inside, name) for inside, _, names in os.walk(folder) for name in names)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # A folder above may be someone else's.
        return b""
