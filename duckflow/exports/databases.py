"""An export to a table, or a topic, of another system."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from duckflow.connectors.base import Delivery
from duckflow.connectors.fields import Field, encoded, fitted
from duckflow.connectors.registry import attachment, open_connector
from duckflow.connectors.sql import MARKS, choose
from duckflow.core.columns import Column
from duckflow.core.errors import DataError, suggest
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import ExportNode
from duckflow.core.keys import named_columns, refuse_repeated_keys
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Catalog, ExportBatch, Receipt, Session
from duckflow.core.quoting import identifier, name_parts
from duckflow.core.reasons import Cause, Reason
from duckflow.core.settings.exports import TableExportSettings
from duckflow.exports import rows
from duckflow.exports.appending import MarkedAppend, UnmarkedAppend, last_delivery, mark_key
from duckflow.exports.ledger import new_delivery
from duckflow.exports.owner import Owner

# Exports to one database share its table of marks. Those through two aliases may share a table.
_TURNS: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class DatabaseExport:
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        self._node, self._project = node, project
        self._settings = settings = node.settings.of_kind(TableExportSettings)
        self._label = settings.table
        alias, *self._parts = name_parts(self._label)
        self._connector = open_connector(attachment(project.target, alias), project)
        self._mode = settings.mode or self._connector.modes[0]
        self._owner = Owner.abroad(project)
        self._export_batch: ExportBatch | None = None
        self._previous: Fingerprint | None = None

    def drift(self, previous: Fingerprint, catalog: Catalog | None) -> Reason | None:
        connector, state = self._connector, previous.state

        def look() -> Reason | None:
            table = connector.locate(self._parts)
            if connector.describe(table) is None:
                return Reason(Cause.TABLE_REMOVED)
            if "place" in state and state["place"] != connector.place_of(table):
                return Reason(Cause.TABLE_REPLACED)
            if not state.get("delivery"):
                return None
            if last_delivery(connector.mark(table), self._node) != state["delivery"]:
                return Reason(Cause.TABLE_REPLACED)
            if "count" in state and connector.count(table) < state["count"]:
                return Reason(Cause.ROWS_REMOVED)
            is_whole = "rows" not in state or connector.holds(table, state["rows"])
            return None if is_whole else Reason(Cause.TABLE_ALTERED)

        with closing(connector):
            try:
                return connector.attempt(look, patient=False)
            except DataError:
                return Reason(Cause.UNREACHABLE, connector.alias)

    def exists(self, session: Session) -> bool:
        connector = self._connector
        with closing(connector):
            found = connector.attempt(lambda: connector.describe(connector.locate(self._parts)))
        return found is not None

    def stage(
        self, session: Session, export_batch: ExportBatch, previous: Fingerprint | None
    ) -> None:
        self._export_batch, self._previous = export_batch, previous

    def publish(self, session: Session) -> Receipt:
        with _TURNS[f"table {self._parts[-1].lower()}"], _TURNS[self._connector.path]:
            return self._deliver(self._plan(session))

    def discard(self, session: Session) -> None:
        self._connector.close()
        rows.release(session)

    def _plan(self, session: Session) -> Delivery:
        """What is to be sent, in the columns that the table has or will have."""
        assert self._export_batch
        connector, columns = self._connector, self._export_batch.columns
        table = connector.attempt(lambda: connector.locate(self._parts))
        theirs, before, own_key = connector.attempt(
            lambda: (connector.describe(table), connector.mark(table), connector.own_key(table))
        )
        if "owner" in before:
            remedy = "Attach another database in this target, or drop the table."
            self._owner.claim(Owner(**before["owner"]), self._label, remedy)
        key = named_columns(own_key or self._settings.key, "key", columns)
        mode: Any = "overwrite" if self._mode in ("error", "ignore") else self._mode
        delivery = Delivery(table, mode, [], session, "", self._settings, before=before)
        delivery.is_new = theirs is None
        made = self._match_columns(delivery, theirs or [], key)
        delivery.key = [delivery.fields[columns.index(column)] for column in key]
        delivery.select = fitted(
            self._export_batch.select, columns, delivery.fields, connector.alias
        )
        if connector.attempt(lambda: connector.can_mark(table)):
            sent = {**before.get("sent", {}), mark_key(self._node): new_delivery()}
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
        assert self._export_batch
        connector, made = self._connector, dict(delivery.before.get("made", {}))
        follows = delivery.is_new or (delivery.mode == "overwrite" and bool(made))
        unused = {field.name: field for field in theirs}
        fields, added, retyped = [], [], []
        for column in self._export_batch.columns:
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

    def _deliver(self, delivery: Delivery) -> Receipt:
        connector, session = self._connector, delivery.session
        replaces_by_key = delivery.mode == "merge" or connector.replaces_by_key
        if replaces_by_key and delivery.key:
            key = [field.column for field in delivery.key]
            refuse_repeated_keys(session, delivery.select, key)
            nulls = " or ".join(f"{identifier(column.name)} is null" for column in key)
            delivery.null_keys = bool(
                session.rows(f"from ({delivery.select}) where {nulls} limit 1")
            )
        elif not connector.is_stream:
            delivery.key = ()
        if delivery.mode == "append" or connector.is_stream:
            kind = MarkedAppend if connector.is_transactional else UnmarkedAppend
            return kind(self._node, self._project, connector, delivery, self._previous).run(
                self._send
            )
        if delivery.mode == "merge" and "delivery" in delivery.before:
            # The ledger of an append stays true, but lacks these rows.
            delivery.mark = {**delivery.before, **delivery.mark, "merged": True}
        self._send(delivery)
        state: dict[str, Any] = {"delivery": last_delivery(delivery.mark, self._node)}
        if delivery.mode == "overwrite":
            state["rows"] = delivery.rows
        return Receipt(delivery.rows, state=state)

    def _send(self, delivery: Delivery) -> None:
        def write() -> None:
            with delivery.results:
                self._connector.write(delivery)

        delivery.select = encoded(delivery.select, delivery.fields)
        self._connector.attempt(write)
