"""Materialise a model: as a view, as a table, or by adding to the table that it has."""

from dataclasses import replace
from functools import cache

from duckflow.build import contents, contracts
from duckflow.build.contents import Contents
from duckflow.build.context import Context, Growth, Staged, view_result
from duckflow.build.late import run_of
from duckflow.core.errors import DataError
from duckflow.core.graph import QUARANTINE, ModelNode
from duckflow.core.protocols import Session
from duckflow.core.secrets import redact
from duckflow.core.trace import Trace, digest


def stage_model(context: Context, session: Session, node: ModelNode) -> Staged:
    if node.python is None:
        return _stage(context, session, node)
    is_incremental = run_of(context, session, node).incremental
    with (
        context.scratch() as scratch,
        context.wiring.run_python(node, session, is_incremental, scratch) as select,
    ):
        staged = _stage(context, session, replace(node, query=replace(node.query, sql=select)))
    return replace(staged, trace=replace(staged.trace, sql=redact(node.query.sql)))


def _stage(context: Context, session: Session, node: ModelNode) -> Staged:
    previous = context.traces.get(node.key)
    trace = Trace(
        node.key, node.kind, node.definition, context.inputs(node), ref=node.ref,
        is_view=node.is_view, order=_order(context, node), history=node.keeps_history,
        sql=redact(node.query.sql), origins=node.query.origins,
    )  # fmt: skip
    if node.is_view:
        return _view(context, session, node, trace, previous)
    may_append = not (trace.order or node.keeps_history or node.enforces_contract)
    if previous and may_append and (added := _added_rows(context, session, node, previous)):
        return _append(session, node, trace, previous, added)
    notes: list[str] = []
    is_increment = run_of(context, session, node).incremental
    sql = (is_increment and node.incremental_sql) or node.query.sql
    select = _typed(session, node, sql, notes)
    if node.keeps_history:
        from duckflow.build.history import store

        state = store(session, node, select, previous, is_increment, context.project.is_dbt)
        trace = replace(trace, state=state)
    else:
        contracts.create_table(session, node, select)
    if node.enforces_contract:
        contracts.check_foreign_keys(session, node)
    now = contents.measure(session, node.ref, bool(trace.order))
    return Staged(_with_contents(trace, node, now), "built", now.rows, notes=notes)


def _typed(session: Session, node: ModelNode, sql: str, notes: list[str]) -> str:
    if node.enforces_contract:
        sql = contracts.conforming(session, node, sql)
    if not node.schema:
        return sql
    from duckflow.casting.guarded import guarded

    typed = guarded(session, sql, node.schema.to_columns())
    notes += typed.notes
    return typed.select


def _order(context: Context, node: ModelNode) -> str:
    traces = (context.traces.get(key) for key in node.inputs if node.query.keeps_order)
    inherited = [trace.order for trace in traces if trace and trace.order]
    return digest(node.query.order, inherited) if node.query.order or inherited else ""


def _with_contents(trace: Trace, node: ModelNode, now: Contents) -> Trace:
    result = digest(now, trace.order)
    return replace(trace, result=result, rows=now.rows, tables=[(node.ref, now.total)])


def _view(
    context: Context, session: Session, node: ModelNode, trace: Trace, previous: Trace | None
) -> Staged:
    notes: list[str] = []
    select = _typed(session, node, node.query.sql, notes)
    session.create_view(node.ref, select)
    notes += contracts.check_view(session, node, context.project.is_dbt)
    # Only reading every value shows that it fits the schema.
    rows = contents.measure(session, node.ref).rows if node.schema else None
    result = view_result(node.definition, trace.inputs, node.query.untracked)
    trace = replace(
        trace, result=result, rows=rows, state={"select": select} if node.schema else {}
    )
    added = previous and _added_rows(context, session, node, previous)
    growth = Growth(previous.result, added) if previous and added else None
    return Staged(trace, "built", rows, growth, notes)


def _append(session: Session, node: ModelNode, trace: Trace, previous: Trace, added: str) -> Staged:
    before = Contents(previous.rows or 0, previous.tables[0][1])
    now, query = contents.append(session, node.ref, added, before)
    growth = Growth(previous.result, query) if query else None
    return Staged(_with_contents(trace, node, now), "appended", now.rows - before.rows, growth)


@cache
def _row_wise_functions() -> frozenset[str]:
    from duckflow.parsing.tree import list_functions

    return list_functions().row_wise


def _added_rows(context: Context, session: Session, node: ModelNode, previous: Trace) -> str | None:
    """The query for the model's new rows, if it is row-wise in inputs that have only grown."""
    gains = context.gains(node, previous)
    if not gains or node.python is not None:
        return None
    from duckflow.casting.guarded import guarded
    from duckflow.parsing.appending import added_rows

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
