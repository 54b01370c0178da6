"""Run an export, once every test on what it sends has passed."""

import time
from dataclasses import replace

from duckflow.build.blame import problems_of
from duckflow.build.context import Context
from duckflow.build.plan import Job
from duckflow.build.reasons import reason_to_run
from duckflow.build.relations import unchanged
from duckflow.core.errors import DataError, DuckflowError
from duckflow.core.graph import ExportNode, Relation, TestNode
from duckflow.core.outcome import Outcome
from duckflow.core.protocols import Receipt, Session, Shipment
from duckflow.core.quoting import identifier, may_have_subquery, subquery
from duckflow.core.trace import Trace


def run_export(context: Context, job: Job) -> Outcome:
    node = job.node
    assert isinstance(node, ExportNode)
    reason = reason_to_run(context, node)
    if not reason:
        return unchanged(context, node)
    outcome = Outcome(node.name, "export", "failed", reason, place=node.place)
    for test in job.tests:
        if not _has_passed(context, test):
            return replace(
                outcome, status="skipped", reason=f"{test.name} has not passed on this data"
            )
    context.wiring.listener.started(node.name)
    start, session = time.perf_counter(), context.wiring.engine.session()
    try:
        receipt = _deliver(context, session, node)
        trace = Trace(
            node.key, "export", node.definition, context.inputs(node), state=receipt.state
        )
        session.record([trace])
        context.traces[node.key] = trace
        outcome = replace(
            outcome, status=receipt.status, rows=receipt.rows, notes=tuple(receipt.notes)
        )
    except (DuckflowError, OSError) as error:
        outcome = replace(outcome, problems=problems_of(context.project, node, error))
    return replace(outcome, seconds=time.perf_counter() - start)


def _has_passed(context: Context, test: TestNode) -> bool:
    trace = context.traces.get(test.key)
    if trace is None or trace.definition != test.definition:
        return False
    try:
        return trace.inputs == context.inputs(test)
    except (DuckflowError, OSError):
        return False


def _deliver(context: Context, session: Session, node: ExportNode) -> Receipt:
    export, previous = context.wiring.open_export(node), context.traces.get(node.key)
    mode = node.config.get("mode")
    if mode in ("error", "ignore") and export.exists(session):
        if mode == "error":
            raise DataError(f"{node.name}: the destination exists, and its `mode` is error")
        return Receipt(0, "unchanged", ["left as it is, because its `mode` is ignore"])
    shipment = _shipment(context, session, node, previous)
    if node.config.get("protect_from_empty") and not session.rows(
        f"from {subquery(shipment.select)} limit 1"
    ):
        raise DataError(f"{node.name}: there are no rows, and `protect_from_empty` is set")
    try:
        export.stage(session, shipment, previous)
        return export.publish(session)
    finally:
        export.discard(session)


def _shipment(
    context: Context, session: Session, node: ExportNode, previous: Trace | None
) -> Shipment:
    model = context.project.graph.nodes[node.inputs[0]]
    assert isinstance(model, Relation)
    where = f" where {subquery(node.config['where'])}" if node.config.get("where") else ""
    select = node.query.sql
    gains = context.gains(node, previous) if previous and not may_have_subquery(where) else None
    added = gains and gains.get(model.key)
    trace = context.traces.get(model.key)
    return Shipment(
        select,
        session.columns(select),
        trace.order if trace else "",
        model.ref if trace and model.ref in dict(trace.tables) and not where else None,
        f"select * from {subquery(added)} as {identifier(model.ref.name)}{where}"
        if added
        else None,
    )
