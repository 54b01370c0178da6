"""A file that a dbt project names in SQL: read exactly, in the types that DuckDB gives it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.protocols import Queries, Selection, Session
from duckflow.core.quoting import file_list, identifier
from duckflow.ingest.inputs import InputFile, format_of
from duckflow.sources.files import FileSource

if TYPE_CHECKING:
    from duckflow.ingest.pipeline import Reading


class DbtPath(FileSource):
    def select(
        self, session: Session, previous: Fingerprint | None, scratch: Path, scans: int
    ) -> Selection:
        """A new file can change the guess, so all of them are read again."""
        is_same = previous and previous.inputs == self._inputs
        return super().select(session, previous if is_same else None, scratch, scans)

    def _read(
        self, queries: Queries, files: Sequence[InputFile], scratch: Path, state: Mapping[str, Any]
    ) -> "Reading":
        """DuckDB's type is taken only where the reader too finds more than text, and all fits."""
        from duckflow.ingest.pipeline import read

        guess = _guess(queries, files)
        has_header = not guess or not all(re.fullmatch(r"column\d+", each.name) for each in guess)
        self._options = self._options.replace(header=has_header)
        own = super()._read(queries, files, scratch, state)
        if len(guess) != len(own.columns):
            return own
        schema = [
            replace(theirs, type="VARCHAR", fields=())
            if ours.type == "VARCHAR" and not _is_flag(queries, own.select, theirs, ours.name)
            else theirs
            for ours, theirs in zip(own.columns, guess, strict=True)
        ]
        if schema == list(own.columns):
            return own
        (retyped := scratch / "retyped").mkdir()
        try:
            return read(queries, files, self._options, schema, retyped)
        except DataError:
            return own


def _guess(queries: Queries, files: Sequence[InputFile]) -> list[Column]:
    format, paths = format_of(files[0].name), file_list(file.path for file in files)
    function = {"json": "json", "jsonl": "json", "csv": "csv", "tsv": "csv"}.get(format or "")
    try:
        return queries.columns(f"from read_{function}({paths})") if function else []
    except DataError:
        return []


def _is_flag(queries: Queries, select: str, guess: Column, name: str) -> bool:
    """Yes beside no is one. F or NO alone is as likely a sex or a country."""
    truths = f"select count(distinct try_cast({identifier(name)} as boolean)) from ({select})"
    return guess.type == "BOOLEAN" and queries.rows(truths) == [(2,)]
