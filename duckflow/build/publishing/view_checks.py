"""Before a commit: the published views that it changes, and that it has not made again."""

import os
from collections.abc import Callable, Collection
from typing import NamedTuple

from duckflow.build.context import Context
from duckflow.build.published_views import PublishedViews
from duckflow.build.publishing.transaction import Transaction
from duckflow.build.reasons import standing_result
from duckflow.core.errors import DataError, EngineError
from duckflow.core.fingerprint import rejection_key
from duckflow.core.graph import Relation, TestNode


class AffectedViews(NamedTuple):
    broken: list[tuple[Relation, DataError]]  # They did bind, and would no longer.
    tests: list[TestNode]  # Those on the others, and on the ones that were made again.


def affected_views(
    context: Context, views: PublishedViews, transaction: Transaction, rebuilt_next: Collection[str]
) -> AffectedViews:
    """A view in `rebuilt_next` gets new SQL in the next transaction, so it need not bind."""
    graph, session = context.project.graph, context.engine.session()
    broken, tests = [], {}
    for key in graph.in_order(views.above(transaction.changed)):
        node, is_staged = graph.relation(key), key in transaction.versions
        has_old_sql = not is_staged and views.is_edited(key)
        if not is_staged:
            unknown = os.urandom(12).hex()
            context.results[key] = unknown if has_old_sql else standing_result(context, node)
            ref = context.fingerprints[key].ref
            if ref and (error := _error_in(session.columns, f"from {ref.sql}")):
                did_bind = not _error_in(session.rows_apart, f"from {ref.sql} limit 0")
                if did_bind and key not in rebuilt_next:
                    hint = f"Change it to fit, and build it with what it reads: --select +{key}"
                    broken.append(
                        (node, DataError(f"the published view would break: {error}", hint=hint))
                    )
                continue
        for test in map(graph.nodes.__getitem__, graph.dependents[key]):
            # A test that has never run may be about SQL that is not published yet.
            has_run = (
                test.key in context.fingerprints or rejection_key(test.key) in context.fingerprints
            )
            is_guard = test.key in context.request.guards and (has_run or not has_old_sql)
            if is_guard and isinstance(test, TestNode):
                tests[test.key] = test
    return AffectedViews(broken, list(tests.values()))


def _error_in(run: Callable[[str], object], sql: str) -> EngineError | None:
    try:
        run(sql)
    except EngineError as error:
        return error
    return None
