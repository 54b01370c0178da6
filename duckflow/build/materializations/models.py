"""Materialise a model: as a view, as a table, or by adding to the table that it has."""

from dataclasses import replace
from functools import cache

from duckflow.build.context import Context, Growth, PythonRun, Staged, view_result
from duckflow.build.materializations import contracts
from duckflow.build.materializations.pinning import pinned
from duckflow.build.reads import check_reads, refuse_exported_paths
from duckflow.build.rendering import run_of
from duckflow.core.errors import DataError, DuckflowError
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import QUARANTINE, ModelNode, Relation
from duckflow.core.protocols import Session
from duckflow.core.secrets import redact
from duckflow.state import checksums
from duckflow.state.checksums import Contents


def stage_model(context: Context, session: Session, node: ModelNode) -> Staged:
    if node.python is None:
        return _stage(context, session, node)
    graph = context.project.graph
    refuse_exported_paths(context, node, node.texts)
    staged_inputs = (graph.nodes[key] for key in node.inputs if key in context.uncommitted)
    unseen = [
        other.ref
        for other in staged_inputs
        if isinstance(other, Relation) and session.kind_of(other.ref)
    ]
    with context.scratch() as scratch:
        run = PythonRun(node, session, run_of(context, session, node).incremental, scratch, unseen)
        try:
            with context.wiring.run_python(run) as select:
                staged = _stage(
                    context, session, replace(node, query=replace(node.query, sql=select))
                )
                check_reads(context, node, run.tables)
        except DuckflowError:  # Reading a table too early may be why it has failed.
            check_reads(context, node, run.tables)
            raise
    return replace(staged, fingerprint=replace(staged.fingerprint, sql=redact(node.query.sql)))


def _stage(context: Context, session: Session, node: ModelNode) -> Staged:
    previous = context.fingerprints.get(node.key)
    fingerprint = Fingerprint(
        node.key, node.kind, node.definition, context.inputs(node), ref=node.ref,
        is_view=node.is_view, order=_order(context, node), history=node.keeps_history,
        sql=redact(node.query.sql), origins=node.query.origins,
        in_order=context.needs_order(node) and not node.is_view and not node.keeps_history,
    )  # fmt: skip
    if node.is_view:
        return _view(context, session, node, fingerprint, previous)
    may_append = not (fingerprint.is_ordered or node.keeps_history or node.enforces_contract)
    if (
        previous
        and may_append
        and not previous.is_ordered
        and (added := _added_rows(context, session, node, previous))
    ):
        return _append(session, node, fingerprint, previous, added)
    notes: list[str] = []
    is_increment = run_of(context, session, node).incremental
    sql = (is_increment and node.incremental_sql) or node.query.sql
    select = _typed(session, node, sql, notes)
    if node.keeps_history:
        from duckflow.build.materializations.history import store

        state = store(session, node, select, previous, is_increment, context.project.is_dbt)
        fingerprint = replace(fingerprint, state=state)
    else:
        contracts.create_table(session, node, select)
    if node.enforces_contract:
        contracts.check_foreign_keys(session, node)
    now = checksums.measure(session, node.ref, fingerprint.is_ordered)
    fingerprint = _with_contents(fingerprint, node, now)
    if (
        previous
        and not previous.drift
        and (previous.tables, previous.order) == (fingerprint.tables, fingerprint.order)
    ):
        fingerprint = replace(
            fingerprint, result=previous.result
        )  # An older version may have made it.
    return Staged(fingerprint, "built", now.rows, notes=notes)


def _typed(session: Session, node: ModelNode, sql: str, notes: list[str]) -> str:
    if node.enforces_contract:
        sql = contracts.conforming(session, node, sql)
    if not node.schema:
        return sql
    from duckflow.ingest.casting.guarded import guarded

    typed = guarded(session, sql, node.schema.to_columns())
    notes += typed.notes
    return typed.select


def _order(context: Context, node: ModelNode) -> str:
    fingerprints = (context.fingerprints.get(key) for key in node.inputs if node.query.keeps_order)
    inherited = [
        fingerprint.order for fingerprint in fingerprints if fingerprint and fingerprint.order
    ]
    return digest(node.query.order, inherited) if node.query.order or inherited else ""


def _with_contents(fingerprint: Fingerprint, node: ModelNode, now: Contents) -> Fingerprint:
    result = digest(now, fingerprint.order)
    return replace(fingerprint, result=result, rows=now.rows, tables=[(node.ref, now.total)])


def _view(
    context: Context,
    session: Session,
    node: ModelNode,
    fingerprint: Fingerprint,
    previous: Fingerprint | None,
) -> Staged:
    notes: list[str] = []
    state, select = {}, node.query.sql
    if pin := context.pin_of(node):
        state["pin"], select = pin, pinned(context, session, node)
    select = _typed(session, node, select, notes)
    session.create_view(node.ref, select)
    notes += contracts.check_view(session, node, context.project.is_dbt)
    rows = None
    if node.schema:  # Only reading every value shows that it fits.
        state["casts"], rows = digest(select), checksums.measure(session, node.ref).rows
    fingerprint = replace(
        fingerprint, rows=rows, state={**state, "select": select} if state else {}
    )
    fingerprint = replace(
        fingerprint,
        result=view_result(fingerprint, fingerprint.inputs, context.version(node).volatile),
    )
    added = previous and _added_rows(context, session, node, previous)
    growth = Growth(previous.result, added) if previous and added else None
    return Staged(fingerprint, "built", rows, growth, notes)


def _append(
    session: Session, node: ModelNode, fingerprint: Fingerprint, previous: Fingerprint, added: str
) -> Staged:
    before = Contents(previous.rows or 0, previous.tables[0][1])
    now, query = checksums.append(session, node.ref, added, before)
    growth = Growth(previous.result, query) if query else None
    return Staged(
        _with_contents(fingerprint, node, now), "appended", now.rows - before.rows, growth
    )


@cache
def _row_wise_functions() -> frozenset[str]:
    from duckflow.sql.tree import list_functions

    return list_functions().row_wise


def _added_rows(
    context: Context, session: Session, node: ModelNode, previous: Fingerprint
) -> str | None:
    """The query for the model's new rows, if it is row-wise in inputs that have only grown."""
    gains = context.gains(node, previous)
    if not gains or node.python is not None:
        return None
    from duckflow.ingest.casting.guarded import guarded
    from duckflow.sql.appending import added_rows

    def gains_of(parts: tuple[str, ...]) -> str | None:
        relation = context.project.graph.resolve(parts)
        return gains.get(relation.key) if relation else None

    if QUARANTINE in node.query.sql.lower():  # Its growth is not tracked.
        return None
    added = added_rows(node.query.sql, gains_of, _row_wise_functions())
    try:
        if added and node.schema:
            typed = guarded(session, added, node.schema.to_columns())
            added = typed.select if typed.row_wise else None
        fits = added and session.columns(added) == session.columns(f"from {node.ref.sql}")
    except DataError:  # It names a column as `schema.table.column`, say.
        return None
    return added if fits else None
