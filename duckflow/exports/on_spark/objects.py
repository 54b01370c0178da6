"""Exports from Spark to an object store. The executors write there, and the store copies."""

import os
from collections.abc import Iterable
from pathlib import Path

from duckflow.core.graph import ExportNode
from duckflow.core.project import LoadedProject
from duckflow.exports.objects import ObjectExport, ObjectSite
from duckflow.exports.on_spark.files import ClusterExport
from duckflow.exports.site import Generation


class ClusterObjectExport(ClusterExport, ObjectExport):
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        super().__init__(node, project)
        self._site = self._objects = self._remote = _Site(self._objects.label, project)

    def _workplace(self) -> str:
        return f"{self._remote.workplaces}/{os.urandom(4).hex()}"

    def _files_in(self, place: str) -> Iterable[str]:
        return self._remote.store.listing(place)

    def _take(self, written: str, to: Path) -> None:
        to.parent.mkdir(parents=True, exist_ok=True)
        to.touch()
        self._remote.stands_for[to] = written

    def _published(self, name: str) -> str:
        return self._remote.url(name)

    def _ledger_of(self, generation: Generation) -> str:
        return self._remote.ledger_url(generation)


class _Site(ObjectSite):
    """Its staged files are empty, and stand for what the executors have written."""

    def clear(self) -> None:
        super().clear()
        self._clear_workplaces()
