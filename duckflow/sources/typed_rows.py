"""A source's schema and read options, for rows that come from a query and not from files."""

from pathlib import Path

from duckflow.core.columns import Column
from duckflow.core.graph import SourceNode
from duckflow.core.protocols import Queries, Selection
from duckflow.core.quoting import identifier, literal, subquery
from duckflow.ingest.casting.ambiguity import Conventions
from duckflow.ingest.casting.guarded import guarded
from duckflow.ingest.casting.nulls import Nulls
from duckflow.ingest.inputs import InputFile
from duckflow.sources.history import bad_rows_warning

_CHANGED_BY_PARQUET = ("INTERVAL", "HUGEINT", "BIGNUM", "TIME WITH")


def under_guards(queries: Queries, select: str, node: SourceNode) -> str:
    """A query that fails on the first value that does not fit the schema."""
    options = node.settings.read
    if options.null_values:
        items = (
            f"{Nulls.of(options).removed_from(name, column)} as {name}"
            for column in queries.columns(select)
            for name in [identifier(column.name)]
        )
        select = f"select {', '.join(items)} from {subquery(select)}"
    if not node.schema:
        return select
    return guarded(queries, select, node.schema.to_columns(), Conventions.of(options)).select


def as_a_file(
    queries: Queries, select: str, node: SourceNode, scratch: Path
) -> tuple[str, str | None]:
    """The rows in the schema's types, and those that do not fit it."""
    if not node.schema:
        return under_guards(queries, select, node), None
    from duckflow.ingest.pipeline import read

    path, items = scratch / "rows.parquet", ", ".join(map(_storable, queries.columns(select)))
    rows = f"select {items} from {subquery(select)}"
    queries.rows(f"copy ({rows}) to {literal(path)} (format parquet)")
    options = node.settings.read.replace(
        decimal=node.settings.read.decimal or ".", format="parquet"
    )
    file = InputFile(str(path), node.table or node.name, path.name, lasting=False)
    (scratch / "read").mkdir()
    reading = read(queries, [file], options, node.schema.to_columns(), scratch / "read")
    return reading.select, reading.quarantined


def selection(queries: Queries, node: SourceNode, select: str, bad: str | None) -> Selection:
    count = queries.rows(f"select count(*) from {subquery(bad)}")[0][0] if bad else 0
    return Selection(select, quarantined=bad, warning=bad_rows_warning(node, count))


def _storable(column: Column) -> str:
    name = identifier(column.name)
    if not any(kind in column.sql_type for kind in _CHANGED_BY_PARQUET):
        return name
    return f"to_json({name}) as {name}" if column.fields else f"{name}::varchar as {name}"
