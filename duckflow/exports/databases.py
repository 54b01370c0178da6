"""An export to a table, or a topic, of another system."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from duckflow.connectors.base import Connector, Delivery, Mark, Wanted
from duckflow.connectors.fields import Field, encoded, fitted
from duckflow.connectors.registry import attachment, connector_class, open_connector
from duckflow.connectors.sql import MARKS, choose
from duckflow.core.columns import Column
from duckflow.core.errors import DataError, ProjectError, suggest
from duckflow.core.graph import ExportNode
from duckflow.core.keys import named_columns, refuse_repeated_keys
from duckflow.core.project import LoadedProject, Target
from duckflow.core.protocols import Receipt, Session, Shipment
from duckflow.core.quoting import identifier, name_parts, subquery
from duckflow.core.trace import Trace
from duckflow.exports import rows
from duckflow.exports.ledger import DeliveryLedger
from duckflow.exports.owner import Owner
from duckflow.exports.registry import COMMON_KEYS

_KEYS = (*COMMON_KEYS, "table")
# Exports to one database share its table of marks, and perhaps a table.
_TURNS: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class DatabaseExport:
    _find_unsent: Callable[..., str] = staticmethod(rows.unsent_in_order)

    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        self._node, self._settings = node, node.config
        self._label = str(node.config["table"])
        alias, *self._parts = name_parts(self._label)
        self._connector = open_connector(attachment(project.target, alias), project)
        self._mode = node.config.get("mode", self._connector.modes[0])
        self._owner = Owner.abroad(project)
        self._shipment: Shipment | None = None
        self._previous: Trace | None = None

    @staticmethod
    def check_settings(settings: Mapping[str, Any], target: Target) -> None:
        alias, *parts = name_parts(str(settings["table"]))
        entry = attachment(target, alias)
        kind = connector_class(entry["type"])
        if not parts:
            raise ProjectError("an export's `table` is ALIAS.TABLE or ALIAS.SCHEMA.TABLE")
        if entry.get("read_only"):
            raise ProjectError(f'`table`: "{alias}" is attached with `read_only: true`')
        for key in (key for key in settings if key not in (*_KEYS, *kind.export_keys)):
            raise ProjectError(f"`{key}` is not for exports to {entry['type']}")
        if settings.get("mode", kind.modes[0]) not in kind.modes:
            raise ProjectError(f"`mode` for {entry['type']} is {' or '.join(kind.modes)}")
        if settings.get("format", "json") not in ("json", "avro"):
            raise ProjectError(f"`format` for {entry['type']} is json or avro")

    def damage(self, previous: Trace, connect: Callable[[], Session] | None) -> str:
        connector, state = self._connector, previous.state

        def look() -> str:
            table = connector.locate(self._parts)
            if connector.describe(table) is None:
                return "its table was removed"
            if not state.get("delivery"):
                return ""
            if self._last_in(connector.mark(table)) != state["delivery"]:
                return "its table was replaced"
            is_whole = "rows" not in state or connector.holds(table, state["rows"])
            return "" if is_whole else "its table was altered"

        with closing(connector):
            try:
                return connector.attempt(look, patient=False)
            except DataError:
                return f"{connector.alias} cannot be reached"

    @property
    def _sender(self) -> str:
        return str(self._settings.get("name") or self._node.inputs[0])

    def _last_in(self, mark: Mark) -> str:
        """The id of this export's latest delivery."""
        return str(mark.get("sent", {}).get(self._sender, ""))

    def exists(self, session: Session) -> bool:
        connector = self._connector
        with closing(connector):
            found = connector.attempt(lambda: connector.describe(connector.locate(self._parts)))
        return found is not None

    def stage(self, session: Session, shipment: Shipment, previous: Trace | None) -> None:
        self._shipment, self._previous = shipment, previous

    def publish(self, session: Session) -> Receipt:
        with _TURNS[self._connector.path]:
            delivery = self._plan(session)
            return self._deliver(session, delivery)

    def discard(self, session: Session) -> None:
        self._connector.close()
        rows.release(session)

    def _plan(self, session: Session) -> Delivery:
        """What is to be sent, in the columns that the table has or will have."""
        assert self._shipment
        connector, columns = self._connector, self._shipment.columns
        table = connector.attempt(lambda: connector.locate(self._parts))
        theirs, before, own_key = connector.attempt(
            lambda: (connector.describe(table), connector.mark(table), connector.own_key(table))
        )
        if before:
            remedy = "Attach another database in this target, or drop the table."
            self._owner.claim(Owner(**before["owner"]), self._label, remedy)
        key = named_columns({"key": own_key} if own_key else self._settings, "key", columns)
        mode: Any = "overwrite" if self._mode in ("error", "ignore") else self._mode
        delivery = Delivery(table, mode, [], session, "", self._settings, before=before)
        delivery.is_new = theirs is None
        made = self._match_columns(delivery, theirs or [], key)
        delivery.key = [delivery.fields[columns.index(column)] for column in key]
        delivery.select = fitted(self._shipment.select, columns, delivery.fields, connector.alias)
        if connector.attempt(lambda: connector.can_mark(table)):
            sent = {**before.get("sent", {}), self._sender: os.urandom(8).hex()}
            delivery.mark = {"owner": vars(self._owner), "made": made, "sent": sent}
        elif connector.is_transactional and mode == "append":
            raise DataError(
                f"`append` keeps what it has sent in {MARKS}, which this role may not create",
                hint=f"Have it made beside {table.name}, with all rights for the role: "
                f"create table {MARKS} (name text primary key, mark text)",
            )
        return delivery

    def _match_columns(
        self, delivery: Delivery, theirs: Sequence[Field], key: Sequence[Column]
    ) -> dict[str, str]:
        """The columns that exports have made follow an overwriting model; others' stay as they are.

        It gives the type that was asked for each of the former.
        """
        assert self._shipment
        connector, made = self._connector, dict(delivery.before.get("made", {}))
        follows = delivery.is_new or (delivery.mode == "overwrite" and bool(made))
        unused = {field.name: field for field in theirs}
        fields, added, retyped = [], [], []
        for column in self._shipment.columns:
            field = unused.pop(choose(column.name, unused), None)
            if field is None and not follows and not connector.takes_any_column:
                raise DataError(
                    f'{self._label} has no column "{column.name}"{suggest(column.name, unused)}',
                    hint="Add it there with ALTER TABLE.",
                )
            if field is None or (follows and field.name in made):
                named = replace(column, name=field.name) if field else column
                own = connector.field_for(named, column in key, self._settings)
                if field is None:
                    added.append(field := own)
                elif own.native != made[field.name]:
                    self._refuse_retyping(column, field, own)
                    retyped.append(field := own)
                made[own.name] = own.native
            fields.append(field)
        delivery.fields = fields
        if follows and not delivery.is_new:
            delivery.added, delivery.retyped = added, retyped
            delivery.dropped = [name for name in unused if made.pop(name, None)]
        return made

    def _refuse_retyping(self, column: Column, field: Field, own: Field) -> None:
        if not self._connector.can_retype and own.native != field.native:
            raise DataError(
                f'the column "{column.name}" is {field.native} in {self._label}, '
                f"and would have to become {own.native}",
                hint="Alter it there, drop the table, or cast the column in the model.",
            )

    def _deliver(self, session: Session, delivery: Delivery) -> Receipt:
        connector, name = self._connector, self._last_in(delivery.mark)
        sends_changes = delivery.mode == "append" or (connector.is_stream and self._mode == "merge")
        replaces_by_key = delivery.mode == "merge" or connector.replaces_by_key
        if replaces_by_key and delivery.key:
            key = [field.column for field in delivery.key]
            refuse_repeated_keys(session, delivery.select, key)
            nulls = " or ".join(f"{identifier(column.name)} is null" for column in key)
            delivery.null_keys = bool(
                session.rows(f"from ({delivery.select}) where {nulls} limit 1")
            )
        whole, ledger = delivery.select, None
        if sends_changes:
            ledger, count = self._keep_unsent(session, delivery)
            if not count and not delivery.is_new:
                return self._unchanged(delivery, ledger, whole)
            if connector.is_transactional:
                ledger.add(delivery.select, name)
        outgoing = delivery.select
        if not connector.is_stream and not replaces_by_key:
            delivery.key = ()
        if ledger and connector.is_stream:
            self._stream(delivery, ledger, whole if self._mode == "merge" else outgoing)
        else:
            self._send(delivery)
            if ledger and not connector.is_transactional:
                ledger.add(outgoing)
        state: dict[str, Any] = {"delivery": name}
        if delivery.mode == "overwrite":
            state["rows"] = delivery.rows
        is_first = delivery.is_new or not sends_changes
        return Receipt(delivery.rows, "built" if is_first else "appended", state=state)

    def _send(self, delivery: Delivery) -> None:
        delivery.select = encoded(delivery.select, delivery.fields)
        self._connector.attempt(lambda: _write(self._connector, delivery))

    def _stream(self, delivery: Delivery, ledger: DeliveryLedger, sent: str) -> None:
        """A merge compares with the last rows alone, so a value that comes back is sent again."""

        def note(place: str) -> None:
            if self._previous:  # Whatever the rows are by the next build, it has to look.
                damaged = replace(self._previous, damage="its last run did not finish")
                delivery.session.record([damaged])
            ledger.settle(has_arrived=False, replaces=False)  # That of an earlier try.
            ledger.add(sent, place)

        delivery.before_commit = note
        self._send(delivery)
        ledger.settle(has_arrived=True, replaces=self._mode == "merge")

    def _unchanged(self, delivery: Delivery, ledger: DeliveryLedger, whole: str) -> Receipt:
        if self._mode == "merge":
            with delivery.session.transaction():
                ledger.start()
                ledger.add(whole)
        return Receipt(0, "unchanged", state={"delivery": self._last_in(delivery.before)})

    def _keep_unsent(self, session: Session, delivery: Delivery) -> tuple[DeliveryLedger, int]:
        connector, columns = self._connector, session.columns(delivery.select)
        by = columns
        if "key" in self._settings and not connector.is_stream:
            by = named_columns(self._settings, "key", columns)
        ledger = DeliveryLedger(session, f"{self._sender} -> {self._label}", by)
        if connector.is_stream and (place := ledger.in_doubt()):
            has_arrived = connector.attempt(lambda: connector.has_arrived(delivery.table, place))
            ledger.settle(has_arrived, replaces=self._mode == "merge")
        last = self._last_in(delivery.before)
        if connector.is_transactional and last and not ledger.return_to(last):
            if by is columns and not ledger.has_same_names():
                ledger.refuse_other_columns("Give the export a `key`.")
            self._recount(session, ledger, delivery, by, last)
        elif delivery.is_new or not ledger.basis() or (connector.is_transactional and not last):
            ledger.start()
        elif not connector.is_transactional:
            ledger.refuse_other_columns()
        count = rows.hold(session, self._find_unsent(delivery.select, by, ledger.ids))
        delivery.select = f"select * from {rows.OUTGOING}"
        return ledger, count

    def _recount(
        self,
        session: Session,
        ledger: DeliveryLedger,
        delivery: Delivery,
        by: Sequence[Column],
        last: str,
    ) -> None:
        """The warehouse is not the one that wrote the table, so its rows count as those sent."""
        from duckflow.connectors.reading import fetch_rows

        with TemporaryDirectory(prefix="duckflow-") as folder, session.transaction():
            held = fetch_rows(
                self._connector, Wanted(delivery.table), session, Path(folder, "rows")
            )
            items = (f"{_as_sent(c, delivery.select)} as {identifier(c.name)}" for c in by)
            ledger.start()
            ledger.add(f"select {', '.join(items)} from {subquery(held)} as held", last)


def _as_sent(column: Column, select: str) -> str:
    """A value that the table holds. Databases respell JSON, so it takes the model's spelling."""
    name = identifier(column.name)
    held = f"held.{name}::{column.sql_type}"
    if column.type != "JSON":
        return held
    is_same = f"json_normalize(own.{name}) = json_normalize({held})"
    return f"coalesce((select min(own.{name}) from ({select}) as own where {is_same}), {held})"


def _write(connector: Connector, delivery: Delivery) -> None:
    with delivery.results:
        connector.write(delivery)
