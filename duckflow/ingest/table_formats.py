"""Refuse the files of a Delta Lake, Iceberg or Hudi table: only its log says which ones count."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from duckflow.core.errors import DataError

_ELSEWHERE = "Export its rows to plain files with a tool that reads {}, and read those."
_DELTA = "Attach the folder above it with `type: delta` in profiles.yml, and read ALIAS.TABLE."
# By the folder that holds its log: the format, and what a file in there is called.
LOGS = {
    "_delta_log": ("Delta Lake", re.compile(r"\d{20}\..*")),
    ".hoodie": ("Hudi", re.compile(r"hoodie\.properties")),
    "metadata": ("Iceberg", re.compile(r".*\.metadata\.json(\.gz)?")),
}


def is_table_data(path: str) -> bool:
    """Whether such a table could hold rows in this file. Its log may be read as files."""
    return path.endswith(".parquet") and "_delta_log" not in path


def refuse_table(folder: str, names_in: Callable[[str], Iterable[str]]) -> None:
    """`names_in` lists one of the folder's own folders, which may be missing."""
    for log, (format, name) in LOGS.items():
        if any(map(name.fullmatch, names_in(log))):
            raise DataError(
                f"{folder} is a table of {format}, whose files include rows that were removed",
                hint=_DELTA if log == "_delta_log" else _ELSEWHERE.format(format),
            )


def refuse_local_tables(base: str, names: Iterable[str], root: Path) -> None:
    inner = {os.path.dirname(name) for name in names if is_table_data(os.path.join(base, name))}
    top = Path(base).resolve()
    for folder in {above for name in inner for above in (top / name / "file").parents}:
        label = str(folder.relative_to(root) if folder.is_relative_to(root) else folder)
        refuse_table(label, partial(_names, folder))


def _names(folder: Path, log: str) -> list[str]:
    try:
        return os.listdir(folder / log)
    except OSError:
        return []
