"""Send another system the rows that it has not been sent. The ledger is in the warehouse."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from duckflow.connectors.base import Connector, Delivery, Mark, Wanted
from duckflow.connectors.fields import encoded
from duckflow.connectors.registry import open_connector
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import OWN_SCHEMA, ExportNode, Ref
from duckflow.core.keys import named_columns
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Receipt
from duckflow.core.quoting import file_list, name_parts
from duckflow.core.reasons import Cause, Reason
from duckflow.core.settings.exports import TableExportSettings
from duckflow.exports import old_ledgers, rows
from duckflow.exports.journal import START_AGAIN, Journal
from duckflow.exports.ledger import Ledger, exports_in, restart_of, sender_of, senders
from duckflow.exports.reconciling import Reconciler, TableContents

Send = Callable[[Delivery], None]
_OUTGOING = f"select * from {rows.OUTGOING}"


def mark_key(node: ExportNode) -> str:
    return node.settings.name or node.inputs[0]


def last_delivery(mark: Mark, node: ExportNode) -> str:
    return str(mark.get("sent", {}).get(mark_key(node), ""))


class _Append:
    def __init__(
        self,
        node: ExportNode,
        project: LoadedProject,
        connector: Connector,
        delivery: Delivery,
        previous: Fingerprint | None,
    ) -> None:
        self._node, self._project, self._connector = node, project, connector
        self._delivery, self._previous, self._session = delivery, previous, delivery.session
        self._label, self._table = str(node.table), delivery.table

    @cached_property
    def _siblings(self) -> list[ExportNode]:
        """All the exports to its table, through any alias, itself included."""
        return [
            node
            for node in exports_in(self._project, TableExportSettings)
            if self._shares_table(node)
        ]

    def _shares_table(self, node: ExportNode) -> bool:
        own, theirs = name_parts(self._label), name_parts(str(node.table))
        entry = self._project.target.attachment(theirs[0])
        if own == theirs:
            return True
        if not entry or entry.type == "duckdb" or own[-1].lower() != theirs[-1].lower():
            return False
        with closing(open_connector(entry, self._project)) as other, suppress(DataError):
            return other.attempt(lambda: self._is_own_table(other, theirs[1:]), patient=False)
        return False

    def _is_own_table(self, other: Connector, parts: list[str]) -> bool:
        table = other.locate(parts)
        if other.describe(table) is None or self._delivery.is_new:
            return False
        if self._delivery.before:
            return other.mark(table) == self._delivery.before
        return other.identity(table) == self._identity()

    def _identity(self) -> str:
        return self._connector.attempt(lambda: self._connector.identity(self._table))

    def _count(self) -> int:
        return self._connector.attempt(lambda: self._connector.count(self._table))

    def _open(self, name: str) -> Ledger:
        columns = self._session.columns(self._delivery.select)
        key = (
            []
            if self._connector.is_stream
            else named_columns(self._node.settings.key, "key", columns)
        )
        own = senders(self._project, self._node, self._siblings)
        return Ledger(self._session, Ref(OWN_SCHEMA, name), own, key or columns)

    def _ledger_name(self, restart: str) -> str:
        return f"ledger:{digest(self._project.target.name, self._identity(), restart)}"


class MarkedAppend(_Append):
    """A delivery is recorded before it is sent. The mark that commits with its rows names the
    ledger and the delivery, and so shows what has arrived, whenever a build was killed.
    """

    def run(self, send: Send) -> Receipt:
        delivery, restart = self._delivery, restart_of(self._siblings)
        before, name = delivery.before, last_delivery(delivery.mark, self._node)
        held = 0 if delivery.is_new else self._rows_held()
        with TemporaryDirectory(prefix="duckflow-") as folder:
            contents = TableContents(self._label, held, cache(lambda: self._fetch(Path(folder))))
            ledger, notes, is_in_step = self._reconciled(contents, restart)
        # Spark's executors send rows in no order.
        count = ledger.hold_unsent(delivery.select, in_order=not self._project.target.is_spark)
        state: dict[str, Any] = {} if held is None else {"count": held + count}
        if is_in_step and ledger.knows_sender and not count:
            state["delivery"] = last_delivery(before, self._node)
            return Receipt(0, "unchanged", state=state)
        ledger.record(_OUTGOING, name)
        known = ledger.deliveries()  # An export whose delivery was undone finds its entry gone.
        delivery.mark = {
            **delivery.mark,
            "sent": {key: last for key, last in delivery.mark["sent"].items() if last in known},
            "ledger": ledger.ref.name,
            "restart": restart,
            "delivery": name,
            "rows": ledger.size(),
        }
        delivery.select = _OUTGOING
        send(delivery)
        ledger.confirm(name, (held or 0) + count)
        return Receipt(
            count, rows.status(count, delivery.is_new), notes, state | {"delivery": name}
        )

    def _rows_held(self) -> int | None:
        with suppress(DataError):  # A login may be allowed only to insert.
            return self._count()
        return None

    def _fetch(self, folder: Path) -> str:
        from duckflow.connectors.reading import fetch_rows

        fetch = partial(fetch_rows, self._connector, Wanted(self._table), path=folder / "rows")
        return self._session.read_locally(fetch, folder)

    def _reconciled(self, contents: TableContents, restart: str) -> tuple[Ledger, list[str], bool]:
        """The ledger, notes for the report, and whether the mark needs no change."""
        mark, session = self._delivery.before, self._session
        is_restarted = mark.get("restart", "" if "sent" in mark else restart) != restart
        name = mark.get("ledger", "")
        if is_restarted or not session.kind_of(Ref(OWN_SCHEMA, name)):
            name = self._ledger_name(restart)
        ledger = self._open(name)
        reconciler = Reconciler(ledger, contents, self._delivery.select)
        serial = ledger.serial_of(mark["delivery"]) if "delivery" in mark else None
        is_untouched = not (mark or self._previous or ledger.size())
        with session.transaction():
            if self._delivery.is_new or (is_untouched and contents.rows is None):
                ledger.clear()
            elif is_restarted:
                reconciler.without_ledger(0)
            elif serial is not None:
                ledger.roll_back_to(serial)
                reconciler.after_delivery(mark["delivery"])
                if mark.get("merged"):
                    reconciler.count_rows()
            elif "delivery" in mark:
                reconciler.without_ledger(mark.get("rows", 0))
            elif mark:  # That of another mode, or of an earlier version.
                ledger.clear()
                if old_ledgers.take_marked(ledger, self._label, mark["sent"]):
                    reconciler.after_delivery(digest(mark))
                else:
                    reconciler.count_rows()
            else:
                reconciler.without_mark()
            reconciler.follow_columns(bool(self._node.settings.key))
        is_marked = serial is not None and bool(last_delivery(mark, self._node))
        is_in_step = is_marked and not mark.get("merged")
        return ledger, reconciler.notes, is_in_step and not reconciler.notes


class UnmarkedAppend(_Append):
    """To a stream, or to a system in which writing a row twice does no harm."""

    def run(self, send: Send) -> Receipt:
        delivery, connector = self._delivery, self._connector
        whole, replaces = delivery.select, delivery.mode == "merge"
        if delivery.is_new:  # Its identity comes with it.
            rows.hold(self._session, whole)
            send(replace(delivery, select=_OUTGOING))
        ledger, journal = self._caught_up()
        count = ledger.hold_unsent(whole)
        if count or replaces or not (ledger.knows_sender and journal.exists()):
            with journal.sending(whole if replaces else _OUTGOING, replaces) as (name, note):
                if count and not delivery.is_new:
                    if self._previous:  # Whatever the rows are by the next build, it has to look.
                        unfinished = replace(self._previous, drift=Reason(Cause.UNFINISHED))
                        self._session.record([unfinished])
                    send(replace(delivery, select=_OUTGOING, before_commit=note))
            ledger.confirm(name, self._count())
        place = connector.attempt(lambda: connector.place_of(self._table))
        state = {"ledger": ledger.ref.name, "place": place}
        return Receipt(count, rows.status(count, delivery.is_new), state=state)

    def _has_arrived(self, place: str) -> bool:
        return self._connector.attempt(lambda: self._connector.has_arrived(self._table, place))

    def _caught_up(self) -> tuple[Ledger, Journal]:
        restart = self._node.settings.ledger or ""
        ledger = self._open(self._ledger_name(restart))
        journal = Journal(ledger, self._project, self._has_arrived)
        if self._count() < (ledger.last_confirmed() or (0, 0))[1]:  # The topic was made again.
            journal.remove()
            ledger.clear()
        journal.catch_up()
        if not (restart or ledger.bases() or self._delivery.is_new):
            self._take_old_ledgers(ledger)
        ledger.refuse_other_columns(START_AGAIN)
        is_known = ledger.knows_sender and journal.exists()
        if self._connector.is_stream and not (restart or is_known):
            self._count_messages(ledger)
        return ledger, journal

    def _take_old_ledgers(self, ledger: Ledger) -> None:
        names = {f"{mark_key(n)} -> {n.table}": sender_of(n) for n in self._siblings}
        has_arrived = self._has_arrived if self._connector.is_stream else None
        with self._session.transaction():
            old_ledgers.take_unmarked(
                ledger, self._project, self._label, names, self._previous, has_arrived,
                replaces=self._delivery.mode == "merge",
            )  # fmt: skip

    def _count_messages(self, ledger: Ledger) -> None:
        """Nothing vouches for the ledger, so the rows that the topic has count as sent too."""
        session, connector = self._session, self._connector
        total = rows.hold(session, self._delivery.select)
        own = replace(self._delivery, select=encoded(_OUTGOING, self._delivery.fields))
        found = connector.attempt(lambda: connector.find_sent(own))
        if not found.positions:
            return
        may_repeat = own.mode == "append" and len(found.positions) < total and not ledger.bases()
        if may_repeat and not found.is_whole:
            raise DataError(
                f"{self._label} has some of these rows, and its older messages have expired; "
                "this warehouse has no record of which others were sent",
                hint=f"Restore the warehouse. {START_AGAIN}",
            )
        with TemporaryDirectory(prefix="duckflow-") as folder:
            (path := Path(folder, "positions")).write_text("\n".join(map(str, found.positions)))
            positions = f"read_csv({file_list([path])}, header=false, columns={{'n': 'bigint'}})"
            ledger.count_as_sent(rows.at_positions(_OUTGOING, positions))
