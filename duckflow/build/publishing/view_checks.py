"""Before a commit: the published views that it changes, and that it has not made again."""

import os
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple, TypeVar

from duckflow.build.context import Context
from duckflow.build.published_views import PublishedViews
from duckflow.build.publishing.transaction import Transaction
from duckflow.build.reasons import standing_result
from duckflow.core.errors import DataError, EngineError
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import Relation, TestNode
from duckflow.core.protocols import Session
from duckflow.state.checksums import measure

T = TypeVar("T")


class AffectedViews(NamedTuple):
    broken: list[tuple[Relation, DataError]]  # They did bind, and would no longer.
    tests: list[TestNode]  # Those on the others, and on the ones that were made again.


def affected_views(
    context: Context, views: PublishedViews, transaction: Transaction, written_next: Collection[str]
) -> AffectedViews:
    """`written_next` are the relations of the group's later transactions."""
    graph, session = context.project.graph, context.engine.session()
    broken, tests = [], {}
    for key in graph.in_order(views.above(transaction.changed)):
        node, is_staged = graph.relation(key), key in transaction.versions
        has_old_sql = not is_staged and views.is_edited(key)
        if not is_staged:
            unknown = os.urandom(12).hex()
            context.results[key] = unknown if has_old_sql else standing_result(context, node)
            if error := _error_in_view(session, views.fingerprints[key]):
                # A later transaction may be what makes it fit again.
                mending = (k for k in views.under([key]) if not views.can_refresh(k))
                if _did_bind(session, views.fingerprints[key]) and not any(
                    k in written_next for k in mending
                ):
                    hint = f"Change it to fit, and build it with what it reads: --select +{key}"
                    broken.append(
                        (node, DataError(f"the published view would break: {error}", hint=hint))
                    )
                continue
        for test in map(graph.nodes.__getitem__, graph.dependents[key]):
            if not isinstance(test, TestNode) or test.key not in context.request.guards:
                continue
            # A new test may be about columns that are not published yet.
            if not (has_old_sql and _error_in(session.columns, test.query.sql)):
                tests[test.key] = test
    return AffectedViews(broken, list(tests.values()))


def _error_in_view(session: Session, published: Fingerprint) -> EngineError | None:
    """One with a schema is read in full: its casts were chosen for other rows."""
    if not published.ref:
        return None
    if published.view and published.view.casts:
        return _error_in(partial(measure, session), published.ref)
    return _error_in(session.columns, f"from {published.ref.sql}")


def _did_bind(session: Session, published: Fingerprint) -> bool:
    return bool(
        published.ref and not _error_in(session.rows_apart, f"from {published.ref.sql} limit 0")
    )


def _error_in(run: Callable[[T], object], argument: T) -> EngineError | None:
    try:
        run(argument)
    except EngineError as error:
        return error
    return None
