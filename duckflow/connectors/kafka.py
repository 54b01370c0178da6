"""Kafka, through librdkafka. It joins no consumer group: the offsets are the caller's to keep."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from hashlib import blake2b
from itertools import chain, pairwise
from typing import Any

import confluent_kafka as kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from duckflow.connectors import avro, fields
from duckflow.connectors.base import Connector, Delivery, Found, Table
from duckflow.connectors.faults import CONNECT_SECONDS, Fault, PassingFault
from duckflow.connectors.fields import ANY_TYPE, Field
from duckflow.core.columns import Column
from duckflow.core.errors import DataError, ProjectError, suggest
from duckflow.core.fingerprint import digest
from duckflow.core.quoting import identifier, subquery
from duckflow.core.settings.exports import TableExportSettings, TopicExportSettings
from duckflow.core.settings.targets import KafkaAttachment
from duckflow.ingest.casting.writing import json_object

Partition = tuple[str, int]
_STALL_SECONDS = 30
_POLLED = 10_000
_PASSING_CODES = (
    KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._MSG_TIMED_OUT,
    KafkaError._ALL_BROKERS_DOWN, KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.REQUEST_TIMED_OUT,
    KafkaError.NETWORK_EXCEPTION, KafkaError.OFFSET_NOT_AVAILABLE, KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND, KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE, KafkaError.NOT_COORDINATOR,
)  # fmt: skip
_BEING_CREATED = (
    KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError.LEADER_NOT_AVAILABLE,
)  # fmt: skip
_NOT_ALLOWED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)  # Or librdkafka writes to stderr.


class Kafka(Connector):
    modes = ("append", "merge")
    is_transactional = False  # Its transactions cannot hold the record of what was sent.
    is_stream = True
    takes_any_column = True
    export_settings = TopicExportSettings
    _consumer: Any = None
    _complaint: Any = None  # The last that a broker's connection had.

    def _client(self, kind: Callable[..., Any], settings: Mapping[str, Any]) -> Any:
        def note(error: Any) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                self._complaint = error

        own = {"bootstrap.servers": self.path, "client.id": "duckflow", **self.options}
        return kind({**own, **settings, "error_cb": note}, logger=_SILENT)

    @property
    def consumer(self) -> Any:
        if self._consumer is None:
            settings = {
                "group.id": self.options.get("group.id", "duckflow"), "enable.auto.commit": False,
                "auto.offset.reset": "error", "enable.partition.eof": True,
                "isolation.level": "read_committed", "fetch.queue.backoff.ms": 10,
                "fetch.wait.max.ms": 20,
            }  # fmt: skip
            self._consumer = self._client(kafka.Consumer, settings)
        return self._consumer

    @cached_property
    def registry(self) -> avro.Registry:
        if not (url := self.entry.of_kind(KafkaAttachment).schema_registry):
            raise ProjectError(f"`format: avro` needs a `schema_registry` on {self.alias}")
        return avro.Registry(url)

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
        self._consumer = None

    def explain(self, error: Exception) -> Fault | None:
        if not isinstance(error, KafkaException):
            return avro.explain(error)
        cause = error.args[0]
        is_passing = cause.retriable() or cause.code() in _PASSING_CODES
        if is_passing and self._complaint:  # A refused login shows only as a timeout.
            is_refused = self._complaint.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
            return Fault(self._complaint.str(), not is_refused)
        return Fault(cause.str(), is_passing)

    def _cluster(self) -> Any:
        """It waits in short steps, so that a refused connection ends the wait."""
        self._complaint, deadline = None, time.monotonic() + CONNECT_SECONDS
        brokers, seconds = self.path.count(",") + 1, 0.5
        while True:
            try:
                return self.consumer.list_topics(timeout=seconds)
            except KafkaException:
                self.consumer.poll(0)
                if (self._complaint and brokers == 1) or time.monotonic() > deadline:
                    raise
                seconds *= 2

    def check(self) -> str:
        if self.entry.of_kind(KafkaAttachment).schema_registry:
            self.registry.check()
        return f"Kafka, brokers: {len(self._cluster().brokers)}"

    def partitions(self, pattern: str) -> tuple[str, dict[Partition, tuple[int, int]]]:
        """The cluster's id, and the first and the end offset of each matching partition."""
        cluster, found = self._cluster(), {}
        own = (name for name in cluster.topics if name == pattern or not name.startswith("_"))
        for name in sorted(name for name in own if fnmatchcase(name, pattern)):
            if cluster.topics[name].error:
                raise KafkaException(cluster.topics[name].error)
            for number in cluster.topics[name].partitions:
                place = TopicPartition(name, number)
                found[name, number] = self.consumer.get_watermark_offsets(place, CONNECT_SECONDS)
        if not found:
            advice = suggest(pattern, cluster.topics)
            raise DataError(f'{self.alias} has no topic that matches "{pattern}"{advice}')
        return cluster.cluster_id or "", found

    def consume(
        self, offsets: dict[Partition, int], ends: Mapping[Partition, int]
    ) -> Iterator[Any]:
        """The messages from `offsets` up to `ends`. It moves `offsets` on as it goes."""
        waiting = {place for place, end in ends.items() if offsets[place] < end}
        self.consumer.resume(self.consumer.assignment())  # A pause would outlast the assignment.
        self.consumer.assign([TopicPartition(*place, offsets[place]) for place in waiting])
        heard = time.monotonic()
        while waiting:
            for message in self.consumer.consume(_POLLED, 0.05):
                error, place = message.error(), (message.topic(), message.partition())
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if place not in waiting:
                    continue
                heard, offset = time.monotonic(), message.offset()
                if not error and offset < ends[place]:
                    yield message
                    offset += 1
                offsets[place] = min(offset, ends[place])
                if error or offset >= ends[place]:  # Commit markers take offsets too.
                    waiting.remove(place)
                    self.consumer.pause([TopicPartition(*place)])
            if time.monotonic() - heard > _STALL_SECONDS:
                raise PassingFault(f"no message came for {_STALL_SECONDS} seconds")

    def describe(self, table: Table) -> list[Field] | None:
        return []  # Whether a topic is made on first use is the cluster's choice.

    def field_for(self, column: Column, is_key: bool, settings: TableExportSettings) -> Field:
        if settings.of_kind(TopicExportSettings).format == "avro":
            return avro.field_for(column)
        if column.type == "BLOB":
            return Field(column, encode="to_base64({})")
        if "BLOB" in column.sql_type:
            raise fields.no_such_type(column, "JSON")
        return Field(Column(column.name, ANY_TYPE))

    def _producer(self, topic: str) -> Any:
        """Making it ends, one way or the other, any transaction that this target left open."""
        target = self.project.target
        self._cluster()
        name = f"duckflow-{digest(self.project.name, target.name, topic)}"
        settings = {
            "transactional.id": self.options.get("transactional.id", name),
            "transaction.timeout.ms": self.options.get("transaction.timeout.ms", 900_000),
            "partitioner": self.options.get("partitioner", "murmur2_random"),  # As Java's.
        }
        producer = self._client(kafka.Producer, settings)
        self._await_topic(producer, topic)
        producer.init_transactions(_STALL_SECONDS)
        return producer

    def _await_topic(self, producer: Any, topic: str) -> None:
        """Asking may create it. Brokers then deny it until the news has reached them."""
        wait = float(self.options.get("topic.metadata.propagation.max.ms", 30_000)) / 1000
        deadline = time.monotonic() + wait
        while error := producer.list_topics(topic, CONNECT_SECONDS).topics[topic].error:
            if error.code() not in _BEING_CREATED:
                raise KafkaException(error)
            if time.monotonic() > deadline:
                raise DataError(
                    f'{self.alias} has no topic "{topic}", and has not made it in {wait:g} seconds',
                    hint="Create the topic, or correct its name.",
                )
            time.sleep(0.25)

    def identity(self, table: Table) -> str:
        return digest(self._cluster().cluster_id or self.path, table)

    def _offsets(self, table: Table) -> dict[Partition, tuple[int, int]]:
        return self.partitions(table.name)[1] if table.name in self._cluster().topics else {}

    def count(self, table: Table) -> int:
        return sum(end for _, end in self._offsets(table).values())

    def find_sent(self, delivery: Delivery) -> Found:
        """For a merge, only the last message of each key counts."""
        self._producer(delivery.table.name)
        offsets = self._offsets(delivery.table)
        is_whole = not any(first for first, _ in offsets.values())
        if all(first == end for first, end in offsets.values()):
            return Found([], is_whole)
        with delivery.results:
            messages = enumerate(self._messages(delivery))
            own = {_fingerprint(value): position for position, (_, value) in messages}
        starts, ends = ({place: pair[n] for place, pair in offsets.items()} for n in (0, 1))
        found: dict[object, int | None] = {}
        try:
            for number, message in enumerate(self.consume(starts, ends)):
                position = own.get(_fingerprint(message.value() or b""))
                if delivery.mode == "merge":
                    found[message.key()] = position
                elif position is not None:
                    found[number] = position
        except KafkaException as error:  # A login may be allowed only to write.
            if error.args[0].code() not in _NOT_ALLOWED:
                raise
        return Found([position for position in found.values() if position is not None], is_whole)

    def has_arrived(self, table: Table, place: str) -> bool:
        self._producer(table.name)
        number, offset = map(int, place.split(":"))
        partition = table.name, number
        first, end = self.consumer.get_watermark_offsets(
            TopicPartition(*partition), CONNECT_SECONDS
        )
        if end <= offset:
            raise PassingFault(
                f"cannot tell whether the last export to {table.name} arrived: a transaction of "
                "another producer is open, or the topic was made again and the export needs a "
                "new `ledger`"
            )
        return first <= offset and bool(
            [*self.consume({partition: offset}, {partition: offset + 1})]
        )

    def write(self, delivery: Delivery) -> None:
        """In one transaction, so readers of committed messages get all of them or none."""
        if delivery.place and self.has_arrived(delivery.table, delivery.place):
            return  # Only the answer to the last try was lost.
        producer = self._producer(delivery.table.name)
        producer.begin_transaction()
        try:
            delivery.place = _produce(producer, delivery.table.name, self._messages(delivery))
            delivery.results.close()
            if delivery.place:
                delivery.before_commit(delivery.place)
            producer.commit_transaction()
        except BaseException:
            with suppress(KafkaException):  # If this fails too, the broker aborts it in time.
                producer.abort_transaction(CONNECT_SECONDS)
            raise

    def _messages(self, delivery: Delivery) -> Iterator[Sequence[Any]]:
        columns = delivery.session.columns(delivery.select)
        key = [c for field in delivery.key for c in columns if c.name == field.name]
        if len(key) == 1:
            text = f"{identifier(key[0].name)}::varchar"
        else:
            text = json_object(key) if key else "null"
        is_avro = delivery.settings.of_kind(TopicExportSettings).format == "avro"
        items = "*" if is_avro else json_object(columns)
        pairs = replace(delivery, select=f"select {text}, {items} from {subquery(delivery.select)}")
        encode = self.registry.encoder(delivery.table.name, delivery.fields) if is_avro else None
        for chunk in pairs.records(_POLLED):
            yield from ((row[0], encode(row[1:])) for row in chunk) if encode else chunk
        delivery.rows = pairs.rows


def _fingerprint(value: str | bytes) -> bytes:
    return blake2b(value.encode() if isinstance(value, str) else value, digest_size=16).digest()


def _produce(producer: Any, topic: str, messages: Iterator[Sequence[Any]]) -> str:
    """The last one's partition and offset, which compaction spares; "" if it was not delivered."""
    places = []

    def note(error: Any, message: Any) -> None:
        places.append("" if error else f"{message.partition()}:{message.offset()}")

    for (key, value), following in pairwise(chain(messages, [()])):
        report = None if following else note
        while len(producer) >= 5 * _POLLED or not _queued(producer, topic, key, value, report):
            producer.poll(0.05)
    while producer.flush(0.5):  # In short steps, so that Ctrl-C is heard.
        pass
    return "".join(places)


def _queued(producer: Any, topic: str, key: str | None, value: str | bytes, report: Any) -> bool:
    try:
        producer.produce(topic, value, key, on_delivery=report)
    except BufferError:
        return False
    return True
