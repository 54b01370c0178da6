"""Kafka's messages as files for the reader, so that schemas and quarantine apply to them."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from duckflow.connectors.avro import Undecodable
from duckflow.connectors.kafka import Kafka
from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.graph import SourceNode
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, subquery
from duckflow.core.settings.sources import TopicSourceSettings
from duckflow.ingest.bad_rows import BadRows
from duckflow.ingest.file_reader import FileReader
from duckflow.ingest.frames.parquet_writer import write_parquet
from duckflow.ingest.inputs import InputFile
from duckflow.ingest.pipeline import Findings, Pipeline

# Each message's facts pass through the reader as one text, in which it will find no other type.
_FACTS = "_duckflow_message"
_FACTS_IN_RECORD = re.compile(rf'"{_FACTS}":("(?:[^"\\]|\\.)*"),?')
_PART = f"split_part({_FACTS}, ' ', {{}})"
_OWN_COLUMNS = {
    Column("_topic", "VARCHAR"): _PART.format(1),
    Column("_partition", "INTEGER"): _PART.format(2),
    Column("_offset", "BIGINT"): _PART.format(3),
    Column("_timestamp", TIMESTAMPTZ): f"make_timestamp_ms(nullif({_PART.format(4)}::bigint, -1))",
    Column("_key", "VARCHAR"): (
        f"case when {_PART.format(5)} <> '-' then coalesce(try(decode(unhex({_PART.format(5)}))), "
        f"unhex({_PART.format(5)})::varchar) end"
    ),
}
_BATCH = 10_000


class Taken(NamedTuple):
    select: str
    bad: str | None
    findings: list[Any]


class _BadMessages(BadRows):
    """Names each by its topic, partition and offset."""

    from_files = False

    def add(self, file: str, line: int, reason: str, record: str) -> None:
        if facts := _FACTS_IN_RECORD.search(record):
            topic, partition, offset, *_ = json.loads(facts[1]).split(" ")
            file, line = f"{topic}/{partition}", int(offset)
            record = record.replace(facts[0], "", 1)
        super().add(file, line, reason, record)

    def add_malformed(self, file: str, line: int, cause: str, record: str) -> None:
        self.add(file, line, cause, record)


class Messages:
    def __init__(self, node: SourceNode, folder: Path, kafka: Kafka) -> None:
        self._node, self._folder = node, folder
        self._settings = settings = node.settings.of_kind(TopicSourceSettings)
        self._registry = kafka.registry if settings.format == "avro" else None
        decimal = settings.read.decimal or "."
        self._options = settings.read.replace(decimal=decimal, missing_columns="null")
        keeps_bad = self._options.on_bad_rows == "quarantine"
        self._bad = _BadMessages(folder / "bad.jsonl" if keeps_bad else None)
        self._file: InputFile | None = None
        self.count = 0

    def take(self, messages: Iterable[Any]) -> None:
        path, label = self._folder / "messages", self._settings.table
        try:
            if self._registry:
                no_rows = pa.table({_FACTS: pa.array([], pa.string())})
                self._file = write_parquet(
                    chain([no_rows], self._avro_batches(messages)), path, label
                )
                return
            with path.open("wb") as out:
                out.writelines(self._json_lines(messages))
            self._file = InputFile(str(path), label, "messages.jsonl", lasting=False)
        except BaseException:
            self._bad.close()
            raise

    def _facts(self, message: Any) -> str:
        self.count += 1
        key = message.key()
        return (
            f"{message.topic()} {message.partition()} {message.offset()} "
            f"{message.timestamp()[1]} {'-' if key is None else key.hex()}"
        )

    def _refuse(self, message: Any, reason: str) -> None:
        record = message.value().decode(errors="backslashreplace")
        self._bad.add(f"{message.topic()}/{message.partition()}", message.offset(), reason, record)

    def _json_lines(self, messages: Iterable[Any]) -> Iterator[bytes]:
        for message in messages:
            facts, value = f'{{"{_FACTS}":"{self._facts(message)}"'.encode(), message.value()
            body = b"{}" if value is None else value.lstrip()  # A tombstone has only its facts.
            if not body.startswith(b"{"):
                self._refuse(message, "is not a JSON object")
            elif not body.isascii() and body.decode(errors="ignore").encode() != body:
                self._refuse(message, "is not UTF-8 text")
            else:
                # Like a line break, a tab is white space between values and an error within one.
                rest = body[1:].lstrip().replace(b"\n", b"\t").replace(b"\r", b"\t")
                yield facts + b"," * (not rest.startswith(b"}")) + rest + b"\n"

    def _avro_records(self, messages: Iterable[Any]) -> Iterator[tuple[Any, str, Any]]:
        assert self._registry
        for message in messages:
            facts, value = self._facts(message), message.value()
            try:
                shape, record = (None, {}) if value is None else self._registry.decode(value)
            except Undecodable as reason:
                self._refuse(message, str(reason))
            else:
                yield shape, facts, record

    def _avro_batches(self, messages: Iterable[Any]) -> Iterator[pa.Table]:
        for shape, run in groupby(self._avro_records(messages), lambda decoded: decoded[0]):
            while chunk := list(islice(run, _BATCH)):
                _, facts, records = zip(*chunk, strict=True)
                yield pa.table({_FACTS: pa.array(facts), **(shape.batch(records) if shape else {})})

    def typed(self, queries: Queries, earlier: list[Any] | None) -> Taken:
        """`earlier` is what the last build found, so that the types hold its values too."""
        assert self._file
        own = {column.name for column in _OWN_COLUMNS}
        listed: Sequence[Column] = self._node.schema.to_columns() if self._node.schema else ()
        schema = [*(c for c in listed if c.name not in own), Column(_FACTS, "VARCHAR")]
        findings = Findings.from_json(earlier) if earlier else Findings()
        names = chain([_FACTS], *findings.headers.values(), (c.name for c in schema))
        findings = replace(findings, headers={"": tuple({n.lower(): n for n in names}.values())})
        pipeline = Pipeline(
            queries, self._options, schema if listed else None, self._folder, findings, self._bad
        )
        reading = pipeline.run(FileReader(pipeline, [self._file]))
        items = [identifier(c.name) for c in reading.columns if c.name not in {*own, _FACTS}]
        items += [f"({sql})::{c.type} as {c.name}" for c, sql in _OWN_COLUMNS.items()]
        select = f"select {', '.join(items)} from {subquery(reading.select)}"
        return Taken(select, reading.quarantined, reading.findings.to_json())
