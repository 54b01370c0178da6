"""Show the warehouse's tables in the cluster's catalog, as views that a build swaps."""

from typing import Any

from duckflow.core.errors import DataError
from duckflow.core.fingerprint import digest
from duckflow.core.graph import OWN_SCHEMA
from duckflow.core.settings.targets import SparkSettings
from duckflow.engines.spark.cluster import Cluster
from duckflow.engines.spark.entries import Entry
from duckflow.engines.spark.translation.printing import printed
from duckflow.engines.spark.translation.terms import as_type, name, text


def publish(cluster: Cluster) -> None:
    """It compares with what the state says is there, so it also finishes what a kill has left."""
    warehouse, catalog = cluster.warehouse, cluster.target.options.of_kind(SparkSettings).catalog
    tables = (
        e for e in warehouse.entries.values() if e.kind == "table" and e.ref.schema != OWN_SCHEMA
    )
    wanted = {
        f"{name(catalog)}.{name(_schema(e))}.{name(e.ref.name)}": e for e in tables if catalog
    }
    versions = {view: digest(entry.json) for view, entry in wanted.items()}
    if versions == warehouse.published:
        return
    mark = f"made by duckflow in {cluster.target.warehouse}"
    with cluster.connection.explaining() as spark:
        for view in warehouse.published.keys() - wanted.keys():
            spark.sql(f"drop view if exists {view}")
        for view, entry in wanted.items():
            if view not in warehouse.published:
                spark.sql(
                    f"create schema if not exists {name(str(catalog))}.{name(_schema(entry))}"
                )
                _refuse_others(spark, view, mark)
            if versions[view] != warehouse.published.get(view):
                spark.sql(
                    f"create or replace view {view} comment {text(mark)} "
                    f"as {_select(cluster, entry)}"
                )
    warehouse.published = versions
    warehouse.commit({}, {})


def _refuse_others(spark: Any, view: str, mark: str) -> None:
    if spark.catalog.tableExists(view) and spark.catalog.getTable(view).description != mark:
        hint = "Give the target another `schema`, or drop it there."
        raise DataError(
            f"{view} is in the cluster's catalog, and this target did not make it", hint=hint
        )


def _schema(entry: Entry) -> str:
    return "default" if entry.ref.schema == "main" else entry.ref.schema


def _select(cluster: Cluster, entry: Entry) -> str:
    """A time or an interval is shown as text."""

    def items(is_empty: bool) -> str:
        terms = (as_type("null" if is_empty else name(c.name), c) for c in entry.columns)
        return ", ".join(
            f"{printed(t) if t.kind in 'cvN' else t} as {name(t.type.name)}" for t in terms
        )

    paths = (
        cluster.connection.spelt(cluster.warehouse.path_of(segment.folder))
        for segment in entry.segments
    )
    selects = [f"select {items(False)} from parquet.{name(path)}" for path in paths]
    return " union all ".join(selects) or f"select {items(True)} where false"
