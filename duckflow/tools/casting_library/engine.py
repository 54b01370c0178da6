"""The in-memory DuckDB that casts run on: one for the process, with a cursor for each thread."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.project import IN_MEMORY, Target
from duckflow.core.quoting import literal
from duckflow.engines.duckdb.connection import Cursor, connect
from duckflow.ingest.casting.ambiguity import AmbiguousValue
from duckflow.ingest.casting.refusals import refusal


class CastCursor(Cursor):
    def __init__(self) -> None:
        super().__init__(_database(os.getpid()).cursor())
        self.process = os.getpid()
        self._prepared: dict[str, int] = {}

    def prepared_rows(self, sql: str, values: Sequence[str]) -> list[tuple[Any, ...]]:
        """Planning a cast takes far longer than running it on one row, so plans are kept."""
        if sql not in self._prepared:
            self.execute(f"prepare _cast{len(self._prepared)} as {sql}")
            self._prepared[sql] = len(self._prepared)
        call = f"execute _cast{self._prepared[sql]}({', '.join(map(literal, values))})"
        with self.explaining(call):  # Too short to be worth waiting for on another thread.
            return self.connection.execute(call).fetchall()


class Prepared:
    """Runs queries in which `$1` stands for one text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return cursor().prepared_rows(sql, [self._text])

    rows_apart = rows

    def columns(self, select: str) -> list[Column]:
        return cursor().columns(select.replace("$1", "NULL"))


_local = threading.local()


@cache
def _database(process: int) -> Any:
    """By process, because a fork has none of its parent's threads."""
    return connect(IN_MEMORY, Target(), Path())


def cursor() -> CastCursor:
    own: CastCursor | None = getattr(_local, "cursor", None)
    if own is None or own.process != os.getpid():
        own = _local.cursor = CastCursor()
    return own


@contextmanager
def as_value_errors() -> Iterator[None]:
    try:
        yield
    except AmbiguousValue as error:
        [problem] = error.problems
        raise ValueError(f"{problem.message}. {problem.hint}") from None
    except DataError as error:
        raise ValueError(str(error)) from None


def refused(column: Column, text: str) -> str:
    """Without the advice that names a source's settings."""
    return re.sub(r" \([^()]*`(null_values|decimal)`[^()]*\)$", "", refusal(column, text))


def missing_values(column: Column, count: int) -> ValueError:
    return ValueError(f"Required column '{column.name}' has {count} null values")
