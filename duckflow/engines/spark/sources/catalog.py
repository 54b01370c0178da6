"""A table of the cluster's own catalog."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import SourceNode
from duckflow.core.protocols import Queries, Selection, Session, Version
from duckflow.engines.spark.on_cluster import on_cluster
from duckflow.engines.spark.transfers import Dataset
from duckflow.sources.query_rows import read_query, selection

if TYPE_CHECKING:
    from duckflow.ingest.pipeline import Reading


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
        return selection(self._node, self._read(session, scratch), in_place=True)

    def read_afresh(self, queries: Queries, scratch: Path) -> str:
        return self._read(queries, scratch).select

    def _read(self, queries: Queries, scratch: Path) -> "Reading":
        from duckflow.engines.spark.ingest.checked_cast import ClusterCast

        select = on_cluster(queries).described(Dataset("table", (self._name,), ()))
        return read_query(queries, select, self._node, scratch, may_change=True, engine=ClusterCast)

    def confirm(self) -> None:
        """Each statement reads one state of it."""
