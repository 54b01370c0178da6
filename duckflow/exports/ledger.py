"""The record of the rows that a destination has been sent.

It has an entry for each row, and a header, with no `id`, for each delivery. An entry names the
export that sent the row, so that two exports can both send equal rows. When that export is no
longer in the project, its entries pass to whichever export has those rows now.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from duckflow.core.columns import Column
from duckflow.core.graph import ExportNode, Ref
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Session
from duckflow.core.quoting import literal, subquery
from duckflow.core.settings.exports import ExportSettings
from duckflow.exports import rows

NO_SENDER = ""  # Of rows that were found at the destination.
_DEFINITION = re.compile(r'"((?:[^"]|"")*)" (.*)', re.DOTALL)


class Senders(NamedTuple):
    own: str
    current: Mapping[str, str]  # All that the destination has now, each with its model's SQL.


def sender_of(node: ExportNode) -> str:
    name, where = node.settings.name or node.inputs[0], node.settings.where
    return f"{name} where {where}" if where else name


def exports_in(project: LoadedProject, kind: type[ExportSettings]) -> list[ExportNode]:
    nodes = project.graph.nodes.values()
    return [n for n in nodes if isinstance(n, ExportNode) and isinstance(n.settings, kind)]


def senders(project: LoadedProject, own: ExportNode, nodes: Iterable[ExportNode]) -> Senders:
    models = {sender_of(node): project.graph.nodes[node.inputs[0]] for node in (own, *nodes)}
    return Senders(sender_of(own), {s: m.definition.get("SQL", "") for s, m in models.items()})


def restart_of(nodes: Iterable[ExportNode]) -> str:
    """The exports to one table share a ledger, so the `ledger` of any of them starts it anew."""
    return " ".join(
        sorted({node.settings.ledger for node in nodes if node.settings.ledger is not None})
    )


def new_delivery() -> str:
    return os.urandom(7).hex()  # As a number, it fits a signed 64-bit integer.


def basis_of(definitions: Iterable[str]) -> str:
    """How a ledger notes the columns that its ids were made from."""
    return json.dumps(list(definitions))


def columns_of(basis: str) -> list[Column]:
    found = map(_DEFINITION.fullmatch, json.loads(basis))
    return [Column.parse(match[1].replace('""', '"'), match[2]) for match in found if match]


def entries(
    ids: str,
    sender: str,
    basis: str,
    delivery: str,
    serial: int | str,
    replaces: bool = False,
    model: str = "",
) -> str:
    """A query in a ledger's columns. `ids` has an `id`, and any column that `serial` names."""
    return (
        f"select id, {literal(sender)} as sender, {literal(basis)} as basis, "
        f"{literal(delivery)} as delivery, ({serial})::bigint as serial, "
        f"{replaces} as replaces, NULL::bigint as table_rows, {literal(model)} as model "
        f"from {subquery(ids)}"
    )


HEADER = "select NULL::uuid as id"


class Ledger:
    def __init__(self, session: Session, ref: Ref, senders: Senders, by: Sequence[Column]) -> None:
        self.session, self.ref, self.senders, self.by = session, ref, senders, by
        self.basis = basis_of(column.definition for column in by)
        self._table, self._own = ref.sql, literal(senders.own)
        self._comparable = f"id is not null and basis = {literal(self.basis)}"
        self.is_new = not session.kind_of(ref)
        if self.is_new:
            self.clear()

    def clear(self) -> None:
        self.session.create_table(self.ref, f"{entries(HEADER, '', '', '', 0)} limit 0")

    def _number(self, item: str, where: str = "true") -> int | None:
        [(found,)] = self.session.rows(f"select {item} from {self._table} where {where}")
        return None if found is None else int(found)

    def serial_of(self, delivery: str) -> int | None:
        return self._number("max(serial)", f"id is null and delivery = {literal(delivery)}")

    def deliveries(self) -> set[str]:
        named = f"select delivery from {self._table} where id is null and sender <> ''"
        return {delivery for (delivery,) in self.session.rows(named)}

    def size(self) -> int:
        """How many rows the destination holds at least, unless some were removed there."""
        counts = f"select count(id) from {self._table} group by basis"
        return max((int(count) for (count,) in self.session.rows(counts)), default=0)

    def last_confirmed(self) -> tuple[int, int] | None:
        """The serial of the last delivery known to have arrived, and `table_rows` after it."""
        found = self.session.rows(
            f"select serial, table_rows from {self._table} where table_rows is not null "
            "order by serial desc limit 1"
        )
        return (found[0][0], found[0][1]) if found else None

    def bases(self) -> dict[str, str]:
        """By sender, that of its last delivery."""
        headers = f"select sender, basis from {self._table} where id is null order by serial"
        return dict(self.session.rows(headers))

    @property
    def knows_sender(self) -> bool:
        return self.bases().get(self.senders.own) == self.basis

    def former_basis(self) -> str | None:
        """Where this export's rows were sent in other columns, under this name or an old one."""
        bases = self.bases()
        gone = [b for s, b in bases.items() if s != NO_SENDER and s not in self.senders.current]
        candidates = [bases[self.senders.own]] if self.senders.own in bases else gone
        return None if self.basis in candidates or not candidates else candidates[-1]

    def refuse_other_columns(self, remedy: str) -> None:
        if former := self.former_basis():
            rows.refuse_other_columns(json.loads(former), self.by, remedy)

    def next_entries(self, ids: str, delivery: str, replaces: bool = False) -> str:
        own, serial = self.senders.own, self._next_serial()
        return entries(ids, own, self.basis, delivery, serial, replaces, self.senders.current[own])

    def _next_serial(self) -> int:
        return (self._number("max(serial)") or 0) + 1

    def record(self, select: str, delivery: str) -> None:
        ids = f"{rows.ledger_of(select, self.by)} union all {HEADER}"
        self.insert(self.next_entries(ids, delivery))

    def confirm(self, delivery: str, table_rows: int) -> None:
        """Note that the delivery has arrived, and how many rows the destination then held."""
        serial = self.serial_of(delivery) or self._next_serial()
        header = entries(HEADER, NO_SENDER, "", delivery, serial)
        self.insert(f"select * replace ({table_rows}::bigint as table_rows) from ({header})")

    def insert(self, select: str) -> None:
        with self.session.transaction():
            self.session.execute(f"insert into {self._table} {select}")

    def absorb(self, select: str) -> None:
        """From another copy of the ledger, the deliveries that this one lacks."""
        known = f"select delivery from {self._table} where id is null"
        self.insert(f"select * from {subquery(select)} where delivery not in ({known})")

    def roll_back_to(self, serial: int) -> None:
        if (self._number("max(serial)") or 0) > serial:
            self.session.execute(f"delete from {self._table} where serial > {serial}")

    def forget_replaced(self) -> None:
        """A merge compares with its last delivery alone, so a value that returns is sent again."""
        last = f"select sender, max(serial) from {self._table} where replaces group by sender"
        for sender, serial in self.session.rows(last):
            self.session.execute(
                f"delete from {self._table} "
                f"where id is not null and sender = {literal(sender)} and serial < {serial}"
            )

    def count_as_sent(self, held: str) -> None:
        """Add the rows of a destination that no entry accounts for."""
        known = f"select id from {self._table} where {self._comparable}"
        found = rows.ledger_of(rows.unsent(held, self.by, known), self.by)
        delivery, serial = new_delivery(), self._next_serial()
        with self.session.transaction():
            self.insert(entries(found, NO_SENDER, self.basis, delivery, serial))
            if self._number("count(*)", f"serial = {serial}"):
                self.insert(entries(HEADER, NO_SENDER, self.basis, delivery, serial))

    def has_rows_in_other_columns(self) -> bool:
        """Rows that may be this export's, and that its ids cannot be compared with."""
        others = ", ".join(literal(s) for s in self.senders.current if s != self.senders.own)
        unowned = f" and sender not in ({others})" if others else ""
        return bool(self._number("count(id)", f"basis <> {literal(self.basis)}{unowned}"))

    def compare(self, held: Callable[[Sequence[Column]], str | None]) -> rows.Presence:
        """`held` gives the destination's rows in some columns, or None if it lacks one."""
        ids, bases = [], []
        for (basis,) in self.session.rows(f"select distinct basis from {self._table}"):
            if basis and (by := columns_of(basis)) and (select := held(by)):
                ids.append(f"select md5({literal(basis)} || id::varchar) as id "
                           f"from ({rows.ledger_of(select, by)})")  # fmt: skip
                bases.append(literal(basis))
        if not bases:
            return rows.Presence(None, None, None)
        sent = (
            f"select md5(basis || id::varchar) as id, serial from {self._table} "
            f"where id is not null and basis in ({', '.join(bases)})"
        )
        return rows.presence(self.session, sent, " union all ".join(ids))

    def hold_unsent(self, select: str, in_order: bool = True) -> int:
        """Keep the rows that this export has not sent as `rows.OUTGOING`; their number."""
        self._release_exchanged_names()
        self._adopt(select)
        sent = f"select id from {self._table} where {self._comparable} and sender = {self._own}"
        if not self.session.rows(f"{sent} limit 1"):
            return rows.hold(self.session, select)
        unsent = rows.unsent_in_order if in_order else rows.unsent
        return rows.hold(self.session, unsent(select, self.by, sent))

    def _release_exchanged_names(self) -> None:
        """A name whose SQL another export now has was handed on, and says nothing of its rows."""
        current = self.senders.current
        if len(current) == 1:
            return
        headers = f"select sender, model from {self._table} where id is null order by serial"
        for sender, model in dict(self.session.rows(headers)).items():
            if model and current.get(sender, model) != model and model in current.values():
                self.session.execute(
                    f"update {self._table} set sender = {literal(NO_SENDER)}, replaces = false "
                    f"where sender = {literal(sender)}"
                )

    def _adopt(self, select: str) -> None:
        """Take over the entries of exports that were renamed or removed."""
        current, table = self.senders.current, self._table
        unowned = f"sender not in ({', '.join(map(literal, current))})"
        if self.knows_sender and not self.bases().keys() >= set(current):
            unowned = "sender = ''"  # The rest may be those of the export that has yet to run.
        unowned = f"{self._comparable} and {unowned}"
        if not self._number("count(*)", unowned):
            return
        if len(current) == 1:
            self.session.execute(f"update {table} set sender = {self._own} where {unowned}")
            return
        sent = f"select id from {table} where {self._comparable} and sender = {self._own}"
        unsent = rows.ledger_of(rows.unsent(select, self.by, sent), self.by)
        wanted = f"select id as wanted_id, count(*) as wanted from ({unsent}) group by id"
        place = f"row_number() over (partition by id, ({unowned}) order by serial)"
        owner = f"case when {unowned} and {place} <= wanted then {self._own} else sender end"
        self.session.create_table(
            self.ref,
            f"select id, {owner} as sender, basis, delivery, serial, replaces, table_rows, model "
            f"from {table} left join ({wanted}) on id = wanted_id",
        )
