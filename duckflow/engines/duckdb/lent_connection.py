"""A build's own connection, lent to the user's Python while its transaction is open."""

from collections.abc import Callable
from typing import Any, Self

import duckdb

from duckflow.core.errors import DataError
from duckflow.sql.statements import split


class LentConnection:
    """It is a DuckDB connection in all but this: it cannot end the transaction, or be closed."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._connection, name)
        if name in ("execute", "executemany", "sql", "query", "from_query"):
            return self._without_transactions(method)
        if not callable(method):
            return method
        return lambda *arguments, **named: self._lent(method(*arguments, **named))

    def _without_transactions(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def call(query: Any, *arguments: Any, **named: Any) -> Any:
            statements = split(query) if isinstance(query, str) else []
            if any(statement.rolls_back for statement in statements):
                self.rollback()
            if any(statement.frames_a_transaction for statement in statements):
                kept = [s.text for s in statements if not s.frames_a_transaction]
                query = "\n;".join(kept) or "select 1"
            return self._lent(run(query, *arguments, **named))

        return call

    def _lent(self, result: Any) -> Any:
        """Many methods return their connection."""
        return self if result is self._connection else result

    def _unchanged(self) -> Self:
        return self

    # Another cursor would not see what the build has staged.
    begin = commit = close = cursor = duplicate = __enter__ = _unchanged

    def __exit__(self, *error: object) -> None: ...

    def rollback(self) -> None:
        raise DataError("`rollback` is not supported: the transactions are duckflow's")
