"""Report, or on request remove, what belongs to no node any more."""

from duckflow.build.context import Context
from duckflow.core.fingerprint import Trace, rejection_key
from duckflow.core.graph import OWN_SCHEMA, Ref
from duckflow.core.project import Target
from duckflow.state.ownership import place_of

_PRUNED = "removed, as no model makes them: {}"
_LEFT = "no model makes these any more: {}; `build --prune` removes them"
_LEFT_WITH_HISTORY = (
    "no model makes these any more, but they hold history: {}; "
    "`build --prune --full-refresh` removes them"
)


def prune(context: Context) -> list[str]:
    """The notes for the report."""
    nodes, request, target = context.project.graph.nodes, context.request, context.project.target
    orphans = [
        trace
        for key, trace in context.traces.items()
        if key.removeprefix(rejection_key("")) not in nodes and trace.kind != "environment"
    ]
    if not orphans:
        return []
    kept = (trace for key, trace in context.traces.items() if key in nodes)
    spared = {place_of(target, ref) for trace in kept for ref in trace.refs}
    spared |= context.ownership.others.keys()
    gone: list[Trace] = []
    hidden: list[Trace] = []
    named: dict[str, list[str]] = {_PRUNED: [], _LEFT: [], _LEFT_WITH_HISTORY: []}
    for trace in orphans:
        if not trace.ref or place_of(target, trace.ref) in spared:
            gone.append(trace)
        elif trace.ref.schema == OWN_SCHEMA:
            hidden.append(trace)
        elif trace.damage:  # What has its name now is someone else's.
            gone.append(trace)
            spared |= {
                place_of(target, ref) for ref in (trace.refs if trace.history else [trace.ref])
            }
        elif request.prune and (request.full_refresh or not trace.history):
            gone.append(trace)
            named[_PRUNED].append(_label(target, trace.ref))
        else:
            named[_LEFT_WITH_HISTORY if trace.history else _LEFT].append(_label(target, trace.ref))
    # A view that is left, or that failed to be rebuilt, may still read a hidden table.
    going = {trace.key for trace in gone}
    read = {
        key for t in context.traces.values() if t.is_view and t.key not in going for key in t.inputs
    }
    gone += [trace for trace in hidden if trace.key not in read]
    if gone:
        _remove(context, gone, spared)
    return [note.format(", ".join(sorted(names))) for note, names in named.items() if names]


def _remove(context: Context, traces: list[Trace], spared: set[Ref]) -> None:
    session, target = context.wiring.engine.session(), context.project.target
    refs = [ref for trace in traces for ref in trace.refs if place_of(target, ref) not in spared]
    for ref in refs:  # One transaction writes to one database.
        if (alias := place_of(target, ref).database) and session.kind_of(ref):
            session.attach_for_writing(alias)
            session.drop(ref)
    with session.transaction():
        for ref in refs:
            session.drop(ref)
        for trace in traces:
            context.forget(trace.key)


def _label(target: Target, ref: Ref) -> str:
    return f"{ref.database}.{ref.label}" if place_of(target, ref).database else ref.label
