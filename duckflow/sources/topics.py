"""Kafka topics. Each build takes what has arrived, and the offsets commit with the rows."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, cast

from duckflow.connectors.kafka import Kafka, Partition
from duckflow.connectors.registry import open_connector
from duckflow.core.errors import DataError, counted
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import SourceNode
from duckflow.core.protocols import Queries, Selection, Session, Version
from duckflow.core.settings.sources import TopicSourceSettings
from duckflow.core.settings.targets import Attachment
from duckflow.sources.context import SourceContext
from duckflow.sources.history import START_AGAIN, History
from duckflow.sources.messages import Messages


class TopicSource:
    def __init__(
        self,
        node: SourceNode,
        source_context: SourceContext,
        entry: Attachment,
        pattern: str,
    ) -> None:
        self._node, self._pattern = node, pattern
        self._kafka = cast(Kafka, open_connector(entry, source_context.project))
        self._starts_again = source_context.full_refresh
        self._fingerprint: Fingerprint | None = None
        self._notes: list[str] = []

    def version(self, previous: Fingerprint | None) -> Version:
        self._fingerprint = None if self._starts_again else previous
        return Version(volatile="it reads Kafka")

    def select(
        self, session: Session, previous: Fingerprint | None, scratch: Path, scans: int
    ) -> Selection:
        history = History.of(session, self._node, self._fingerprint, "kafka")
        messages, state = self._consume(history.state or {}, scratch)
        if history.is_intact and not messages.count:
            selection = history.continued(history.rows, None, None, state)
        else:
            taken = messages.typed(session, state.get("findings"))
            old, new = history.aligned(taken.select)
            selection = history.continued(old, new, taken.bad, state | {"findings": taken.findings})
        return replace(selection, notes=self._notes)

    def read_afresh(self, queries: Queries, scratch: Path) -> str:
        return self._consume({}, scratch)[0].typed(queries, None).select

    def confirm(self) -> None:
        """Messages do not change."""

    def _consume(self, before: Mapping[str, Any], scratch: Path) -> tuple[Messages, dict[str, Any]]:
        kafka = self._kafka
        stored = {(topic, number): at for topic, number, at in before.get("offsets", ())}

        def consume() -> tuple[Messages, dict[str, Any]]:
            cluster, bounds = kafka.partitions(self._pattern)
            if before.get("cluster", cluster) != cluster:
                message = f"{kafka.alias} is not the cluster that {self._node.name} has read"
                raise DataError(message, hint=START_AGAIN.format(self._node.name))
            self._notes = []
            last = {(topic, n): (at, time) for topic, n, at, time in before.get("last", ())}
            replaced = self._replaced(last, bounds)
            offsets = {p: self._start(p, stored.get(p), p in replaced, *bounds[p]) for p in bounds}
            messages = Messages(self._node, Path(mkdtemp(dir=scratch)), kafka)
            ends = {place: end for place, (_, end) in bounds.items()}
            newest: dict[Partition, Any] = {}
            messages.take(_noting(kafka.consume(offsets, ends), newest))
            last |= {
                place: (message.offset(), message.timestamp()[1])
                for place, message in newest.items()
            }
            return messages, {
                **before, "origin": "kafka", "cluster": cluster,
                "offsets": [[*place, at] for place, at in (stored | offsets).items()],
                "last": [[*place, *seen] for place, seen in last.items()],
            }  # fmt: skip

        with closing(kafka):
            return kafka.attempt(consume)

    def _replaced(
        self, last: Mapping[Partition, tuple[int, int]], bounds: Mapping[Partition, tuple[int, int]]
    ) -> set[Partition]:
        """Those that have another message where the last one was read, going by its time."""
        kept = {p: at for p, (at, _) in last.items() if at in range(*bounds.get(p, (0, 0)))}
        found: dict[Partition, Any] = {}
        list(_noting(self._kafka.consume(dict(kept), {p: at + 1 for p, at in kept.items()}), found))
        return {
            place
            for place, message in found.items()
            if message.offset() == kept[place] and message.timestamp()[1] != last[place][1]
        }

    def _start(
        self, place: Partition, stored: int | None, is_replaced: bool, first: int, end: int
    ) -> int:
        if stored is None or (first <= stored <= end and not is_replaced):
            return first if stored is None else stored
        loss = f"{place[0]}/{place[1]}: " + (
            f"{counted(first - stored, 'offset')} from {stored} on expired before they were read"
            if stored < first
            else "it has other messages than were read, as after it was deleted and made again"
            if is_replaced
            else f"it ends at offset {end}, but has been read up to {stored}"
        )
        if self._node.settings.of_kind(TopicSourceSettings).on_lost_offsets != "skip":
            hint = "To keep its rows and go on, set `on_lost_offsets: skip` for one build."
            raise DataError(loss, hint=hint)
        self._notes.append(loss)
        return first


def _noting(messages: Iterable[Any], newest: dict[Partition, Any]) -> Iterator[Any]:
    for message in messages:
        newest[message.topic(), message.partition()] = message
        yield message
