"""An export from Spark to a database. The executors fill a table of its own there through JDBC,
and one transaction then moves the rows, as for any other export.
"""

from contextlib import suppress

from duckflow.connectors.base import Delivery
from duckflow.connectors.fields import Field, fill
from duckflow.connectors.sql import SqlDatabase
from duckflow.core.columns import TIMESTAMPTZ
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import digest
from duckflow.core.quoting import identifier, subquery
from duckflow.engines.spark.jdbc import jdbc_options
from duckflow.engines.spark.on_cluster import on_cluster
from duckflow.engines.spark.transfers import Destination
from duckflow.exports.destinations.connected import ConnectedDestination


class JdbcDestination(ConnectedDestination):
    def _send(self, delivery: Delivery) -> None:
        database, cluster = self._connector, on_cluster(delivery.session)
        assert isinstance(database, SqlDatabase)
        # The same name each time, so that the next build removes what a kill has left.
        parked = delivery.table._replace(name=f"_duckflow_{digest(self._owner, self._label)}")
        name, names = database.name_of(parked), [f"c{n}" for n in range(len(delivery.fields))]
        items = (
            f"{_value(f, database)} as {n}" for f, n in zip(delivery.fields, names, strict=True)
        )
        options = jdbc_options(database.entry) | {"dbtable": name}
        [(delivery.rows,)] = cluster.rows(f"select count(*) from {subquery(delivery.select)}")
        database.attempt(lambda: database.park(parked, delivery.fields))
        try:
            select = f"select {', '.join(items)} from {subquery(delivery.select)}"
            cluster.send(select, Destination("jdbc", options=options))
            [(arrived,)] = database.attempt(lambda: database.rows(f"select count(*) from {name}"))
            if arrived != delivery.rows:  # Spark repeats a task that it has lost sight of.
                raise DataError(
                    f"Spark sent {arrived:,} rows for {delivery.rows:,}", hint="Build again."
                )
            database.close()
            delivery.parked = parked
            database.attempt(lambda: database.write(delivery))
        finally:
            with suppress(DataError):
                database.attempt(lambda: database.park(parked, None), patient=False)


def _value(field: Field, database: SqlDatabase) -> str:
    """As text wherever the driver would go through Java's calendar or its zone."""
    name, column = identifier(field.name), field.column
    if field.staged_as:
        return fill(field.encode, name)
    if column.type == TIMESTAMPTZ and database.entry.type == "mysql":
        return f"{name}::timestamp::varchar"
    is_native = column.is_number or column.type in ("BOOLEAN", "BLOB")
    return name if is_native else f"{name}::varchar"
