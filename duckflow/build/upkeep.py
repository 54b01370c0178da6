"""Keep the traces true of the database: damage done by others, and what deleted nodes leave."""

import os
from dataclasses import replace

from duckflow.build.contents import measure
from duckflow.build.context import Context
from duckflow.core.graph import OWN_SCHEMA, Ref, Relation
from duckflow.core.protocols import Session
from duckflow.core.trace import Trace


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
    in_use = {_folded(node.ref) for node in nodes.values() if isinstance(node, Relation)}
    visible = [
        t for t in orphans if t.ref and t.ref.schema != OWN_SCHEMA and _folded(t.ref) not in in_use
    ]
    kept = [t for t in visible if not request.prune or (t.history and not request.full_refresh)]
    kept = [trace for trace in kept if not trace.damage.endswith("removed")]
    # A view that stays may read the copy of a quoted path.
    gone = [
        t for t in orphans if t not in kept and not (kept and t.ref and t.ref.schema == OWN_SCHEMA)
    ]
    if gone:
        session = context.wiring.engine.session()
        with session.transaction():
            for trace in gone:
                for ref in filter(None, [trace.ref, *dict(trace.tables)]):
                    if _folded(ref) not in in_use:
                        session.drop(ref)
                session.forget(trace.key)
    groups = {
        "removed, as no model makes them: {}": [
            t for t in visible if t not in kept and request.prune
        ],
        "no model makes these any more: {}; `build --prune` removes them": [
            t for t in kept if not t.history
        ],
        "no model makes these any more, but they hold history: {}; "
        "`build --prune --full-refresh` removes them": [t for t in kept if t.history],
    }
    return [
        note.format(", ".join(sorted(trace.ref.label for trace in traces if trace.ref)))
        for note, traces in groups.items()
        if traces
    ]


def _folded(ref: Ref) -> tuple[str, str]:
    return ref.schema.lower(), ref.name.lower()
