"""Which rows an export has sent to another system. It is kept in the warehouse."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from duckflow.core.columns import Column
from duckflow.core.graph import OWN_SCHEMA, Ref
from duckflow.core.protocols import Session
from duckflow.core.quoting import identifier, literal, subquery
from duckflow.core.trace import digest
from duckflow.exports import rows


class Ledger:
    """A table with an id for each row. That column is named for those that the ids are made of."""

    _more_columns = ""

    def __init__(self, session: Session, name: str, by: Sequence[Column]) -> None:
        self._session, self._by = session, by
        self._ref = Ref(OWN_SCHEMA, f"sent:{name}:{digest(name)[:4]}")
        self._table = self._ref.sql

    @property
    def ids(self) -> str:
        return f"select #1 as id from {self._table} where #1 is not null"

    def basis(self) -> list[str]:
        """The definitions of the columns that its ids were made from; none before `start`."""
        if not self._session.kind_of(self._ref):
            return []
        name = self._session.columns(f"from {self._table}")[0].name
        return re.findall(r"""(?:"[^"]*"|'[^']*'|.)+""", name)  # A quoted name may break lines.

    def has_same_names(self) -> bool:
        """Whatever their types and order."""
        names = {each.rpartition('" ')[0] + '"' for each in self.basis()}
        return names == {identifier(column.name) for column in self._by}

    def refuse_other_columns(
        self, remedy: str = "To send every row again, give the export a new `name`."
    ) -> None:
        rows.refuse_other_columns(self.basis(), self._by, remedy)

    def start(self) -> None:
        name = identifier("\n".join(column.definition for column in self._by))
        select = f"select NULL::uuid as {name}{self._more_columns} limit 0"
        self._session.create_table(self._ref, select)

    def drop(self) -> None:
        self._session.drop(self._ref)

    def _insert(self, select: str) -> None:
        with self._session.transaction():
            self._session.execute(f"insert into {self._table} {select}")


class DeliveryLedger(Ledger):
    """Each id is stored with the delivery that carries it, before that is sent.

    The mark that commits with the rows over there then shows which deliveries arrived, whenever a
    build was killed. A stream takes no mark, so a delivery to it is named for the place of its last
    message, until that is known to have arrived.
    """

    _more_columns = ", 0 as serial, '' as delivery"

    def return_to(self, delivery: str) -> bool:
        """Forget all later deliveries. False if it does not know this one."""
        if self.basis() != [column.definition for column in self._by]:
            return False
        known = f"select max(serial) from {self._table} where delivery = {literal(delivery)}"
        [(serial,)] = self._session.rows(known)
        if serial is not None:
            self._session.execute(f"delete from {self._table} where serial > {serial}")
        return serial is not None

    def add(self, select: str, delivery: str = "") -> None:
        """With a row that has no id, so that an empty delivery is known too."""
        serial = f"(select coalesce(max(serial), 0) + 1 from {self._table})"
        ids = f"{rows.ledger_of(select, self._by)} union all select NULL"
        self._insert(f"select id, {serial}, {literal(delivery)} from {subquery(ids)}")

    def in_doubt(self) -> str:
        """Of a stream: the delivery whose commit has not been heard of."""
        named = f"select coalesce(max(delivery), '') from {self._table}"
        return str(self._session.rows(named)[0][0]) if self.basis() else ""

    def settle(self, has_arrived: bool, replaces: bool) -> None:
        """Keep or forget the delivery in doubt. One that `replaces` is then all that is kept."""
        with self._session.transaction():
            if not has_arrived:
                self._session.execute(f"delete from {self._table} where delivery <> ''")
            elif replaces:
                self._session.execute(f"delete from {self._table} where delivery = ''")
            self._session.execute(f"update {self._table} set delivery = '' where delivery <> ''")


class BatchLedger(Ledger):
    """For rows that go a batch at a time, while the session can store nothing.

    Their ids are stored first, in order, and a file counts how many have gone. After a kill, the
    next build reads it. Without the file, none count as sent.
    """

    def __init__(self, session: Session, name: str, by: Sequence[Column], folder: Path) -> None:
        super().__init__(session, name, by)
        self._planned = Ref(OWN_SCHEMA, f"{self._ref.name}:next")
        self._count = folder / digest(name)

    @contextmanager
    def sending(self, select: str) -> Iterator[Callable[[int], object]]:
        """It gives a function to call with the number of rows that have gone so far."""
        self._count.parent.mkdir(parents=True, exist_ok=True)
        with self._count.open("wb", buffering=0) as file:
            os.fsync(file.fileno())  # A power cut must not bring back the count of other rows.
            self._session.create_table(self._planned, rows.ledger_of(select, self._by))
            gone = 0

            def note(count: int) -> None:
                nonlocal gone
                gone = count
                file.seek(0)
                file.write(b"%d" % count)

            try:
                yield note
            finally:
                self._keep(gone)

    def catch_up(self) -> None:
        if self._session.kind_of(self._planned):
            text = self._count.read_bytes() if self._count.exists() else b""
            self._keep(int(text) if text.isdigit() else 0)

    def _keep(self, count: int) -> None:
        with self._session.transaction():
            self._insert(f"from {self._planned.sql} limit {count}")
            self._session.drop(self._planned)
