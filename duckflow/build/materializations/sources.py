"""Store a source's rows: a view over its files, over a copy in the database, or over both."""

from collections.abc import Mapping
from dataclasses import replace

from duckflow.build.context import Context, Growth, Staged, view_result
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import OWN_SCHEMA, QUARANTINE, Graph, Ref, SourceNode
from duckflow.core.protocols import Session
from duckflow.core.quoting import union_all
from duckflow.state import checksums
from duckflow.state.checksums import Contents


def materialize(context: Context, session: Session, node: SourceNode) -> Staged:
    version, fingerprint = context.version(node), context.fingerprints.get(node.key)
    source = context.sources.get(node.key)
    if source is None:
        return _declared(context, session, node)
    is_seed = node.kind == "seed"
    if not is_seed and not fingerprint and session.kind_of(node.ref) == "table":
        hint = "Give the source another name, or drop the table."
        raise DataError(f"{node.ref.label} is a table that duckflow did not make", hint=hint)
    can_add = (
        fingerprint
        and not fingerprint.drift
        and fingerprint.definition == node.definition
        and not node.hooks
    )
    previous = fingerprint if can_add and not context.request.full_refresh else None
    in_order = _stays_in_order(previous, version.inputs)
    if not in_order and context.needs_order(node):
        previous, in_order = None, True
    copy = (
        node.ref if is_seed else Ref(OWN_SCHEMA, f"{context.project.target.layout}rows:{node.name}")
    )
    quarantine = node.ref.suffixed(QUARANTINE)
    with context.scratch() as scratch:
        selection = source.select(session, previous, scratch, _scans(context, node.key))
        if (
            fingerprint
            and fingerprint.history
            and not selection.history
            and not context.request.full_refresh
        ):
            hint = f"To drop them: build --full-refresh --select {node.name}"
            raise DataError(f"{node.name} holds rows that it could not read again", hint=hint)
        previous = (fingerprint if selection.history else previous) if selection.adds else None
        tables = dict(previous.tables) if previous else {}
        sizes = dict(previous.sizes) if previous else {}
        added = []
        for role, ref, select in (
            ("copy", copy, selection.copied),
            ("bad", quarantine, selection.quarantined),
        ):
            if select:
                context.ownership.claim(session, ref)
            if select and ref in tables:
                now, query = checksums.append(
                    session, ref, select, Contents(sizes[role], tables[ref])
                )
            elif select:
                session.create_table(ref, select)
                now, query = checksums.measure(session, ref), f"select * from {ref.sql}"
            else:
                if not previous and fingerprint and ref in dict(fingerprint.tables):
                    session.drop(ref)
                continue
            sizes[role], tables[ref] = now
            added += [query] if role == "copy" else []
    source.confirm()
    if not is_seed:
        direct = _sized(context, session, node, selection.direct, selection.direct_rows)
        parts = [f"select * from {copy.sql}" if copy in tables else None, direct]
        session.create_view(node.ref, union_all(filter(None, parts)))

    rows = sizes.get("copy", 0) + selection.direct_rows
    # A file's digest tells more than a sum of rows, which would hide a change in their order.
    basis = list(tables.values()) if version.volatile else sorted(version.inputs.items())
    new = Fingerprint(
        node.key, node.kind, node.definition, context.inputs(node), digest(node.definition, basis),
        rows, node.ref, is_view=not is_seed, tables=list(tables.items()), history=selection.history,
        notes=[selection.warning] if selection.warning else [],
        state=selection.state, sizes=sizes, in_order=in_order or not previous,
    )  # fmt: skip
    if fingerprint and version.volatile and fingerprint.is_repeated_by(new):
        new = replace(new, result=fingerprint.result)
    if not previous:
        return Staged(new, "built", rows, notes=selection.notes)
    if new.result == previous.result:
        return Staged(new, "unchanged", rows)
    if selection.direct_added:
        new_rows = rows - (previous.rows or 0)
        added.append(_sized(context, session, node, selection.direct_added, new_rows))
    queries = [query for query in added if query]
    growth = Growth(previous.result, union_all(queries)) if queries and queries == added else None
    return Staged(new, "appended", rows - (previous.rows or 0), growth, selection.notes)


def _stays_in_order(previous: Fingerprint | None, files: Mapping[str, str]) -> bool:
    """Appended rows come last, where a first build would put them only if their files do."""
    return not previous or (
        previous.in_order and list(files)[: len(previous.inputs)] == list(previous.inputs)
    )


def _declared(context: Context, session: Session, node: SourceNode) -> Staged:
    if not node.may_be_absent and not session.kind_of(node.ref):
        hint = "Give the source a `path`, or create the table."
        raise DataError(f"{node.name} has no `path`, and the database has no such table", hint=hint)
    fingerprint = Fingerprint(node.key, node.kind, node.definition, context.inputs(node))
    result = view_result(fingerprint, fingerprint.inputs, context.version(node).volatile)
    return Staged(replace(fingerprint, result=result), "unchanged")


def _sized(
    context: Context, session: Session, node: SourceNode, select: str | None, rows: int
) -> str | None:
    """DuckDB takes any CSV file for 42 rows, and would build a join's hash table from millions.

    A branch that gives no row tells the planner better. It is added only where the source may be
    joined, because it makes a plain copy of the rows run on one thread.
    """
    if not select or "read_csv(" not in select:
        return select
    graph = context.project.graph
    if all(len(graph.nodes[key].inputs) < 2 for key in _readers(graph, node.key)):
        return select
    nulls = ", ".join("NULL" for _ in session.columns(select))
    return union_all([select, f"select {nulls} from range({rows}) limit (select 0)"])


def _readers(graph: Graph, key: str) -> set[str]:
    """All that read the source, directly or through views."""
    views = graph.reach_through_views([key], graph.dependents.__getitem__)
    return {dependent for view in views for dependent in graph.dependents[view]}


def _scans(context: Context, key: str) -> int:
    """How many queries of a full build read the source, directly or through views."""
    graph = context.project.graph
    readers = (reader for reader in _readers(graph, key) if not graph.is_view(reader))
    # The tests that are declared on one relation share a scan.
    return len({getattr(graph.nodes[reader], "owner", None) or reader for reader in readers})
