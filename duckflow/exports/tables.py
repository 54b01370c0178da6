"""An export to a table of an attached DuckDB database, in one transaction there.

That database also keeps who wrote the table and which rows were appended, so both commit with it.
"""

import json
import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from duckflow.connectors.registry import attachment
from duckflow.core.errors import DataError, suggest
from duckflow.core.fingerprint import Fingerprint, digest, row_hash
from duckflow.core.graph import OWN_SCHEMA, ExportNode, Ref
from duckflow.core.keys import named_columns, refuse_repeated_keys, same_key
from duckflow.core.project import LoadedProject, Target
from duckflow.core.protocols import Catalog, ExportBatch, Receipt, Session
from duckflow.core.quoting import literal, name_parts, subquery
from duckflow.core.reasons import Cause, Reason
from duckflow.core.settings.exports import TableExportSettings
from duckflow.core.settings.targets import Attachment
from duckflow.exports import old_ledgers, rows
from duckflow.exports.ledger import (
    HEADER,
    NO_SENDER,
    Ledger,
    entries,
    exports_in,
    new_delivery,
    restart_of,
    sender_of,
    senders,
)
from duckflow.exports.owner import Owner
from duckflow.exports.reconciling import Reconciler, TableContents

# Two transactions that make the table of owners would conflict, and a database is detached for a
# moment when it is opened for writing.
_ONE_AT_A_TIME = threading.Lock()


def destination(node: ExportNode, target: Target) -> tuple[Ref, Attachment]:
    """The table, and the profile's entry for its database."""
    parts = name_parts(node.settings.of_kind(TableExportSettings).table)
    entry = attachment(target, parts[0])
    return Ref(parts[1] if len(parts) == 3 else "main", parts[-1], entry.alias), entry


class TableExport:
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        self._node, self._project = node, project
        self._settings = settings = node.settings.of_kind(TableExportSettings)
        self._mode = settings.mode or "overwrite"
        self._ref, entry = destination(node, project.target)
        self._alias = entry.alias
        self._owner = Owner.of(project, Path(entry.path).parent)
        self._owners = Ref(OWN_SCHEMA, "exports", self._alias)
        self._ledger = Ref(OWN_SCHEMA, f"ledger:{self._ref.label.lower()}", self._alias)
        self._merged = self._ledger.suffixed(":merged")  # The table has rows that it lacks.
        self._export_batch: ExportBatch | None = None

    @cached_property
    def _siblings(self) -> list[ExportNode]:
        """All the exports to its table, itself included."""
        target = self._project.target
        return [
            node
            for node in exports_in(self._project, TableExportSettings)
            if not target.is_remote(tuple(name_parts(str(node.table))))
            and destination(node, target)[0].sql.lower() == self._ref.sql.lower()
        ]

    def drift(self, previous: Fingerprint, catalog: Catalog | None) -> Reason | None:
        if catalog is None:
            return None
        with _ONE_AT_A_TIME:
            return self._drift(catalog, previous.state)

    def _drift(self, session: Catalog, state: Mapping[str, object]) -> Reason | None:
        if not self.exists(session):
            return Reason(Cause.TABLE_REMOVED)
        if "checksum" in state:
            return (
                None
                if state["checksum"] == self._checksum(session)
                else Reason(Cause.TABLE_ALTERED)
            )
        if self._mode == "append":
            is_whole = "delivery" in state and self._still_has(session, state)
            return None if is_whole else Reason(Cause.TABLE_ALTERED)
        # An earlier version's checksum is made anew, by writing the rows again.
        return Reason(Cause.TABLE_UNCHECKED) if self._mode in ("overwrite", "merge") else None

    def _still_has(self, session: Catalog, state: Mapping[str, Any]) -> bool:
        known = f"from {self._ledger.sql} where delivery = {literal(state['delivery'])} limit 1"
        is_known = bool(session.kind_of(self._ledger) and session.rows(known))
        return is_known and self._count(session) >= state["count"]

    def _count(self, session: Catalog) -> int:
        return int(session.rows(f"select count(*) from {self._ref.sql}")[0][0])

    def exists(self, session: Catalog) -> bool:
        return session.kind_of(self._ref) is not None

    def stage(
        self, session: Session, export_batch: ExportBatch, previous: Fingerprint | None
    ) -> None:
        with _ONE_AT_A_TIME:
            session.attach_for_writing(self._alias)
        for ref in (self._ref, self._owners):
            session.create_schema(ref)
        if self._mode == "merge":
            key = named_columns(self._settings.key, "key", export_batch.columns)
            refuse_repeated_keys(session, export_batch.select, key)
        self._export_batch = export_batch

    def publish(self, session: Session) -> Receipt:
        assert self._export_batch
        with _ONE_AT_A_TIME, session.transaction():
            existed = self.exists(session)
            self._claim(session, existed)
            if not existed or self._mode not in ("append", "merge"):
                for ledger in (self._ledger, *old_ledgers.attached(session, self._ref).values()):
                    session.drop(ledger)
            if self._mode == "append":
                return self._append(session, self._export_batch, existed)
            if self._mode == "merge" and existed:
                count = self._merge(session, self._export_batch)
            else:
                count = self._overwrite(session, self._export_batch, existed)
            return Receipt(count, state={"checksum": self._checksum(session)})

    def discard(self, session: Session) -> None:
        rows.release(session)

    def _claim(self, session: Session, existed: bool) -> None:
        owners, name = self._owners.sql, literal(self._ref.label.lower())
        if not session.kind_of(self._owners):
            session.create_table(self._owners, "select '' as name, '' as owner limit 0")
        for (writer,) in session.rows(f"select owner from {owners} where name = {name}") * existed:
            remedy = "Attach another database in this target, or drop the table."
            self._owner.claim(Owner(**json.loads(writer)), self._settings.table, remedy)
        session.execute(f"delete from {owners} where name = {name}")
        session.execute(
            f"insert into {owners} values ({name}, {literal(json.dumps(vars(self._owner)))})"
        )

    def _overwrite(self, session: Session, export_batch: ExportBatch, existed: bool) -> int:
        table = self._ref.sql
        if existed and session.columns(f"from {table}") == list(export_batch.columns):
            self._refuse_delete_triggers(session)
            session.execute(f"delete from {table}")  # This keeps its indexes and constraints.
            return session.execute(f"insert into {table} {subquery(export_batch.select)}")
        return session.create_table(self._ref, export_batch.select)

    def _refuse_delete_triggers(self, session: Session) -> None:
        names = ", ".join(f"lower({literal(name)})" for name in self._ref.parts)
        for (trigger,) in session.rows(
            "select trigger_name from duckdb_triggers() where event_manipulation = 'DELETE' and "
            f"(lower(database_name), lower(schema_name), lower(table_name)) = ({names})"
        ):
            raise DataError(
                f'overwriting {self._settings.table} would fire its trigger "{trigger}" '
                "for every row, which could empty another table",
                hint="Use `mode: merge`, or drop the trigger.",
            )

    def _merge(self, session: Session, export_batch: ExportBatch) -> int:
        key = named_columns(self._settings.key, "key", export_batch.columns)
        if session.kind_of(self._ledger):
            session.create_table(self._merged, "select true as merged")
        return session.execute(
            f"merge into {self._ref.sql} as old "
            f"using {subquery(self._fitted(session, export_batch))} "
            f"as new on {same_key(key, 'old', 'new')} "
            "when matched then update by name when not matched then insert by name"
        )

    def _append(self, session: Session, export_batch: ExportBatch, existed: bool) -> Receipt:
        table = self._ref.sql
        if not existed:
            session.create_table(
                self._ref, f"select * from {subquery(export_batch.select)} limit 0"
            )
        fitted, before = self._fitted(session, export_batch), self._count(session)
        columns = session.columns(fitted)
        by = named_columns(self._settings.key, "key", columns) or columns
        ledger = Ledger(
            session, self._ledger, senders(self._project, self._node, self._siblings), by
        )
        contents = TableContents(self._settings.table, before, lambda: f"from {table}")
        reconciler = Reconciler(ledger, contents, fitted)
        self._reconcile(ledger, reconciler)
        count, delivery = ledger.hold_unsent(fitted, bool(export_batch.order)), new_delivery()
        ledger.record(f"from {rows.OUTGOING}", delivery)
        ledger.confirm(delivery, before + count)
        session.execute(f"insert into {table} by name from {rows.OUTGOING}")
        state = {"delivery": delivery, "count": before + count}
        return Receipt(count, rows.status(count, not existed), reconciler.notes, state)

    def _reconcile(self, ledger: Ledger, reconciler: Reconciler) -> None:
        session, restart = ledger.session, restart_of(self._siblings)
        by_model = {node.inputs[0]: sender_of(node) for node in self._siblings}
        is_whole = ledger.knows_sender or old_ledgers.take_attached(ledger, self._ref, by_model)
        is_restarted = restart and ledger.serial_of(restart) is None
        if is_restarted or not ledger.bases():
            reconciler.without_ledger(0)
        else:
            reconciler.after_delivery(new_delivery())
            reconciler.follow_columns(bool(self._settings.key))
            if not is_whole or session.kind_of(self._merged):
                reconciler.count_rows()
        session.drop(self._merged)
        if is_restarted:
            ledger.insert(entries(HEADER, NO_SENDER, "", restart, 0))

    def _fitted(self, session: Session, export_batch: ExportBatch) -> str:
        """The rows in the table's own types. A bare INSERT would round."""
        from duckflow.ingest.casting.guarded import fitted

        theirs = {
            column.name.lower(): column for column in session.columns(f"from {self._ref.sql}")
        }
        for name in (column.name for column in export_batch.columns):
            if name.lower() not in theirs:
                raise DataError(
                    f'{self._settings.table} has no column "{name}"{suggest(name, theirs)}',
                    hint="Add it there with ALTER TABLE.",
                )
        columns = [theirs[column.name.lower()] for column in export_batch.columns]
        return fitted(session, export_batch.select, columns)

    def _checksum(self, session: Catalog) -> str:
        columns = session.columns(f"from {self._ref.sql}")
        total = session.rows(f"select sum({row_hash(columns)}) from {self._ref.sql}")
        return digest([column.definition for column in columns], total)
