"""Exports of files. The executors write them, and this machine only renames or copies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from duckflow.core.columns import Column, nulls_of
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.protocols import ExportBatch, Session
from duckflow.core.quoting import identifier, identifiers, literal, subquery
from duckflow.engines.spark.on_cluster import on_cluster
from duckflow.engines.spark.transfers import Dataset, Destination
from duckflow.exports.destinations.base import Description
from duckflow.exports.destinations.files import partitions
from duckflow.exports.destinations.files.destination import FileDestination
from duckflow.exports.destinations.files.folder import THE_FILE, Generation
from duckflow.ingest.casting.writing import csv_line, json_object


class ClusterFileDestination(FileDestination):
    """To a folder or an object store that the executors and this machine both reach."""

    @contextmanager
    def open(
        self, session: Session, batch: ExportBatch, previous: Fingerprint | None
    ) -> Iterator[Description]:
        self._cluster = on_cluster(session)
        with super().open(session, replace(batch, table=None), previous) as description:
            yield description

    def _sent(self, select: str, destination: Destination) -> list[str]:
        """The files that the executors have written, in the order of their rows."""
        place = self._folder.new_workplace(next(iter(self._live_files), THE_FILE))
        self._cluster.send(select, replace(destination, path=place))
        names = sorted(self._folder.files_in(place))
        files = [f"{place}/{name}" for name in names if name.rpartition("/")[2][0] not in "_."]
        if not files:
            hint = "Export to a place that this machine and the executors both reach."
            raise DataError(f"what Spark has written is not beside {self._folder.label}", hint=hint)
        return files

    def _write(self, session: Session, select: str, empty: bool) -> None:
        format, keys = self._format, self._keys
        if empty or self.write.count == 0:
            self._cluster.local.execute(self._only_file(nulls_of(self._columns), empty=True))
            return
        items, destination = self._contents(self._stored_columns)
        # Spark would spell a key's value its own way, so it is given a digest to name folders by.
        texts = [f"{identifier(key.name)}::varchar" for key in keys]
        folder = "md5(concat('', " + "".join(f"coalesce(md5({t}), '-'), " for t in texts) + "''))"
        items = f"{folder}, {items}" if destination.by_folder else items
        files = self._sent(f"select {items} from {subquery(select)}", destination)
        listing = f"select distinct {folder}, {', '.join(texts)} from {subquery(select)}"
        values = {row[0]: row[1:] for row in session.rows(listing)} if keys else {}
        if format.is_single_file and len(files) > 1:
            raise DataError(f"Spark has written {len(files)} files for one", hint="Name a folder.")
        for number, file in enumerate(files):
            partition = partitions.partition_id(values[file.split("/")[-2][-32:]] if keys else [])
            name = f"part-{self._new.id}-{number:0{len(str(len(files)))}}.{format.extension}"
            name = (partitions.folder_of(partition, keys) / name).as_posix()
            name = THE_FILE if format.is_single_file else name
            self._folder.take(file, self._add_file(name, partition))

    def _contents(self, stored: Sequence[Column]) -> tuple[str, Destination]:
        """Text is written as whole lines, so that each value is spelt as DuckDB spells it."""
        format, header = self._format, None
        items = identifiers(column.name for column in stored)
        if format.name == "jsonl":
            items = json_object(stored)
        elif format.name == "csv":
            items = csv_line([f"{identifier(c.name)}::varchar" for c in stored], format.delimiter)
            names = csv_line([literal(column.name) for column in stored], format.delimiter)
            header = self._cluster.local.rows(f"select {names}")[0][0] if format.header else None
        return items + " as line" * (format.name != "parquet"), Destination(
            "parquet" if format.name == "parquet" else "text",
            options={"compression": format.compression},
            by_folder=bool(self._keys) or format.is_single_file or header is not None,
            header=header,
        )

    def _read_back(self, names: Sequence[str]) -> str:
        if self._format.name != "parquet":
            raise DataError(
                f"Spark cannot tell which rows {self._folder.label} holds",
                hint="Move it away.",
            )
        stored, keys = self._stored_columns, self._keys
        heights = tuple(range(len(keys), 0, -1))
        table = self._cluster.link(
            Dataset("parquet", tuple(map(self._folder.url, names)), tuple(stored), heights)
        )
        places = [*stored, *keys]
        items = (
            f"c{places.index(column)}::{column.sql_type} as {identifier(column.name)}"
            for column in self._columns
        )
        return f"select {', '.join(items)} from {table}"

    def _read_ledger(self, generation: Generation) -> str:
        columns = Column("id", "UUID"), Column("serial", "BIGINT")
        stored = columns if generation.deliveries else columns[:1]
        dataset = Dataset("parquet", (self._folder.ledger_url(generation),), stored)
        serial = "c1" if generation.deliveries else "0::bigint"
        return f"select c0 as id, {serial} as serial from {self._cluster.link(dataset)}"

    def _write_ledger(self, session: Session, ids: str, path: Path) -> None:
        if not self._new.sent:
            nothing = "select '' as id, 0::bigint as serial limit 0"
            self._cluster.local.execute(f"copy ({nothing}) to {literal(path)} (format parquet)")
            return
        [file] = self._sent(
            f"select 'all', id, serial from ({ids})", Destination("parquet", by_folder=True)
        )
        self._folder.take(file, path)
