"""A file that a dbt project names in SQL: read exactly, in the types that DuckDB gives it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.protocols import Queries, Selection, Session
from duckflow.core.quoting import file_list
from duckflow.core.trace import Trace
from duckflow.reading.inputs import InputFile, format_of
from duckflow.sources.files import FileSource

if TYPE_CHECKING:
    from duckflow.reading.reader import Reading


class DbtPath(FileSource):
    def select(
        self, session: Session, previous: Trace | None, scratch: Path, scans: int
    ) -> Selection:
        """A new file can change the guess, so all of them are read again."""
        is_same = previous and previous.inputs == self._inputs
        return super().select(session, previous if is_same else None, scratch, scans)

    def _read(
        self, queries: Queries, files: Sequence[InputFile], scratch: Path, state: Mapping[str, Any]
    ) -> "Reading":
        """Where a value does not fit DuckDB's guess unchanged, the reader chooses the types."""
        from duckflow.reading.reader import read

        guessed = scratch.with_name(f"{scratch.name}-guessed")
        guessed.mkdir()
        try:
            if schema := _guess(queries, files):
                has_header = not all(re.fullmatch(r"column\d+", each.name) for each in schema)
                options = replace(self._options, header=has_header)
                reading = read(queries, files, options, schema, guessed)
                headers = reading.findings.headers.values()
                if all(len(header) <= len(schema) for header in headers):
                    return reading
        except DataError:
            pass
        return super()._read(queries, files, scratch, state)


def _guess(queries: Queries, files: Sequence[InputFile]) -> list[Column]:
    format, paths = format_of(files[0].name), file_list(file.path for file in files)
    if format in ("json", "jsonl"):
        return queries.columns(f"from read_json({paths})")
    if format not in ("csv", "tsv"):
        return []
    columns = queries.columns(f"from read_csv({paths})")
    if not any(column.has_date for column in columns):
        return columns
    first = file_list([files[0].path])[1:-1]
    [patterns] = queries.rows(f"select DateFormat, TimestampFormat from sniff_csv({first})")
    by_type = dict(zip(("DATE", "TIMESTAMP"), patterns, strict=True))
    return [
        replace(column, format=pattern)
        if (pattern := by_type.get(column.type)) and not pattern.startswith("%Y-%m-%d")
        else column
        for column in columns
    ]
