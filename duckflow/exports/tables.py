"""An export to a table of an attached DuckDB database, in one transaction there.

That database also keeps who wrote the table and which rows were appended, so both commit with it.
"""

import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from duckflow.connectors.registry import attachment
from duckflow.core.errors import DataError, ProjectError, suggest
from duckflow.core.graph import OWN_SCHEMA, ExportNode, Ref
from duckflow.core.keys import named_columns, refuse_repeated_keys, same_key
from duckflow.core.project import LoadedProject, Target
from duckflow.core.protocols import Receipt, Session, Shipment
from duckflow.core.quoting import literal, name_parts, subquery
from duckflow.core.trace import Trace, digest, row_hash
from duckflow.exports import rows
from duckflow.exports.owner import Owner

_ONE_AT_A_TIME = threading.Lock()  # Two transactions that make the table of owners would conflict.


def destination(settings: Mapping[str, Any], target: Target) -> tuple[Ref, Mapping[str, Any]]:
    """The table, and the profile's entry for its database."""
    parts = name_parts(str(settings["table"]))
    if len(parts) not in (2, 3):
        raise ProjectError("an export's `table` is ALIAS.TABLE or ALIAS.SCHEMA.TABLE")
    entry = attachment(target, parts[0])
    return Ref(parts[1] if len(parts) == 3 else "main", parts[-1], entry["alias"]), entry


class TableExport:
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        self._settings = node.config
        self._mode = node.config.get("mode", "overwrite")
        self._ref, entry = destination(node.config, project.target)
        self._alias = entry["alias"]
        self._owner = Owner.of(project, Path(entry["path"]).parent)
        self._owners = Ref(OWN_SCHEMA, "exports", self._alias)
        self._ledger = Ref(OWN_SCHEMA, f"sent:{node.inputs[0]}:{self._ref.label}", self._alias)
        self._shipment: Shipment | None = None
        self._sent_before = False

    @staticmethod
    def check_settings(settings: Mapping[str, Any], target: Target) -> None:
        destination(settings, target)
        for key in {"format", "partition_by", "compression"} & settings.keys():
            raise ProjectError(f"`{key}` is for exports to files")

    def damage(self, previous: Trace, connect: Callable[[], Session] | None) -> str:
        if connect is None:
            return ""
        if not self.exists(connect()):
            return "its table was removed"
        if "contents" in previous.state and previous.state["contents"] != self._contents(connect()):
            return "its table was altered"
        return ""

    def exists(self, session: Session) -> bool:
        return session.kind_of(self._ref) is not None

    def stage(self, session: Session, shipment: Shipment, previous: Trace | None) -> None:
        session.attach_for_writing(self._alias)
        for ref in (self._ref, self._owners):
            session.create_schema(ref)
        if self._mode == "merge":
            key = named_columns(self._settings, "key", shipment.columns)
            refuse_repeated_keys(session, shipment.select, key)
        self._shipment, self._sent_before = shipment, previous is not None

    def publish(self, session: Session) -> Receipt:
        assert self._shipment
        with _ONE_AT_A_TIME, session.transaction():
            existed = self.exists(session)
            self._claim(session, existed)
            if self._mode == "append":
                count = self._append(session, self._shipment, existed)
            elif self._mode == "merge" and existed:
                count = self._merge(session, self._shipment)
            else:
                count = self._overwrite(session, self._shipment, existed)
            # What an appending export has sent is its reader's to change.
            state = {} if self._mode == "append" else {"contents": self._contents(session)}
        if self._mode == "append" and existed:
            return Receipt(count, "appended" if count else "unchanged", state=state)
        return Receipt(count, state=state)

    def discard(self, session: Session) -> None:
        rows.release(session)

    def _claim(self, session: Session, existed: bool) -> None:
        owners, name = self._owners.sql, literal(self._ref.label.lower())
        if not session.kind_of(self._owners):
            session.create_table(self._owners, "select '' as name, '' as owner limit 0")
        for (writer,) in session.rows(f"select owner from {owners} where name = {name}") * existed:
            remedy = "Attach another database in this target, or drop the table."
            self._owner.claim(Owner(**json.loads(writer)), self._settings["table"], remedy)
        session.execute(f"delete from {owners} where name = {name}")
        session.execute(
            f"insert into {owners} values ({name}, {literal(json.dumps(vars(self._owner)))})"
        )

    def _overwrite(self, session: Session, shipment: Shipment, existed: bool) -> int:
        session.drop(self._ledger)
        table = self._ref.sql
        if existed and session.columns(f"from {table}") == list(shipment.columns):
            session.execute(f"delete from {table}")  # This keeps its indexes and constraints.
            return session.execute(f"insert into {table} {subquery(shipment.select)}")
        return session.create_table(self._ref, shipment.select)

    def _merge(self, session: Session, shipment: Shipment) -> int:
        key = named_columns(self._settings, "key", shipment.columns)
        return session.execute(
            f"merge into {self._ref.sql} as old using {subquery(self._fitted(session, shipment))} "
            f"as new on {same_key(key, 'old', 'new')} "
            "when matched then update by name when not matched then insert by name"
        )

    def _append(self, session: Session, shipment: Shipment, existed: bool) -> int:
        if not existed:
            session.drop(self._ledger)
            session.create_table(self._ref, f"select * from {subquery(shipment.select)} limit 0")
        fitted = self._fitted(session, shipment)
        columns = session.columns(fitted)
        by = named_columns(self._settings, "key", columns) or columns
        # The ledger's one column is named for what its ids are made from.
        basis = digest([column.definition for column in by])
        known = session.kind_of(self._ledger) and session.columns(f"from {self._ledger.sql}")
        if not known or known[0].name != basis:
            sent = f"select * from {self._ref.sql} where {bool(known) or self._sent_before}"
            session.create_table(
                self._ledger, f'select id as "{basis}" from ({rows.ledger_of(sent, by)})'
            )
        unsent = rows.unsent(fitted, by, f'select "{basis}" as id from {self._ledger.sql}')
        rows.hold(session, unsent)
        session.execute(
            f"insert into {self._ledger.sql} {rows.ledger_of(f'from {rows.OUTGOING}', by)}"
        )
        return session.execute(f"insert into {self._ref.sql} by name from {rows.OUTGOING}")

    def _fitted(self, session: Session, shipment: Shipment) -> str:
        """The rows in the table's own types. A bare INSERT would round."""
        from duckflow.casting.guarded import fitted

        theirs = {each.name.lower(): each for each in session.columns(f"from {self._ref.sql}")}
        for name in (column.name for column in shipment.columns):
            if name.lower() not in theirs:
                raise DataError(
                    f'{self._settings["table"]} has no column "{name}"{suggest(name, theirs)}',
                    hint="Add it there with ALTER TABLE.",
                )
        columns = [theirs[column.name.lower()] for column in shipment.columns]
        return fitted(session, shipment.select, columns)

    def _contents(self, session: Session) -> str:
        columns = session.columns(f"from {self._ref.sql}")
        total = session.rows(f"select sum({row_hash(columns)}) from {self._ref.sql}")
        return digest([column.definition for column in columns], total)
