"""Amazon Redshift, through psycopg. Rows go by way of S3 and COPY where the entry has a bucket."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import psycopg

from duckflow.connectors import fields, libpq
from duckflow.connectors.base import Delivery, Keep, Table, Wanted
from duckflow.connectors.faults import Fault
from duckflow.connectors.fields import ANY_TYPE, Field
from duckflow.connectors.integrity import Integrity
from duckflow.connectors.postgres_integrity import PostgresIntegrity
from duckflow.connectors.sql import MARKS, SqlDatabase, choose
from duckflow.connectors.stores import Store
from duckflow.connectors.values import batches_of
from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.settings.exports import TableExportSettings
from duckflow.core.settings.targets import RedshiftAttachment

_LONGEST_TEXT = 65_535  # In bytes, as all its lengths are.
_LONGEST_KEY = 512
_STATEMENT_BYTES = 4 << 20  # It takes up to 16 MB.
_FETCH_ROWS = 1000  # The most that a cluster of one node allows.
_NATIVE = {
    own: native
    for own, native in libpq.NATIVE_TYPES.items()
    if own not in ("UUID", "JSON", "INTERVAL")
} | {"BLOB": "binary varying(16777216)"}
_OWN_TYPES = {**libpq.OWN_TYPES, "binary varying": "BLOB"}


class Redshift(SqlDatabase):
    can_retype = False
    _connection: Any = None

    @property
    def connection(self) -> Any:
        if self._connection is None:
            # It calls its encoding UNICODE, which psycopg does not know.
            address = libpq.connection_string(
                self.path, {"client_encoding": "utf8", **self.options}
            )
            self._connection = psycopg.connect(address, autocommit=True, prepare_threshold=None)
            self.run("set timezone to 'UTC'")
            self.run("set extra_float_digits to 2")  # Its highest. By default floats are rounded.
        return self._connection

    @cached_property
    def integrity(self) -> Integrity:
        """Redshift enforces no foreign keys, but the same protocol may lead to a Postgres."""
        is_redshift = "Redshift" in self.rows("select version()")[0][0]
        return Integrity(self) if is_redshift else PostgresIntegrity(self)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def explain(self, error: Exception) -> Fault | None:
        if not isinstance(error, psycopg.Error):
            return None
        fault = libpq.fault(error.diag.message_primary or str(error), error.sqlstate)
        return fault._replace(passing=fault.passing or "Serializable isolation" in str(error))

    def check(self) -> str:
        if bucket := self.entry.of_kind(RedshiftAttachment).bucket:
            Store(bucket, self.project.target).listing(bucket)
        return str(self.rows("select version()")[0][0]).split(" on ")[0]

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        cursor = self.connection.execute(sql)
        return list(cursor) if cursor.description else []

    def text(self, value: str) -> str:
        """Whatever the server makes of backslashes."""
        pieces = map(super().text, value.split("\\"))
        return f"({' || chr(92) || '.join(pieces)})" if "\\" in value else next(pieces)

    def table_names(self, schema: str | None) -> list[str]:
        found = self.rows(
            "select table_name from information_schema.tables "
            f"where table_schema = {self.text(schema or '')}"
        )
        return [name for (name,) in found]

    def locate(self, parts: Sequence[str]) -> Table:
        schema, name = super().locate(parts)
        schema = schema.lower() if schema else self.rows("select current_schema()")[0][0]
        return Table(schema, choose(name.lower(), self.table_names(schema)))

    def describe(self, table: Table) -> list[Field] | None:
        found = self.rows(
            "select attname, format_type(atttypid, atttypmod) from pg_attribute "
            "join pg_class c on c.oid = attrelid join pg_namespace n on n.oid = relnamespace "
            f"where nspname = {self.text(table.schema or '')} "
            f"and relname = {self.text(table.name)} "
            "and attnum > 0 and not attisdropped order by attnum"
        )
        return [_field(*row) for row in found] or None

    def read(self, wanted: Wanted, keep: Keep) -> list[Field]:
        found = self.wanted_fields(wanted)
        self.run("begin read only")
        self.run(f"declare duckflow cursor for {self.selection(wanted, found)}")
        fetch = f"fetch forward {_FETCH_ROWS} from duckflow"
        first = self.connection.execute(fetch)
        found = found or [Field(Column(column.name, ANY_TYPE)) for column in first.description]

        def chunks() -> Iterator[list[tuple[Any, ...]]]:
            chunk = list(first)
            while chunk:
                yield chunk
                chunk = self.rows(fetch)

        keep(batches_of(chunks(), found))
        self.commit()
        return found

    def field_for(self, column: Column, is_key: bool, settings: TableExportSettings) -> Field:
        own = fields.plain(column)
        if own.type.startswith("DECIMAL"):
            native = own.type.replace("DECIMAL", "numeric")
        elif own.type in ("VARCHAR", "JSON", "UUID") or fields.is_nested(own):
            size = 36 if own.type == "UUID" else _LONGEST_KEY if is_key else _LONGEST_TEXT
            native = f"character varying({size})"
        elif not (native := _NATIVE.get(own.type, "")):
            raise fields.no_such_type(column, "Redshift")
        return _field(column.name.lower(), native)  # It folds even quoted names.

    def begin(self, table: Table) -> None:
        self.run("begin")
        self.run(f"lock {self.name_of(table._replace(name=MARKS))}")

    def create_schema(self, schema: str) -> None:
        if not self.rows(f"select 1 from pg_namespace where nspname = {self.text(schema)}"):
            self.run(f"create schema {self.quote(schema)}")

    def loads_directly(self, delivery: Delivery) -> bool:
        return False  # COPY fills a table by position.

    def load(self, delivery: Delivery, into: Table | None) -> None:
        if self.entry.of_kind(RedshiftAttachment).bucket:
            self._copy(delivery)
            return
        values: list[str] = []
        size = 0
        for row in (row for chunk in delivery.records(_FETCH_ROWS) for row in chunk):
            values.append(f"({', '.join(map(self._value, row))})")
            size += len(values[-1].encode())
            if size > _STATEMENT_BYTES:
                self.run(f"insert into {self.stage_name} values {', '.join(values)}")
                values, size = [], 0
        if values:
            self.run(f"insert into {self.stage_name} values {', '.join(values)}")

    def _value(self, value: object) -> str:
        if isinstance(value, bytes):
            return f"from_hex('{value.hex()}')"
        return "null" if value is None else self.text(str(value))

    def _copy(self, delivery: Delivery) -> None:
        entry = self.entry.of_kind(RedshiftAttachment)
        bucket, role = str(entry.bucket).rstrip("/"), entry.iam_role
        store, url = Store(bucket, self.project.target), f"{bucket}/{os.urandom(8).hex()}.parquet"
        try:
            with delivery.file() as path:
                store.upload(path, url)
            self.run(
                f"copy {self.stage_name} from {self.text(url)} "
                f"iam_role {self.text(role) if role else 'default'} format as parquet"
            )
        finally:
            with suppress(DataError):  # What made the load fail matters more.
                store.remove([url])


def _field(name: str, native: str) -> Field:
    bare, (size, scale) = libpq.without_sizes(native), fields.sizes(native)
    if bare == "numeric":
        return Field(fields.decimal_column(name, size, scale), native)
    if bare == "super":
        return Field(
            Column(name, "JSON"), native, f"strlen({{}}::varchar) > {_LONGEST_TEXT}", loose=True,
            staged_as=f"varchar({_LONGEST_TEXT})", unstage="json_parse({})",
        )  # fmt: skip
    column = Column(name, _OWN_TYPES.get(bare, "VARCHAR"))
    if column.type == "BLOB":
        return Field(column, native, decode="unhex({})", fetch="to_hex({})")
    if column.type == "VARCHAR":
        too_long = f"strlen({{}}) > {size}" if size else ""
        return Field(column, native, fields.either(fields.HAS_NUL, too_long))
    return Field(column, native, fields.OUTSIDE_YEARS if column.has_date else "")
