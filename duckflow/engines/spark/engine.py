"""The engine of a `type: spark` target. A build with nothing to do never connects to Spark."""

import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from duckflow.core.fingerprint import Trace, digest
from duckflow.core.graph import Ref
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Session
from duckflow.engines import locks
from duckflow.engines.spark import catalog
from duckflow.engines.spark.cluster import Site


class SparkEngine:
    def __init__(self, project: LoadedProject, say: Callable[[str], None]) -> None:
        warehouse, self._root = project.target.warehouse, project.root
        is_shared = "://" not in warehouse
        lock = Path(warehouse, "_duckflow") if is_shared else project.target_dir / digest(warehouse)
        with ExitStack() as held:
            held.enter_context(locks.take_build_lock(lock / "warehouse", say))
            self._site = Site.of(project.target)
            self.touched = self._site.warehouse.find_tampering()
            self._held = held.pop_all()
        self._held.callback(self._site.connection.close)
        self._local = threading.local()

    def stored_traces(self) -> Mapping[str, Trace]:
        return self._site.warehouse.traces

    def session(self) -> Session:
        if not hasattr(self._local, "session"):
            from duckflow.engines.spark.session import SparkSession

            self._local.session = SparkSession(self._site, self._root)
            self._held.callback(self._local.session.close)
        session: SparkSession = self._local.session
        return session

    def altered_views(self) -> set[Ref]:
        return self._site.warehouse.altered_views()

    @property
    def has_working_copy(self) -> bool:
        return False

    def publish(self) -> None:
        """Each commit is published as it is made."""

    def interrupt(self) -> None:
        self._site.connection.interrupt()

    def close(self, verified: bool) -> None:
        warehouse = self._site.warehouse
        with self._held:
            if verified and warehouse.is_unchecked:
                warehouse.is_unchecked = False
                warehouse.commit({}, {})
            catalog.publish(self._site)  # First: its views may still read the old segments.
            warehouse.sweep()
