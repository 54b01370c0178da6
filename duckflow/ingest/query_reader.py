"""The reader for rows that a query gives: a table of another database, or of a cluster."""

from duckflow.core.quoting import identifier, subquery
from duckflow.ingest.casting.ambiguity import Conventions
from duckflow.ingest.inputs import InputFile
from duckflow.ingest.pipeline import Pipeline
from duckflow.ingest.raw import QueryScan, RawTable


class QueryReader:
    """`may_change` says that the query may give other rows each time that it runs."""

    def __init__(self, pipeline: Pipeline, select: str, label: str, may_change: bool) -> None:
        self._pipeline, conventions = pipeline, Conventions(pipeline.options)
        columns = tuple(pipeline.queries.columns(select))
        values = ", ".join(
            f"{conventions.nulls.removed_from(identifier(column.name), column)} as c{index}"
            for index, column in enumerate(columns)
        )
        scan = QueryScan(
            columns=columns,
            conventions=conventions,
            is_text=False,
            may_change=may_change,
            query=f"select {values}, 0 as _file, NULL::bigint as _line, NULL::varchar as _defect "
            f"from {subquery(select)}",
        )
        self.opened = [RawTable(InputFile("", label, ""), scan)]

    def open(self) -> None:
        [table] = self.opened
        self._pipeline.add_header(table.file, table.names)

    def raw_tables(self) -> list[list[RawTable]]:
        self._pipeline.add_tables(self.opened)
        return [self.opened]
