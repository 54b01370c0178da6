"""What sources and exports ask of an engine whose executors read and write the rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from duckflow.core.columns import Column

# Around text that has been proved plain: its cast then needs no guard.
PLAIN = "duckflow_plain"
JDBC_TYPES = ("postgres", "mysql")  # The connections that the executors can reach.


@dataclass(frozen=True)
class Dataset:
    """Rows that the executors can read. Text has one column, with a row for each line."""

    format: Literal["parquet", "csv", "text", "jdbc", "table"]
    paths: tuple[str, ...]  # Files, or the one name of a table in the cluster's catalog.
    columns: tuple[Column, ...]
    # For each partition key, how many folders above the file its own is.
    keys: tuple[int, ...] = ()
    numbered: bool = False  # It also has `_file`, counted from 0, and `_line`, counted from 1.
    options: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Destination:
    format: Literal["parquet", "text", "jdbc"]
    path: str = ""  # A folder that is not there yet.
    options: Mapping[str, str] = field(default_factory=dict)
    # The query's first column names a folder, whose rows all go into one file, in their order.
    by_folder: bool = False
    header: str | None = None  # The first line of each such file of text.
