"""Traces that wait in a session, to commit with the data that they describe."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace

from duckflow.core.fingerprint import Trace
from duckflow.core.owner import Owner


class Recording(ABC):
    _owner: Owner
    _traces: dict[str, Trace | None]  # By stored key; None forgets one.

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """The outermost one starts with no `_traces`, and stores those that it ends with."""

    def record(self, traces: Iterable[Trace]) -> None:
        with self.transaction():
            for trace in traces:
                own = replace(trace, owner=self._owner)
                self._traces[own.stored_key] = own

    def forget(self, key: str) -> None:
        self.forget_stored(self._owner.stored_key(key))

    def forget_stored(self, stored_key: str) -> None:
        with self.transaction():
            self._traces[stored_key] = None
