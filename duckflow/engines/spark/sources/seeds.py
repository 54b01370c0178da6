"""A seed is one of the project's own files, so it is read here and then sent."""

from dataclasses import replace
from pathlib import Path

from duckflow.core.fingerprint import Fingerprint
from duckflow.core.protocols import Queries, Selection, Session
from duckflow.engines.spark.on_cluster import on_cluster
from duckflow.sources.files import FileSource


class UploadedSeed:
    def __init__(self, seed: FileSource) -> None:
        self._seed = seed
        self.version, self.confirm = seed.version, seed.confirm

    def select(
        self, session: Session, previous: Fingerprint | None, scratch: Path, scans: int
    ) -> Selection:
        cluster = on_cluster(session)
        read = self._seed.select(cluster.local, None, scratch, scans)
        rows, bad = (
            select and cluster.upload(select, scratch) for select in (read.copied, read.quarantined)
        )
        return replace(read, copied=rows, quarantined=bad)

    def read_afresh(self, queries: Queries, scratch: Path) -> str:
        cluster = on_cluster(queries)
        return cluster.upload(self._seed.read_afresh(cluster.local, scratch), scratch)
