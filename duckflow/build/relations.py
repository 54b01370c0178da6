"""Every relation is built the same way: stage, test, publish and record, in one transaction."""

import time
from collections.abc import Callable
from dataclasses import replace

from duckflow.build import late
from duckflow.build.blame import problems_of
from duckflow.build.context import Context, Staged
from duckflow.build.contracts import persist_docs
from duckflow.build.hooks import NodeHooks
from duckflow.build.models import stage_model
from duckflow.build.plan import Job, rejection_key, standing_result
from duckflow.build.reasons import UNCHANGED, reason_to_run
from duckflow.build.sources import stage_source
from duckflow.build.testing import Verdict, run_tests, store_failures
from duckflow.core.errors import DataError, DuckflowError, EngineError
from duckflow.core.graph import ModelNode, Node, Ref, Relation, SourceNode
from duckflow.core.outcome import Outcome
from duckflow.core.protocols import Session
from duckflow.core.trace import Trace, digest

FAILED_SUFFIX = "__failed"


class _Rejected(Exception):
    """Ends the transaction of a version that has failed a test."""

    def __init__(self, test: str, store: Callable[[Ref], object] | None) -> None:
        self.test, self.store = test, store


def unchanged(context: Context, node: Node) -> Outcome:
    trace = context.traces[node.key]
    notes = tuple(trace.notes)
    return Outcome(
        node.name, node.kind, "unchanged", UNCHANGED, trace.rows, place=node.place, notes=notes
    )


def run_relation(context: Context, job: Job) -> dict[str, Outcome]:
    """The outcomes of the job's node, if it is selected, and of its tests, by key."""
    node = job.node
    if isinstance(node, Relation) and (units := [test for test in job.tests if test.unit]):
        outcomes = run_relation(context, Job(units[0], set(), units))
        if any(outcome.status == "failed" for outcome in outcomes.values()):
            return outcomes
        others = [test for test in job.tests if not test.unit]
        return outcomes | run_relation(context, replace(job, tests=others))
    is_selected = isinstance(node, Relation) and node.key in context.request.selected
    if is_selected and (reason := reason_to_run(context, node)):
        assert isinstance(node, Relation)
        return _rebuild(context, node, job, reason)
    if isinstance(node, Relation):
        context.results[node.key] = standing_result(context, node)
    verdicts = run_tests(context, job.tests, None)
    failed = [each.test.key for each in verdicts if each.outcome.status == "failed"]
    traces = [each.trace for each in verdicts if each.trace]
    if failed or traces or (is_selected and rejection_key(node.key) in context.traces):
        session = context.wiring.engine.session()
        with session.transaction():
            session.record(traces)
            for key in failed:
                session.forget(key)
                context.traces.pop(key, None)
            if is_selected and not failed:
                _drop_rejected(context, session, node)
        context.traces.update((trace.key, trace) for trace in traces)
    store_failures(context, verdicts)
    own = {node.key: unchanged(context, node)} if is_selected else {}
    return own | {each.test.key: each.outcome for each in verdicts}


def _rebuild(context: Context, node: Relation, job: Job, reason: str) -> dict[str, Outcome]:
    context.wiring.listener.started(node.name)
    start, session = time.perf_counter(), context.wiring.engine.session()
    outcome = Outcome(node.name, node.kind, "failed", reason, place=node.place)
    verdicts: list[Verdict] = []
    try:
        _prepare(context, session, node)
        node = late.rendered(context, session, node)
        try:
            staged = _publish(context, session, node, job, verdicts)
            notes = (*staged.notes, *staged.trace.notes)
            outcome = replace(outcome, status=staged.status, rows=staged.rows, notes=notes)
        except _Rejected as rejection:
            kept = _keep_rejected(context, session, node, rejection.store)
            outcome = replace(outcome, reason=f"not published: {rejection.test} failed{kept}")
        store_failures(context, verdicts)
    except (DuckflowError, OSError) as error:
        outcome = replace(outcome, problems=problems_of(context.project, node, error))
    seconds = time.perf_counter() - start - sum(each.outcome.seconds for each in verdicts)
    return {node.key: replace(outcome, seconds=seconds)} | {v.test.key: v.outcome for v in verdicts}


def _publish(
    context: Context, session: Session, node: Relation, job: Job, verdicts: list[Verdict]
) -> Staged:
    """The tests' verdicts are added to `verdicts`, whether or not this raises."""
    hooks = NodeHooks(context, session, node)
    hooks.run(is_after=False, in_transaction=False)
    with session.transaction():
        hooks.run(is_after=False, in_transaction=True)
        staged = _stage(context, session, node)
        staged = hooks.finish(replace(staged, trace=late.with_what_it_read(staged.trace, node)))
        persist_docs(session, node)
        verdicts += run_tests(context, job.tests, staged)
        _confirm_files(context, node)
        for verdict in verdicts:
            if verdict.outcome.status == "failed":
                raise _Rejected(verdict.test.name, _set_aside(context, session, node, staged))
        traces = [staged.trace, *_former(context, node), *_displaced(context, node)]
        traces += [verdict.trace for verdict in verdicts if verdict.trace]
        session.record(traces)
        _drop_rejected(context, session, node)
    context.traces.update((trace.key, trace) for trace in traces)
    staged = hooks.after_commit(staged)
    context.results[node.key] = staged.trace.result
    if staged.growth:
        context.growth[node.key] = staged.growth
    return staged


def _prepare(context: Context, session: Session, node: Relation) -> None:
    for key in node.inputs:
        parent = context.project.graph.nodes[key]
        if (
            key not in context.traces
            and isinstance(parent, Relation)
            and not session.kind_of(parent.ref)
        ):
            hint = f"Select it too: --select +{node.name}"
            raise DataError(f"it reads {parent.name}, which has not been built", hint=hint)
    _protect_history(context, node)
    context.version(node)
    if not isinstance(node, SourceNode) or node.key in context.sources:
        session.create_schema(node.ref)


def _protect_history(context: Context, node: Relation) -> None:
    """Whichever node built the table, only one that adds to it may take it over unasked."""
    keeper = context.histories.get(node.ref.sql.lower())
    is_own_source = isinstance(node, SourceNode) and keeper == node.key
    adds = is_own_source or (isinstance(node, ModelNode) and node.keeps_history)
    if keeper and not adds and not context.request.full_refresh:
        raise DataError(
            f"{node.ref.label} holds history, which building {node.name} as it is now would drop",
            hint=f"If that is meant, run: duckflow build --select {node.name} --full-refresh",
        )


def _stage(context: Context, session: Session, node: Relation) -> Staged:
    if isinstance(node, ModelNode):
        return stage_model(context, session, node)
    assert isinstance(node, SourceNode)
    return stage_source(context, session, node)


def _confirm_files(context: Context, node: Relation) -> None:
    """A table must not be published if files that it read in place have changed meanwhile."""
    graph = context.project.graph
    in_place = [
        k
        for k in context.sources
        if k in context.traces and context.traces[k].state.get("in_place")
    ]
    if in_place and not graph.is_view(node.key):
        for key in graph.read_by([node.key]).intersection(in_place):
            context.sources[key].confirm()


def _former(context: Context, node: Relation) -> list[Trace]:
    """A table that the node has left for another name stays known, so that it can be pruned."""
    trace = context.traces.get(node.key)
    if not trace or not trace.ref or trace.ref == node.ref:
        return []
    tables = [each for each in trace.tables if each[0] == trace.ref]
    return [replace(trace, key=f"former:{trace.ref.label}", tables=tables)]


def _displaced(context: Context, node: Relation) -> list[Trace]:
    """An unselected model that last had the table would still take it for its own."""
    key = context.unselected_tables.get(node.ref.sql.lower())
    if key is None or node.kind == "source":
        return []
    return [replace(context.traces[key], damage=f"its table was replaced by {node.name}")]


def _set_aside(
    context: Context, session: Session, node: Relation, staged: Staged
) -> Callable[[Ref], object] | None:
    """Get the staged version out of its transaction; a function that stores it under a name."""
    if isinstance(node, ModelNode) and node.is_view:
        return lambda ref: session.create_view(
            ref, staged.trace.state.get("select", node.query.sql)
        )
    if isinstance(node, SourceNode) and node.key not in context.sources:
        return None  # It is someone else's table.
    try:
        path = context.scratch_root / digest(node.key)
        select = session.set_aside(f"from {node.ref.sql}", path)
    except EngineError:  # A test that could not be run has ended the transaction.
        return None
    return lambda ref: session.create_table(ref, select)


def _keep_rejected(
    context: Context, session: Session, node: Relation, keep: Callable[[Ref], object] | None
) -> str:
    if keep is None:
        return ""
    marker = Trace(rejection_key(node.key), "rejected", ref=node.ref.suffixed(FAILED_SUFFIX))
    assert marker.ref
    with session.transaction():
        keep(marker.ref)
        session.record([marker])
    context.traces[marker.key] = marker
    return f"; see {marker.ref.label}"


def _drop_rejected(context: Context, session: Session, node: Node) -> None:
    marker = context.traces.pop(rejection_key(node.key), None)
    if marker and marker.ref:
        session.drop(marker.ref)
        session.forget(marker.key)
