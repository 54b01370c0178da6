"""Store the rows of a model that keeps history: an incremental model or a snapshot."""

from typing import Any

from duckflow.build.materializations import contracts
from duckflow.build.materializations.incremental import add_increment, refuse_null_keys
from duckflow.build.materializations.snapshots import take_snapshot
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import ModelNode
from duckflow.core.protocols import Session
from duckflow.ingest.casting.earlier_types import EarlierTypes


def store(
    session: Session,
    node: ModelNode,
    select: str,
    previous: Fingerprint | None,
    is_increment: bool,
    is_dbt: bool,
) -> dict[str, Any]:
    """Gives the state that the model's next build needs."""
    is_snapshot = node.materialized == "snapshot"
    goes_on = is_increment or (is_snapshot and session.kind_of(node.ref) == "table")
    earlier = EarlierTypes(previous.state if previous and goes_on else {})
    if is_snapshot:
        take_snapshot(session, node, select, earlier)
    elif is_increment:
        add_increment(session, node, select, earlier, allows_null_keys=is_dbt)
    else:
        contracts.create_table(session, node, select)
        if not is_dbt:
            refuse_null_keys(session, node, node.ref.sql)
    # A table that was given other columns, or is older than a constraint, does not hold it.
    if node.enforces_contract and (is_increment or (is_snapshot and not is_dbt)):
        contracts.check_constraints(session, node)
    return earlier.state
