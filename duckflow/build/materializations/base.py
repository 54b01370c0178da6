"""What every materialisation of a model is given, and the steps that several of them share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

from duckflow.build.context import Context, Staged
from duckflow.build.materializations import contracts
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import QUARANTINE, ModelNode
from duckflow.core.protocols import Session
from duckflow.state.checksums import Contents, measure


@dataclass
class ModelBuild:
    context: Context
    session: Session  # Its transaction is open.
    node: ModelNode  # Its query is the one to run now.
    previous: Fingerprint | None
    fingerprint: Fingerprint  # The new one, still without a result.
    notes: list[str] = field(default_factory=list)

    def typed(self, select: str) -> str:
        """The query in the types of the model's contract and schema."""
        if self.node.enforces_contract:
            select = contracts.conforming(self.session, self.node, select)
        if not self.node.schema:
            return select
        from duckflow.ingest.casting.guarded import guarded

        typed = guarded(self.session, select, self.node.schema.to_columns())
        self.notes += typed.notes
        return typed.select

    def staged_table(self) -> Staged:
        """Call it once the model's table holds its new rows."""
        if self.node.enforces_contract:
            contracts.check_foreign_keys(self.session, self.node)
        contents = measure(self.session, self.node.ref, self.fingerprint.is_ordered)
        return Staged(self.with_contents(contents), "built", contents.rows, notes=self.notes)

    def with_contents(self, contents: Contents) -> Fingerprint:
        tables, result = [(self.node.ref, contents.total)], digest(contents, self.fingerprint.order)
        new = replace(self.fingerprint, result=result, rows=contents.rows, tables=tables)
        old = self.previous
        return replace(new, result=old.result) if old and old.is_repeated_by(new) else new

    def added_rows(self) -> str | None:
        """The query for the model's new rows, if it is row-wise in inputs that have only grown."""
        node, session = self.node, self.session
        gains = self.previous and self.context.gains(node, self.previous)
        # The growth of a quarantine table is not followed.
        if not gains or node.python is not None or QUARANTINE in node.query.sql.lower():
            return None
        from duckflow.ingest.casting.guarded import guarded
        from duckflow.sql.appending import added_rows

        def gains_of(parts: tuple[str, ...]) -> str | None:
            relation = self.context.project.graph.resolve(parts)
            return gains.get(relation.key) if relation else None

        added = added_rows(node.query.sql, gains_of, _row_wise_functions())
        try:
            if added and node.schema:
                typed = guarded(session, added, node.schema.to_columns())
                added = typed.select if typed.row_wise else None
            fits = added and session.columns(added) == session.columns(f"from {node.ref.sql}")
        except DataError:  # It names a column as `schema.table.column`, say.
            return None
        return added if fits else None


Materialization = Callable[[ModelBuild], Staged]


@cache
def _row_wise_functions() -> frozenset[str]:
    from duckflow.sql.tree import list_functions

    return list_functions().row_wise
