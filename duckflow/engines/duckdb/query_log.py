"""The statements that the user's Python runs, as DuckDB's own log has them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from duckflow.engines.duckdb.connection import Cursor

LOGGING_SETTINGS = frozenset(
    {"enable_logging", "enabled_log_types", "logging_level", "logging_mode", "logging_storage"}
)


class QueryLog:
    """Logging holds for the whole database, so it is on for as long as anyone listens."""

    def __init__(self, new_cursor: Callable[[], Cursor]) -> None:
        self._new_cursor = new_cursor
        self._mutex = threading.Lock()
        self._listeners = 0

    @contextmanager
    def of(self, connection: Any) -> Iterator[Callable[[], list[str]]]:
        cursor = self._new_cursor()
        [(number,)] = connection.execute("select current_connection_id()").fetchall()
        logged = f"from duckdb_logs where connection_id = {number}"
        with self._mutex:
            self._listeners += 1
            cursor.execute("call enable_logging('QueryLog', storage = 'memory')")
        [(last,)] = cursor.rows(f"select coalesce(max(query_id), 0) {logged}")
        messages = f"select distinct message {logged} and query_id > {last}"
        try:
            yield lambda: [message for (message,) in cursor.rows(messages)]
        finally:
            with self._mutex:
                self._listeners -= 1
                if not self._listeners:
                    cursor.execute("call disable_logging(); call truncate_duckdb_logs()")
