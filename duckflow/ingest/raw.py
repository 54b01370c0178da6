"""A file's records before they have types, whatever its format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import re2

from duckflow.core.columns import Column
from duckflow.core.quoting import file_list, literal
from duckflow.ingest.casting.ambiguity import Conventions
from duckflow.ingest.casting.json_values import restore
from duckflow.ingest.casting.sql import matches
from duckflow.ingest.inputs import NULL_PARTITION, InputFile

# Given rising row numbers, counted from 1: the line and the text of each record.
Locator = Callable[[Sequence[int]], Iterator[tuple[int, str]]]


@dataclass(frozen=True)
class Scan:
    """How DuckDB reads a file. Files with equal scans are read together."""

    function: str
    arguments: str
    columns: tuple[Column, ...]  # Under the file's own names.
    values: tuple[str, ...]  # The SQL for each column.
    conventions: Conventions
    is_text: bool = True  # Its VARCHAR columns are text whose types are still to be found.
    defect: str = "NULL"  # The SQL for what is wrong with a record as a whole.
    shared: str = ""  # Select items that the values build on.
    alone: str = ""  # The file's path, where a column of its own hides DuckDB's `file_index`.
    condition: str = ""  # It holds for every record, and only steers DuckDB.
    pieces: tuple[str, ...] = ()  # Read in place of the files, whose rows then all have `_file` 0.
    proved: frozenset[int] = frozenset()  # The columns that are known to have their final types.
    # For a column of JSON, by its place: a pattern for the values that need no care.
    usual: tuple[tuple[int, str], ...] = ()

    def select(self, files: Sequence[InputFile], numbered: bool = False) -> str:
        """The columns as c0, c1, ..., then the partition keys; `_file` counts from 0."""
        partitions = [_partition(folder) for folder in files[0].folders]
        values = [f"{value} as c{i}" for i, value in enumerate([*self.values, *partitions])]
        arguments = f"{self.arguments}, hive_partitioning=false"
        if partitions:
            arguments += ", filename='_duckflow_path'"
        paths = self.pieces or (file.path for file in files)
        call = f"{self.function}({file_list(paths)}, {arguments})"
        if numbered:
            values.append("row_number() over () as _row")
        file = "0" if self.alone or self.pieces else "file_index"
        items = [*values, f"{self.defect} as _defect", f"{file} as _file"]
        if self.shared:  # Beside the values, DuckDB would bind it anew for each.
            call = f"(select *, file_index, {self.shared} from {call} as _scan)"
        where = f" where {self.condition}" if self.condition else ""
        rows = f"select {', '.join(items)} from {call} as _scan{where}"
        tests = (f"{self._fits(restore(f'c{i}'), usual)} as _usual{i}" for i, usual in self.usual)
        return f"select *, {', '.join(tests)} from ({rows})" if self.usual else rows

    def _fits(self, document: str, usual: str) -> str:
        nulls = self.conventions.nulls
        has_none = f" and not regexp_matches({document}, {literal(nulls.in_json)})"
        return f"({matches(document, usual)}{has_none if nulls.words else ''})"

    def is_usual(self, index: int) -> str:
        """The condition that a column's value needs no care, if it has one."""
        return f"_usual{index}" if index in dict(self.usual) else ""


def _partition(folder: str) -> str:
    """Taken from the path, so that DuckDB can skip files when a query filters on the key."""
    key = re2.escape(folder.split("=")[0])
    pattern = literal(rf".*[/\\]{key}=([^/\\]*)[/\\]")
    found = f"url_decode(regexp_extract(_duckflow_path, {pattern}, 1))"
    return f"nullif({found}, '{NULL_PARTITION}')"


def partition_columns(file: InputFile) -> tuple[Column, ...]:
    return tuple(Column(unquote(folder.split("=")[0]), "VARCHAR") for folder in file.folders)


@dataclass(frozen=True)
class RawTable:
    file: InputFile
    scan: Scan
    locate: Locator | None = None  # None where rows have no lines: they are told by number.
    skipped: int = 0  # Titles and blank lines.
    rows: int | None = None  # Where they have been counted.
    same_header: str = ""  # As in a `Part`.

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.scan.columns + partition_columns(self.file)


def grouped(tables: Sequence[RawTable]) -> list[list[RawTable]]:
    groups: dict[tuple[Scan, tuple[Column, ...]], list[RawTable]] = {}
    for table in tables:
        groups.setdefault((table.scan, partition_columns(table.file)), []).append(table)
    return list(groups.values())


def select_keys(group: Sequence[RawTable]) -> str:
    """Like `select_all`, with only the partition keys, once for each file. It opens none."""
    first, paths = group[0], [None if table.rows == 0 else table.file.path for table in group]
    folders = enumerate(first.file.folders, len(first.scan.columns))
    keys = ", ".join(f"{_partition(folder)} as c{index}" for index, folder in folders)
    files = f"unnest({literal(paths)}::varchar[]) with ordinality as _files(_duckflow_path, _place)"
    return f"select {keys}, _place - 1 as _file from {files} where _duckflow_path is not null"


def select_all(group: Sequence[RawTable]) -> str:
    return group[0].scan.select([table.file for table in group])
