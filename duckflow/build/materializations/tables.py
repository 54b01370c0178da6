"""A table: built again, or added to where its inputs have only gained rows."""

from duckflow.build.context import Growth, Staged
from duckflow.build.materializations import contracts
from duckflow.build.materializations.base import ModelBuild
from duckflow.state import checksums


def materialize(build: ModelBuild) -> Staged:
    node, previous = build.node, build.previous
    may_append = not (build.fingerprint.is_ordered or node.enforces_contract)
    if may_append and previous and not previous.is_ordered and (added := build.added_rows()):
        before = checksums.Contents(previous.rows or 0, previous.tables[0][1])
        now, query = checksums.append(build.session, node.ref, added, before)
        growth = Growth(previous.result, query) if query else None
        return Staged(build.with_contents(now), "appended", now.rows - before.rows, growth)
    contracts.create_table(build.session, node, build.typed(node.query.sql))
    return build.staged_table()
