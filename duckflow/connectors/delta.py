"""Delta Lake, through delta-rs. The entry's `path` is a folder of tables; a write is one commit."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import deltalake
import pyarrow as pa
from deltalake import exceptions

from duckflow.connectors import fields
from duckflow.connectors.base import Connector, Delivery, Keep, Mark, Table, Wanted
from duckflow.connectors.faults import PASSING_STATUSES, Fault
from duckflow.connectors.fields import Field
from duckflow.connectors.sql import choose
from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.errors import DataError, ProjectError
from duckflow.core.quoting import identifier
from duckflow.core.settings.exports import DeltaExportSettings, TableExportSettings

_MARK = "duckflow"  # Its key among the facts of a commit, and the id of its transactions.
_OWN_TYPES = {
    "boolean": "BOOLEAN", "byte": "TINYINT", "short": "SMALLINT", "integer": "INTEGER",
    "long": "BIGINT", "float": "FLOAT", "double": "DOUBLE", "string": "VARCHAR", "binary": "BLOB",
    "date": "DATE", "timestamp": TIMESTAMPTZ, "timestamp_ntz": "TIMESTAMP",
}  # fmt: skip
# A lost race for a version, a lost connection, or a store's answer. A CommitFailedError by itself
# may also be final, as for a table that is append-only.
_PASSING_WORDS = re.compile(
    r"(?i)failed to commit transaction|existing table version|version \d+ already exists"
    rf"|error sending request|status code\W+({'|'.join(map(str, PASSING_STATUSES))})\b"
)
_AS_TEXT = ("UUID", "JSON", "TIME")  # It has no such types.


class Delta(Connector):
    has_versions = True
    export_settings = DeltaExportSettings

    def explain(self, error: Exception) -> Fault | None:
        # What its Rust raises is often a bare Exception.
        if type(error) is not Exception and not isinstance(
            error, exceptions.DeltaError | OSError | pa.ArrowException
        ):
            return None
        message = re.sub(r"\x1b\[\d*m", "", str(error))
        return Fault(message, bool(_PASSING_WORDS.search(message)))

    def check(self) -> str:
        if "://" in self.path:
            deltalake.DeltaTable.is_deltatable(self.path, self._storage)
        elif not os.path.isdir(self._uri(Table(None, ""))):
            raise DataError(f"{self.alias}: there is no folder {self.path}")
        return f"Delta Lake, delta-rs {deltalake.__version__}"

    def locate(self, parts: Sequence[str]) -> Table:
        if any(re.search(r"^\.\.?$|[/\\]", part) for part in parts):
            raise ProjectError(f"a table of {self.alias} is named by its folders: ALIAS.A.B is A/B")
        return Table(None, "/".join(parts))

    def _uri(self, table: Table) -> str:
        top = self.path if "://" in self.path else self.project.root / os.path.expanduser(self.path)
        return f"{str(top).rstrip('/')}/{table.name}"

    @property
    def _storage(self) -> dict[str, str]:
        return {k: str(v).lower() if type(v) is bool else str(v) for k, v in self.options.items()}

    def _open(self, table: Table) -> Any:
        uri = self._uri(table)
        if "://" not in uri and not os.path.isdir(uri):
            return None
        try:
            return deltalake.DeltaTable(uri, storage_options=self._storage)
        except exceptions.TableNotFoundError:
            return None

    def describe(self, table: Table) -> list[Field] | None:
        found = self._open(table)
        return found and _fields(found)

    def version(self, table: Table) -> str:
        found = self._open(table)
        return f"{found.metadata().id} {found.version()}" if found else ""

    def read(self, wanted: Wanted, keep: Keep) -> list[Field]:
        if wanted.table is None:
            raise ProjectError("a Delta source takes a `table`; write the query as a model")
        found = self._open(wanted.table)
        if found is None:
            raise DataError(f"there is no Delta table at {self.path}/{wanted.table.name}")
        batches = pa.RecordBatchReader.from_stream(found.scan())
        plain = pa.schema(found.schema().to_arrow())  # It scans text as views, which Parquet lacks.
        keep(batch.cast(plain) for batch in batches)
        return _fields(found)

    def field_for(self, column: Column, is_key: bool, settings: TableExportSettings) -> Field:
        return _field(_storable(fields.plain(column), column))

    def mark(self, table: Table) -> Mark:
        found = self._open(table)
        if found is None:
            return {}
        for commit in found.history(1):  # It is nearly always in the last.
            if _MARK in commit:
                return dict(json.loads(commit[_MARK]))
        version, was_restored = found.version(), False
        for commit in found.history():
            if commit["version"] > version:
                continue
            if _MARK in commit:
                return dict(json.loads(commit[_MARK]))
            if commit.get("operation") == "RESTORE":  # By a time, it names no version.
                wanted = str(commit.get("operationParameters", {}).get("version"))
                version, was_restored = int(wanted) if wanted.isdigit() else -1, True
        # The commit has expired. Checkpoints keep its transaction, but a restore does not undo it.
        number = None if was_restored else found.transaction_version(_MARK)
        return {"delivery": f"{number:014x}"} if number else {}

    def count(self, table: Table) -> int:
        found = self._open(table)
        if "deletionVectors" not in (found.protocol().reader_features or ()):
            counts = pa.table(found.get_add_actions())["num_records"].to_pylist()
            if None not in counts:  # The log has them all, which spares a query's slow start.
                return sum(counts)
        query = deltalake.QueryBuilder().register("delta", found)
        return int(pa.table(query.execute("select count(*) from delta").read_all())[0][0].as_py())

    def holds(self, table: Table, rows: int) -> bool:
        maintenance = (
            "OPTIMIZE",
            "VACUUM START",
            "VACUUM END",
            "SET TBLPROPERTIES",
            "ADD CONSTRAINT",
        )
        changes = (
            c for c in self._open(table).history(100) if c.get("operation") not in maintenance
        )
        return _MARK in next(changes, {})

    def write(self, delivery: Delivery) -> None:
        if self.mark(delivery.table) == delivery.mark:
            return
        found = self._open(delivery.table)
        number = int(delivery.mark["delivery"], 16) if delivery.mode == "append" else 0
        commit = deltalake.CommitProperties(
            custom_metadata={_MARK: json.dumps(delivery.mark)},
            app_transactions=[deltalake.Transaction(_MARK, number)],
        )
        with delivery.stream() as batches:
            if found and delivery.mode == "merge":
                _merge(found, batches, delivery, commit)
                return
            reshapes = delivery.added or delivery.retyped or delivery.dropped
            wanted = delivery.settings.of_kind(DeltaExportSettings).partition_by
            names = [field.name for field in delivery.fields]
            keys = [choose(n, names) for n in wanted]
            deltalake.write_deltalake(
                found or self._uri(delivery.table),
                batches,
                mode="overwrite" if delivery.mode == "overwrite" else "append",
                schema_mode="overwrite" if reshapes else "merge" if found else None,
                partition_by=keys or None,
                storage_options=None if found else self._storage,
                commit_properties=commit,
            )


def _merge(table: Any, batches: pa.RecordBatchReader, delivery: Delivery, commit: Any) -> None:
    equals = "is not distinct from" if delivery.null_keys else "="
    names = (identifier(field.name) for field in delivery.key)
    same_key = " and ".join(f"(old_rows.{name} {equals} new_rows.{name})" for name in names)
    merge = table.merge(batches, same_key, "new_rows", "old_rows", commit_properties=commit)
    merge.when_matched_update_all().when_not_matched_insert_all().execute()


def _fields(table: Any) -> list[Field]:
    members = json.loads(table.schema().to_json())["fields"]
    partitions = table.metadata().partition_columns
    found = [_field(_column(member["name"], member["type"])) for member in members]
    # It reads an empty partition value back as NULL.
    return [replace(f, unfit="{}::varchar = ''") if f.name in partitions else f for f in found]


def _field(column: Column) -> Field:
    return Field(column, column.sql_type, fields.NOT_FINITE if column.has_date else "")


def _column(name: str, kind: Any) -> Column:
    if isinstance(kind, str):
        return Column(name, _OWN_TYPES.get(kind, kind.upper()))
    if kind["type"] == "array":
        return Column(name, "LIST", fields=(_column(name, kind["elementType"]),))
    if kind["type"] == "map":
        key, value = (_column(name, kind[part]).sql_type for part in ("keyType", "valueType"))
        return Column(name, f"MAP({key}, {value})")
    return Column(
        name, "STRUCT", fields=tuple(_column(f["name"], f["type"]) for f in kind["fields"])
    )


def _storable(column: Column, whole: Column) -> Column:
    if column.fields:
        return replace(column, fields=tuple(_storable(field, whole) for field in column.fields))
    if column.type in _AS_TEXT:
        return replace(column, type="VARCHAR")
    if column.type in _OWN_TYPES.values() or column.type.startswith(("DECIMAL", "MAP(")):
        return column
    raise fields.no_such_type(whole, "Delta Lake")
