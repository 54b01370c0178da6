"""Make a ledger agree with its table, after either was lost or restored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.quoting import identifier, subquery
from duckflow.exports import rows
from duckflow.exports.ledger import Ledger, columns_of

_COUNT_ANEW = (
    "To count only the table's present rows as sent, give the export a new `ledger`, "
    "as in `ledger: v2`."
)


@dataclass
class TableContents:
    label: str
    rows: int | None  # None if the login may not count them.
    read: Callable[[], str]  # A query for them, which may be slow to get.


class Reconciler:
    def __init__(self, ledger: Ledger, table: TableContents, select: str) -> None:
        self._ledger, self._table, self._select = ledger, table, select
        self.notes: list[str] = []

    def after_delivery(self, delivery: str) -> None:
        """The ledger ends with the delivery that the table is marked with."""
        ledger, confirmed = self._ledger, self._ledger.last_confirmed()
        count = self._table.rows or 0
        if not 0 < count < (confirmed[1] if confirmed else ledger.size()):
            return
        if (serial := ledger.compare(self._held).restored_to) is not None:
            with ledger.session.transaction():
                self._roll_back_to(serial)
                ledger.confirm(delivery, count)

    def without_mark(self) -> None:
        """Only the table's rows can show how far the ledger is true of it."""
        ledger = self._ledger
        ledger.roll_back_to((ledger.last_confirmed() or (0, 0))[0])
        if ledger.size():
            found = ledger.compare(self._held)
            if found.restored_to is not None:
                self._roll_back_to(found.restored_to)
            elif found.last_present != found.last_sent:
                raise DataError(
                    f"{self._table.label} has lost its mark and the rows last sent to it: "
                    "its readers may have removed them, or it may have been restored",
                    hint=f"Restore the mark from the same backup as the table. {_COUNT_ANEW}",
                )
        self.count_rows()

    def without_ledger(self, rows_sent: int) -> None:
        """The mark is that of a delivery which this warehouse does not know."""
        self._refuse_removed(rows_sent, "this warehouse has no record of them")
        self._ledger.clear()
        self.count_rows()

    def follow_columns(self, has_key: bool) -> None:
        """Ids made from other columns say nothing of these rows, so the table is read."""
        ledger = self._ledger
        if ledger.knows_sender or not ledger.has_rows_in_other_columns():
            return
        if former := ledger.former_basis():
            names = {column.name for column in columns_of(former)}
            if not has_key and names != {c.name for c in ledger.by}:
                ledger.refuse_other_columns(f"Give the export a `key`. {_COUNT_ANEW}")
            self._refuse_removed(ledger.size(), "they were recorded by other columns")
        self.count_rows()

    def count_rows(self) -> None:
        if self._table.rows != 0 and (held := self._held(self._ledger.by)):
            self._ledger.count_as_sent(held)

    def _roll_back_to(self, serial: int) -> None:
        self._ledger.roll_back_to(serial)
        self.notes.append(rows.RESTORED)

    def _refuse_removed(self, rows_sent: int, cause: str) -> None:
        if self._table.rows is not None and self._table.rows < rows_sent:
            raise DataError(
                f"{self._table.label} holds {self._table.rows:,} of the {rows_sent:,} rows that "
                f"were sent to it, and {cause}, so the others could be sent twice",
                hint=_COUNT_ANEW,
            )

    def _held(self, by: Sequence[Column]) -> str | None:
        held, own = self._table.read(), self._ledger.by
        names = {column.name.lower() for column in self._ledger.session.columns(held)}
        if any(column.name.lower() not in names for column in by):
            return None
        items = (f"{self._as_sent(c, c in own)} as {identifier(c.name)}" for c in by)
        return f"select {', '.join(items)} from {subquery(held)} as held"

    def _as_sent(self, column: Column, is_own: bool) -> str:
        """Databases respell JSON, so such a value takes the model's spelling."""
        name = identifier(column.name)
        if not is_own:
            return f"try_cast(held.{name} as {column.sql_type})"
        held = f"held.{name}::{column.sql_type}"
        if column.type != "JSON":
            return held
        is_same = f"json_normalize(own.{name}) = json_normalize({held})"
        own = f"select min(own.{name}) from ({self._select}) as own where {is_same}"
        return f"coalesce(({own}), {held})"
