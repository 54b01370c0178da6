"""The session that the sources and exports of a Spark target are always given."""

from typing import TYPE_CHECKING

from duckflow.core.protocols import Queries

if TYPE_CHECKING:
    from duckflow.engines.spark.session import SparkSession


def on_cluster(queries: Queries) -> "SparkSession":
    # Imported here, because a build with nothing to do opens sources but must not load DuckDB.
    from duckflow.engines.spark.session import SparkSession

    assert isinstance(queries, SparkSession)
    return queries
