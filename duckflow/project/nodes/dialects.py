"""Models that are written in Spark SQL. They are translated once their inputs' types are known."""

from collections.abc import Callable

from duckflow.core.columns import Column
from duckflow.core.errors import EngineError, ProjectError
from duckflow.core.quoting import identifier
from duckflow.core.settings.models import ModelSettings
from duckflow.core.settings.nodes import NodeSettings
from duckflow.project.jinja.scope import Rendering
from duckflow.project.nodes.linking import Origin


def is_spark(settings: NodeSettings) -> bool:
    return isinstance(settings, ModelSettings) and settings.dialect == "spark"


def table_reads(rendering: Rendering, origin: Origin) -> list[str]:
    """A query in DuckDB's dialect for each table that the model names."""
    from duckflow.sql.spark_dialect.syntax import tables_in

    names = []
    for sql in filter(None, (rendering.sql, rendering.incremental_sql)):
        try:
            names += [[part.name for part in table.parts] for table in tables_in(sql)]
        except EngineError as error:
            if not rendering.needs_runtime:
                raise ProjectError(error.located(origin.place_at(sql, error.offset or 0))) from None
    return [f"from {'.'.join(map(identifier, parts))}" for parts in names]


def in_duckdb(sql: str, settings: NodeSettings, columns: Callable[[str], list[Column]]) -> str:
    if not is_spark(settings):
        return sql
    from duckflow.sql.spark_dialect.queries import translate

    return translate(sql, columns, ansi=settings.of_kind(ModelSettings).ansi)
