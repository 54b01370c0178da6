"""Keep the traces true of the database: damage done by others, and what deleted nodes leave."""

import os
from dataclasses import replace

from duckflow.build.contents import measure
from duckflow.build.context import Context
from duckflow.core.graph import OWN_SCHEMA, Ref
from duckflow.core.protocols import Session
from duckflow.core.trace import Trace

_PRUNED = "removed, as no model makes them: {}"
_LEFT = "no model makes these any more: {}; `build --prune` removes them"
_LEFT_WITH_HISTORY = (
    "no model makes these any more, but they hold history: {}; "
    "`build --prune --full-refresh` removes them"
)


def find_damage(context: Context) -> None:
    """Mark the traces whose tables or views are no longer as they were built."""
    engine = context.wiring.engine
    intact = [trace for trace in context.traces.values() if trace.ref and not trace.damage]
    if not intact:
        return
    session, altered_views = engine.session(), engine.altered_views()
    damaged = [
        replace(trace, damage=damage, result=os.urandom(12).hex())
        for trace in intact
        if (damage := _damage(session, trace, altered_views))
    ]
    if damaged:
        session.record(damaged)
        context.traces.update((trace.key, trace) for trace in damaged)


def _damage(session: Session, trace: Trace, altered_views: set[Ref]) -> str:
    if trace.is_view and trace.ref:
        if session.kind_of(trace.ref) != "view":
            return "its view was removed"
        if trace.ref._replace(database=None) in altered_views:
            return "its view was altered"
    for ref, total in trace.tables:
        if session.kind_of(ref) != "table":
            return "its table was removed"
        if measure(session, ref, bool(trace.order)).total != total:
            return "its table was altered"
    return ""


def sweep(context: Context) -> list[str]:
    """Report, or with `prune` remove, what belongs to no node any more."""
    nodes, request = context.project.graph.nodes, context.request
    orphans = [t for key, t in context.traces.items() if key.removeprefix("rejected:") not in nodes]
    if not orphans:
        return []
    taken_over = {_folded(t.ref) for key, t in context.traces.items() if key in nodes and t.ref}
    gone: list[Trace] = []
    hidden: list[Trace] = []
    named: dict[str, list[str]] = {_PRUNED: [], _LEFT: [], _LEFT_WITH_HISTORY: []}
    for trace in orphans:
        if not trace.ref or _folded(trace.ref) in taken_over or trace.damage.endswith("removed"):
            gone.append(trace)
        elif trace.ref.schema == OWN_SCHEMA:
            hidden.append(trace)
        elif request.prune and (request.full_refresh or not trace.history):
            gone.append(trace)
            named[_PRUNED].append(trace.ref.label)
        else:
            named[_LEFT_WITH_HISTORY if trace.history else _LEFT].append(trace.ref.label)
    # A view that is left, or that failed to be rebuilt, may still read a hidden table.
    going = {trace.key for trace in gone}
    read = {
        key for t in context.traces.values() if t.is_view and t.key not in going for key in t.inputs
    }
    gone += [trace for trace in hidden if trace.key not in read]
    if gone:
        _remove(context.wiring.engine.session(), gone, taken_over)
    return [note.format(", ".join(sorted(names))) for note, names in named.items() if names]


def _remove(session: Session, traces: list[Trace], spared: set[tuple[str, str]]) -> None:
    with session.transaction():
        for trace in traces:
            for ref in filter(None, [trace.ref, *dict(trace.tables)]):
                if _folded(ref) not in spared:
                    session.drop(ref)
            session.forget(trace.key)


def _folded(ref: Ref) -> tuple[str, str]:
    return ref.schema.lower(), ref.name.lower()
