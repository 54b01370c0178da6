"""Read the ledgers that were kept by an export's name, before each destination had one."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import OWN_SCHEMA, ExportNode, Ref
from duckflow.core.protocols import Catalog, Session
from duckflow.core.quoting import literal
from duckflow.exports.ledger.base import HEADER, basis_of, entries
from duckflow.exports.ledger.shared import SharedLedger, name_of, sender_of


def own_tables(session: Session, alias: str | None = None) -> list[str]:
    """The names in duckflow's schema, of the warehouse or of an attached database."""
    database = literal(alias) if alias else "current_database()"
    found = session.rows(
        "select table_name from duckdb_tables() "
        f"where lower(database_name) = lower({database}) and schema_name = {literal(OWN_SCHEMA)}"
    )
    return sorted(name for (name,) in found)


def _ref(name: str) -> Ref:
    return Ref(OWN_SCHEMA, f"sent:{name}:{digest(name)[:4]}")


def _basis(session: Session, old: Ref) -> str:
    """Its first column is named for the columns that its ids were made from, one on a line."""
    name = session.columns(f"from {old.sql}")[0].name
    return basis_of(re.findall(r"""(?:"[^"]*"|'[^']*'|.)+""", name))


def take_marked(ledger: SharedLedger, label: str, mark: Mapping[str, Any]) -> bool:
    """Of a table whose mark has the last delivery of each export. Whether all were there."""
    if "delivery" in mark:  # They have been taken.
        return True
    session, is_whole = ledger.session, True
    for sender, delivery in mark["sent"].items():
        old = _ref(f"{sender} -> {label}")
        last = f"select max(serial) from {old.sql} where delivery = {literal(delivery)}"
        serial = session.rows(last)[0][0] if session.kind_of(old) else None
        if serial is None:
            is_whole = False
            continue
        ids = f"select #1 as id, serial as number from {old.sql} where serial <= {serial}"
        ledger.insert(entries(ids, sender, _basis(session, old), delivery, "number"))
    return is_whole


def _old_name(node: ExportNode) -> str:
    return f"{name_of(node)} -> {node.table}" if node.table else node.name


def take_unmarked(
    ledger: SharedLedger,
    label: str,
    previous: Fingerprint | None,
    has_arrived: Callable[[str], bool] | None = None,
    replaces: bool = False,
) -> None:
    """Of a function, a topic or DynamoDB.

    All targets in a database file shared such a ledger, so it stays for the others to copy. Once
    it has been copied, only an export that last ran with it may do so.
    """
    session, project = ledger.session, ledger.senders.project
    current = {_old_name(node): sender_of(node) for node in ledger.senders.nodes}
    pattern = re.compile(rf"sent:(.* -> {re.escape(label)}(?: where .*)?):\w{{4}}", re.DOTALL)
    found = filter(None, map(pattern.fullmatch, own_tables(session)))
    for name in {*current, *(match[1] for match in found)}:
        old = _ref(name)
        copied, sender = old.suffixed(":copied"), current.get(name, name)
        has_used_it = previous and "ledger" not in previous.state
        if not session.kind_of(old) or (session.kind_of(copied) and not has_used_it):
            continue
        ids = f"select #1 as id from {old.sql} where #1 is not null"
        if has_arrived:  # A delivery in doubt was named for the place of its last message.
            [(place,)] = session.rows(f"select coalesce(max(delivery), '') from {old.sql}")
            if not (place and has_arrived(place)):
                ids += " and delivery = ''"
            elif replaces:
                ids += " and delivery <> ''"
        elif session.kind_of(planned := old.suffixed(":next")):  # A file counted those that went.
            count = project.target_dir / "sent" / digest(project.target.name) / digest(name)
            text = count.read_text() if count.exists() else ""
            ids += f" union all (from {planned.sql} limit {text if text.isdigit() else 0})"
        basis = _basis(session, old)
        ledger.insert(entries(f"{ids} union all {HEADER}", sender, basis, digest(name), 1))
        session.create_table(copied, "select true as copied")


def attached_mark(catalog: Catalog, table: Ref) -> dict[str, Any]:
    """In the place of its mark, a table of an attached DuckDB database had only an owner."""
    owners = Ref(OWN_SCHEMA, "exports", table.database)
    query = f"select owner from {owners.sql} where name = {literal(table.label.lower())}"
    found = catalog.kind_of(owners) and catalog.rows(query)
    return {"owner": json.loads(found[0][0]), "sent": {}} if found else {}


def attached_ledgers(session: Session, table: Ref) -> dict[str, Ref]:
    """Those of a table in an attached DuckDB database, by the model that sent the rows."""
    pattern = re.compile(rf"sent:(.*):{re.escape(table.label)}", re.IGNORECASE)
    found = filter(None, map(pattern.fullmatch, own_tables(session, table.database)))
    return {match[1]: Ref(OWN_SCHEMA, match[0], table.database) for match in found}


def take_attached(ledger: SharedLedger, table: Ref) -> bool:
    """Whether there are entries, and no old ledger is left that was made from other columns."""
    senders = {node.inputs[0]: sender_of(node) for node in ledger.senders.nodes}
    session, is_whole = ledger.session, True
    basis = digest([column.definition for column in ledger.by])  # It names their one column.
    for model, old in attached_ledgers(session, table).items():
        if session.columns(f"from {old.sql}")[0].name == basis:
            ids = f"select #1 as id from {old.sql} union all {HEADER}"
            ledger.insert(entries(ids, senders.get(model, model), ledger.basis, old.name, 1))
            session.drop(old)
        else:
            is_whole = False
    return is_whole and not ledger.is_empty()
