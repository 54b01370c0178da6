"""A table of the cluster's own catalog."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import SourceNode
from duckflow.core.protocols import Queries, Selection, Session, Version
from duckflow.core.quoting import subquery
from duckflow.engines.spark.transfers import ClusterSession, Dataset


class CatalogTable:
    """Nothing tells when it has changed, so what reads it always runs."""

    def __init__(self, node: SourceNode, parts: Sequence[str]) -> None:
        self._node = node
        self._name = ".".join("`" + part.replace("`", "``") + "`" for part in parts)

    def version(self, previous: Fingerprint | None) -> Version:
        return Version({"the cluster's catalog": os.urandom(8).hex()})

    def select(
        self, session: Session, previous: Fingerprint | None, scratch: Path, scans: int
    ) -> Selection:
        select = self.read_afresh(session, scratch)
        [(rows,)] = session.rows(f"select count(*) from {subquery(select)}")
        return Selection(direct=select, direct_rows=rows)

    def read_afresh(self, queries: Queries, scratch: Path) -> str:
        from duckflow.sources.typed_rows import under_guards

        select = cast(ClusterSession, queries).described(Dataset("table", (self._name,), ()))
        return under_guards(queries, select, self._node)

    def confirm(self) -> None:
        """Each statement reads one state of it."""
