"""SQL Server and Azure SQL: the generic path, in their dialect."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mssql

from duckflow.connectors.alchemy import KEY_LENGTH, Alchemy, changed
from duckflow.connectors.base import Delivery, Table
from duckflow.connectors.faults import CONNECT_SECONDS
from duckflow.connectors.fields import NOT_FINITE, Field
from duckflow.connectors.integrity import Integrity, Reference, would_change
from duckflow.connectors.sql import SqlDatabase
from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.errors import DataError

# Locks and deadlocks; Azure's transient faults; FreeTDS's timeout, and its failed or lost line.
_PASSING_CODES = (
    1204, 1205, 1222,
    4060, 4221, 10928, 10929, 40143, 40197, 40501, 40540, 40613, 49918, 49919, 49920,
    20002, 20003, 20004, 20006, 20009, 20017, 20047,
)  # fmt: skip
# ODBC's: no connection, one lost (in a commit or a statement too), a deadlock, and timeouts.
_PASSING_STATES = ("08001", "08S01", "08007", "40003", "40001", "HYT00", "HYT01")
_ODBC_NUMBER = re.compile(r"\((\d+)\)(?= \(SQL|;|$)")
_SECOND = timedelta(seconds=1)
_EXACT_TEXT = "Latin1_General_100_BIN2"  # By default it takes 'a' and 'A' for the same key.


class SqlServer(Alchemy):
    default_driver = "mssql+pymssql"
    new_types = {  # noqa: RUF012
        **Alchemy.new_types, "VARCHAR": mssql.NVARCHAR(None), "BLOB": mssql.VARBINARY("max"),
        "KEY": mssql.NVARCHAR(KEY_LENGTH, collation=_EXACT_TEXT), "TIME": mssql.TIME(6),
        "TIMESTAMP": mssql.DATETIME2(6), TIMESTAMPTZ: mssql.DATETIMEOFFSET(6),
    }  # fmt: skip

    def create_engine(self, url: Any, **options: Any) -> Any:
        if url.drivername.endswith("pyodbc"):  # It then sends arrays of parameters.
            return super().create_engine(url, fast_executemany=True)
        arguments = {"login_timeout": CONNECT_SECONDS, "use_datetime2": True}
        return super().create_engine(url, connect_args=arguments)

    def is_passing(self, error: Any) -> bool:
        code = _arguments(error)[0]
        if isinstance(code, str):  # ODBC gives a state, and the server's number in the message.
            numbers = map(int, _ODBC_NUMBER.findall(self.message_of(error)))
            return code in _PASSING_STATES or any(number in _PASSING_CODES for number in numbers)
        return code in _PASSING_CODES

    def message_of(self, error: Any) -> str:
        message = _arguments(error)[-1]
        return message.decode(errors="replace") if isinstance(message, bytes) else str(message)

    def field_of(self, name: str, kind: Any) -> Field:
        field = super().field_of(name, kind)
        if isinstance(kind, mssql.DATETIMEOFFSET):
            return replace(field, column=Column(name, TIMESTAMPTZ))
        return changed(field, NOT_FINITE) if isinstance(kind, sa.Float) else field

    @cached_property
    def integrity(self) -> Integrity:
        return _SqlServerIntegrity(self)

    def bound(self, cursor: Column, since: str) -> str:
        """In ISO 8601, which no DATEFORMAT or language affects. It is a second early, since
        the driver rounds a DATETIME's 1/300 seconds up."""
        if not cursor.has_date:
            return super().bound(cursor, since)
        moment = datetime.fromisoformat(since[:19])
        moment = max(moment, datetime.min + _SECOND) - _SECOND
        if cursor.type == TIMESTAMPTZ:
            return f"cast('{moment.isoformat()}+00:00' as datetimeoffset)"
        return f"cast('{moment.isoformat()}' as datetime2)"

    def stage(self, delivery: Delivery) -> None:
        self.run("set dateformat ymd")  # pymssql writes its parameters as literals.
        super().stage(delivery)

    def update(
        self, table: str, new: str, names: Sequence[str], same_key: str, on_conflict: str = ""
    ) -> str:
        changes = ", ".join(f"{name} = new_rows.{name}" for name in names)
        return f"update old_rows set {changes} from {table} old_rows join {new} on {same_key}"


class _SqlServerIntegrity(Integrity):
    database: SqlDatabase

    def _id(self, table: Table) -> str:
        return f"object_id({self.database.text(self.database.name_of(table))})"

    def references(self, table: Table) -> Sequence[Reference]:
        found = self.database.rows(
            "select object_name(k.parent_object_id), "
            "col_name(c.referenced_object_id, c.referenced_column_id), "
            "replace(delete_referential_action_desc, '_', ' '), "
            "replace(update_referential_action_desc, '_', ' ') from sys.foreign_keys k "
            "join sys.foreign_key_columns c on c.constraint_object_id = k.object_id "
            f"where k.referenced_object_id = {self._id(table)}"
        )
        return [Reference(*row) for row in found]

    def check(self, delivery: Delivery) -> None:
        """The catalog lists only the foreign keys of tables that the login has rights on."""
        super().check(delivery)
        if delivery.mode != "overwrite":
            return
        table, names = delivery.table, ("IsView", "TableHasDeleteTrigger", "TableHasForeignRef")
        properties = ", ".join(f"objectproperty({self._id(table)}, '{name}')" for name in names)
        [(is_view, has_trigger, is_referenced, sees_all)] = self.database.rows(
            f"select {properties}, "
            "has_perms_by_name(quotename(db_name()), 'DATABASE', 'VIEW DEFINITION')"
        )
        if is_view or has_trigger:
            cause = "the tables under the view" if is_view else "a trigger on DELETE"
            raise would_change(table, ["what cannot be known beforehand"], cause)
        if is_referenced and not sees_all:
            raise DataError(
                f"a foreign key that this login may not see refers to {table.name}, so "
                "overwriting it could change another table",
                hint="Use `mode: merge`, or grant the login VIEW DEFINITION on the database.",
            )


def _arguments(error: Any) -> Sequence[Any]:
    """pymssql nests those of a failed login."""
    arguments = error.args or ("",)
    return arguments[0] if isinstance(arguments[0], tuple) else arguments
