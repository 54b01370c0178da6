"""Keep the rows of a version that was not published, as `NAME__failed`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from duckflow.build.context import Context
from duckflow.core.errors import EngineError
from duckflow.core.fingerprint import Fingerprint, digest, rejection_key
from duckflow.core.graph import OWN_SCHEMA, Ref, Relation, TestNode
from duckflow.core.protocols import Session
from duckflow.state.checksums import measure
from duckflow.state.ownership import place_of, places_in

FAILED_SUFFIX = "__failed"


@dataclass(frozen=True)
class RejectedRows:
    select: str
    as_view: bool = False


def set_aside(context: Context, session: Session, node: Relation) -> RejectedRows | None:
    """Get its rows out of the transaction that is to be rolled back."""
    if node.ref.schema == OWN_SCHEMA and node.kind == "source":
        return None  # A quoted path, whose file can be queried.
    try:
        path = context.scratch_root / digest(node.key)
        return RejectedRows(session.set_aside(f"from {node.ref.sql}", path))
    except EngineError:  # It cannot be read, or an error has ended the transaction.
        return None


def record_rejection(
    context: Context,
    session: Session,
    node: Relation,
    rows: RejectedRows | None,
    tests: Sequence[str],
) -> Ref | None:
    """`tests` are the keys of those that held it back. Where its rows now are."""
    marker = Fingerprint(rejection_key(node.key), "rejected", failed_tests=tests)
    if alias := place_of(context.project.target, node.ref).database:
        session.attach_for_writing(alias)
    with session.transaction():
        drop_rejected(context, session, node.key)
        if rows and rows.as_view:
            session.create_view(ref := _free_name(context, session, node), rows.select)
            marker = replace(marker, ref=ref, is_view=True)
        elif rows:
            session.create_table(ref := _free_name(context, session, node), rows.select)
            marker = replace(marker, ref=ref, tables=[(ref, measure(session, ref).total)])
        context.record([marker])
    return marker.ref


def record_failures(context: Context, tests: Iterable[TestNode]) -> None:
    """They run again until they pass. A unit test says nothing of the data."""
    markers = []
    for test in tests:
        keys = [] if test.unit else [test.key]
        markers.append(Fingerprint(rejection_key(test.key), "rejected", failed_tests=keys))
    context.record(markers)


def record_errors(context: Context, nodes: Iterable[Relation]) -> None:
    """A checked model that cannot be built may have met the very rows that its checks are for."""
    graph = context.project.graph
    for node in nodes:
        is_tested = any(graph.nodes[key].kind == "test" for key in graph.dependents[node.key])
        if node.kind != "source" and (is_tested or node.enforces_contract or node.schema):
            key = rejection_key(node.key)
            marker = context.fingerprints.get(key) or Fingerprint(key, "rejected")
            context.record([replace(marker, failed_tests=[node.key])])


def drop_rejected(context: Context, session: Session, key: str) -> None:
    """Not a table that a model or a user has put in its place."""
    if marker := context.fingerprints.get(rejection_key(key)):
        place = marker.ref and place_of(context.project.target, marker.ref)
        with session.transaction():
            if marker.ref and not marker.drift and place not in places_in(context.project):
                session.drop(marker.ref)
            context.forget(marker.key)


def failing_tests(context: Context) -> set[str]:
    """The keys of the tests and checked models that have failed, and not passed since."""
    nodes = context.project.graph.nodes  # What a deleted model has left holds nothing back.
    markers = filter(None, (context.fingerprints.get(rejection_key(key)) for key in nodes))
    return {key for marker in markers for key in marker.failed_tests} & nodes.keys()


def _free_name(context: Context, session: Session, node: Relation) -> Ref:
    taken = places_in(context.project)
    names = (node.ref.suffixed(FAILED_SUFFIX + f"_{n}" * (n > 1)) for n in count(1))
    target = context.project.target
    return next(
        ref for ref in names if not session.kind_of(ref) and place_of(target, ref) not in taken
    )
