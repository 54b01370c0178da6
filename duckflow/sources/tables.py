"""A table of an attached database. It is copied, so that any client can read the view."""

from pathlib import Path

from duckflow.casting.guarded import guarded
from duckflow.core.graph import SourceNode
from duckflow.core.protocols import Queries, Selection, Session, Version
from duckflow.core.quoting import qualified
from duckflow.core.trace import Trace
from duckflow.sources.registry import Surroundings


class TableSource:
    def __init__(self, node: SourceNode, surroundings: Surroundings) -> None:
        self._node = node

    def version(self, previous: Trace | None) -> Version:
        return Version(untracked="it reads a foreign table")

    def select(
        self, session: Session, previous: Trace | None, scratch: Path, scans: int
    ) -> Selection:
        return Selection(copied=self.read_afresh(session, scratch))

    def read_afresh(self, queries: Queries, scratch: Path) -> str:
        select, schema = f"select * from {qualified(self._node.config['table'])}", self._node.schema
        return guarded(queries, select, schema.to_columns()).select if schema else select

    def confirm(self) -> None:
        """A transaction reads one state of the table."""
