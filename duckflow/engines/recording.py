"""Traces that wait in a session, to commit with the data that they describe."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager

from duckflow.core.trace import Trace


class Recording(ABC):
    _traces: dict[str, Trace | None]  # By key; None forgets one.

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """The outermost one starts with no `_traces`, and stores those that it ends with."""

    def record(self, traces: Iterable[Trace]) -> None:
        with self.transaction():
            self._traces.update((trace.key, trace) for trace in traces)

    def forget(self, key: str) -> None:
        with self.transaction():
            self._traces[key] = None
