"""The rows that a destination holds now, for a ledger to be checked against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, subquery


@dataclass(frozen=True)
class HeldRows:
    label: str
    count: int | None  # None if they were not counted, as where the login may only insert.
    read: Callable[[], str | None]  # A query for them, which may be slow to get.
    model_rows: str | None = None  # The model's, where the destination may respell JSON.

    def refuse_removed(self, rows_sent: int, cause: str, remedy: str) -> None:
        if self.count is not None and self.count < rows_sent:
            raise DataError(
                f"{self.label} holds {self.count:,} of the {rows_sent:,} rows that "
                f"were sent to it, and {cause}, so the others could be sent twice",
                hint=remedy,
            )

    def in_columns(
        self, queries: Queries, columns: Sequence[Column], model_columns: Sequence[Column]
    ) -> str | None:
        """Their values as they were sent. None if there are no files, or a column is missing."""
        if not (held := self.read()):
            return None
        names = {column.name.lower() for column in queries.columns(held)}
        if any(column.name.lower() not in names for column in columns):
            return None
        items = (
            f"{self._as_sent(column, column in model_columns)} as {identifier(column.name)}"
            for column in columns
        )
        return f"select {', '.join(items)} from {subquery(held)} as held"

    def _as_sent(self, column: Column, is_in_model: bool) -> str:
        """Databases respell JSON, so such a value takes the model's spelling."""
        name = identifier(column.name)
        if not is_in_model:
            return f"try_cast(held.{name} as {column.sql_type})"
        held = f"held.{name}::{column.sql_type}"
        if column.type != "JSON" or not self.model_rows:
            return held
        is_same = f"json_normalize(own.{name}) = json_normalize({held})"
        own = f"select min(own.{name}) from ({self.model_rows}) as own where {is_same}"
        return f"coalesce(({own}), {held})"
