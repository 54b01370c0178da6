"""Keep the traces true of the database: damage done by others, and what deleted nodes leave."""

import os
from dataclasses import replace

from duckflow.build.contents import measure
from duckflow.build.context import Context
from duckflow.core.graph import OWN_SCHEMA, Ref
from duckflow.core.project import Target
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
    intact = [(t, t.ref) for t in context.traces.values() if t.ref and not t.damage]
    if not intact:
        return
    session, target = engine.session(), context.project.target
    altered_views = {_place(target, ref) for ref in engine.altered_views()}
    damaged = [
        replace(trace, damage=damage, result=os.urandom(12).hex())
        for trace, ref in intact
        if (damage := _damage(session, trace, _place(target, ref) in altered_views))
    ]
    if damaged:
        session.record(damaged)
        context.traces.update((trace.key, trace) for trace in damaged)


def _damage(session: Session, trace: Trace, is_altered_view: bool) -> str:
    if trace.is_view and trace.ref:
        if session.kind_of(trace.ref) != "view":
            return "its view was removed"
        if is_altered_view:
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
    target = context.project.target
    spared = {
        _place(target, trace.ref)
        for key, trace in context.traces.items()
        if trace.ref and key in nodes
    }
    gone: list[Trace] = []
    hidden: list[Trace] = []
    named: dict[str, list[str]] = {_PRUNED: [], _LEFT: [], _LEFT_WITH_HISTORY: []}
    for trace in orphans:
        if not trace.ref or _place(target, trace.ref) in spared:
            gone.append(trace)
        elif trace.damage.endswith("removed"):
            gone.append(trace)
            spared.add(_place(target, trace.ref))  # What has its name now is someone else's.
        elif trace.ref.schema == OWN_SCHEMA:
            hidden.append(trace)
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
        _remove(context.wiring.engine.session(), target, gone, spared)
    return [note.format(", ".join(sorted(names))) for note, names in named.items() if names]


def _remove(session: Session, target: Target, traces: list[Trace], spared: set[Ref]) -> None:
    made = (ref for trace in traces for ref in (trace.ref, *dict(trace.tables)) if ref)
    refs = [ref for ref in made if _place(target, ref) not in spared]
    for ref in refs:  # One transaction writes to one database.
        if (alias := _place(target, ref).database) and session.kind_of(ref):
            session.attach_for_writing(alias)
            session.drop(ref)
    with session.transaction():
        for ref in refs:
            session.drop(ref)
        for trace in traces:
            session.forget(trace.key)


def _place(target: Target, ref: Ref) -> Ref:
    """The same for all spellings of one table. It has a `database` only if that is attached."""
    alias = (ref.database or "").lower()
    return Ref(ref.schema.lower(), ref.name.lower(), alias if target.attachment(alias) else None)


def _label(target: Target, ref: Ref) -> str:
    return f"{ref.database}.{ref.label}" if _place(target, ref).database else ref.label
