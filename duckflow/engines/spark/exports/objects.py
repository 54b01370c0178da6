"""Exports from Spark to an object store. The executors write there, and the store copies."""

import os
from collections.abc import Iterable
from pathlib import Path

from duckflow.engines.spark.exports.files import ClusterFileDestination
from duckflow.exports.destinations.files.folder import Generation
from duckflow.exports.destinations.files.objects import ObjectDestination


class ClusterObjectDestination(ClusterFileDestination, ObjectDestination):
    def _workplace(self) -> str:
        return f"{self._objects.workplace}/{os.urandom(4).hex()}"

    def _files_in(self, place: str) -> Iterable[str]:
        return self._objects.store.listing(place)

    def _take(self, written: str, to: Path) -> None:
        to.parent.mkdir(parents=True, exist_ok=True)
        to.touch()  # It stands for what the executors have written.
        self._objects.stands_for[to] = written

    def _published(self, name: str) -> str:
        return self._objects.url(name)

    def _ledger_of(self, generation: Generation) -> str:
        return self._objects.ledger_url(generation)
