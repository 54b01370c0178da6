"""What sources and exports ask of an engine whose executors read and write the rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from duckflow.core.columns import Column
from duckflow.core.protocols import Queries, Session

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


class ClusterSession(Session, Protocol):
    is_dry: bool  # It is for `check`, and runs nothing on Spark.

    @property
    def local(self) -> Queries:
        """DuckDB on this machine, for what reads no rows."""

    def link(self, dataset: Dataset) -> str:
        """The name of a table of it: its columns, then its keys, as c0, c1 and so on."""

    def keep(self, select: str) -> str:
        """Store the rows until the build ends, whatever becomes of its transaction; their table."""

    def described(self, dataset: Dataset) -> str:
        """The query for its rows, in the columns that Spark finds in it."""

    def upload(self, select: str, scratch: Path) -> str:
        """Send the rows of a query on `local` to the executors; the query for them there."""

    def send(self, select: str, destination: Destination) -> None: ...
