"""clean, in a project."""

import os
from pathlib import Path

from duckflow.api.projects import Call
from duckflow.core.errors import Place, ProjectError
from duckflow.project.inputs import TARGET_DIR

_BESIDE_A_DATABASE = (".wal", ".tmp", "-wal", "-shm", "-journal")


def clean_project(call: Call) -> tuple[Path, list[Path]]:
    """Remove target/, but for the databases in it. The folder, and those that were kept.

    A database is known by its contents: any target of any profile may have put one there, and a
    project that does not load can still be cleaned.
    """
    target = call.required_root() / TARGET_DIR
    if target.is_symlink():
        hint = "What it leads to may be anyone's, so remove that yourself."
        raise ProjectError("is a link", Place(str(target)), hint)
    return target, _remove(target) if target.is_dir() else []


def _remove(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir())
    kept = [path for path in entries if _is_database(path)]
    spared = {path.name + end for path in kept for end in ("", *_BESIDE_A_DATABASE)}
    own = tuple(f".{path.name}." for path in kept)  # Its lock, and a copy on its way in.
    for path in entries:
        if path.name in spared or path.name.startswith(own):
            continue
        if path.is_dir() and not path.is_symlink():
            kept += _remove(path)
        else:
            path.unlink()
    if not os.listdir(folder):
        folder.rmdir()
    return kept


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(16)
    return head[8:12] == b"DUCK" or head == b"SQLite format 3\0"
