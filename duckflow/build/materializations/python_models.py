"""Run a Python model, and make its result something that the build can select from."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

import duckdb
import pyarrow as pa

from duckflow.build.context import Context
from duckflow.build.reads import Name, check_reads, refuse_exported_paths
from duckflow.build.rendering import run_of
from duckflow.core.columns import Column
from duckflow.core.errors import DataError, DuckflowError, EngineError
from duckflow.core.graph import ModelNode, Relation
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Session
from duckflow.core.quoting import file_list, identifier, names_after_from
from duckflow.engines.duckdb.connection import Cursor, missing_table
from duckflow.engines.duckdb.session import DuckDBSession
from duckflow.ingest.frames.parquet_writer import is_span, write_parquet
from duckflow.ingest.frames.tables import from_pandas, is_pandas, tables_in
from duckflow.ingest.frames.values import is_a
from duckflow.project.python.calling import running
from duckflow.project.python.dbt_object import Dbt
from duckflow.project.python.locating import Step
from duckflow.sql.references import read_sql
from duckflow.sql.statements import Statement, split

_BATCH_ROWS = 30_720
_RESULT, _KEPT = "_python_result", "temp._python_rows"
# Arrow has no types that hold all of their values.
_SENT_AS_TEXT = re.compile(r"\b(TIME WITH TIME ZONE|BIT|BIGNUM|U?HUGEINT|INTERVAL)\b")
_MAY_SET = re.compile(r"""(?i)["';]\s*(set|reset|pragma)\s""")


@contextmanager
def rows_of(context: Context, session: Session, node: ModelNode) -> Iterator[str]:
    """The query for the model's rows, good until this ends."""
    assert isinstance(session, DuckDBSession)  # A Spark target refuses Python models.
    refuse_exported_paths(context, node, node.texts)
    read: list[Name] = []
    try:
        with (
            context.scratch() as scratch,
            _running(context, session, node, scratch, read) as select,
        ):
            yield select
            check_reads(context, node, read)
    except DuckflowError:  # Reading a table too early may be why it has failed.
        check_reads(context, node, read)
        raise


@contextmanager
def _running(
    context: Context, session: DuckDBSession, node: ModelNode, scratch: Path, read: list[Name]
) -> Iterator[str]:
    """It adds the tables that the function reads to `read`. A failure undoes what it writes.

    The function gets a connection of its own, unless it has to see what the build has staged, or
    may change its own table, which has to wait for the tests.
    """
    project, is_incremental = context.project, run_of(context, session, node).incremental
    is_lent = node.key in context.grouped or node.keeps_history
    may_set = bool(_MAY_SET.search(node.query.sql))
    with session.for_python(is_lent, may_set) as connection, ExitStack() as stack:
        dbt = Dbt(node, project.target.database, connection, is_incremental)
        with session.logging_statements(connection) as log:
            try:
                with running(project, Step(node.place.file, "model")) as call:
                    try:
                        result = call(dbt, connection)
                        select = _select(result, node, session, scratch, stack, is_lent)
                    except duckdb.CatalogException as error:  # Such a statement is not in the log.
                        read += _tables_called(project, missing_table(error))
                        raise
            finally:
                for statement in (statement for text in log() for statement in split(text)):
                    read += _tables_in(statement)
                    session.note_run(statement)
        yield (
            _readable_twice(select, node, session, stack)
            if isinstance(result, duckdb.DuckDBPyRelation)
            else select
        )


def _tables_called(project: LoadedProject, name: str | None) -> list[tuple[str, ...]]:
    relations = (node for node in project.graph.nodes.values() if isinstance(node, Relation))
    return [node.ref.parts for node in relations if node.ref.name.lower() == name]


def _tables_in(statement: Statement) -> list[tuple[str, ...]]:
    try:
        return [mention.parts for mention in read_sql(statement.text).tables]
    except EngineError:  # It is no SELECT.
        return names_after_from(statement.text)


def _select(
    result: Any, node: ModelNode, session: Cursor, scratch: Path, stack: ExitStack, is_lent: bool
) -> str:
    schema = node.schema.to_columns() if node.schema else ()
    if isinstance(result, duckdb.DuckDBPyRelation):
        return _from_relation(result, session, stack, scratch / "rows.arrow" if is_lent else None)
    if is_pandas(result):
        result = from_pandas(result, schema)
    elif is_a(result, "polars", "DataFrame", "LazyFrame"):
        result = result.lazy().collect().to_arrow()
    if isinstance(result, pa.Table | pa.RecordBatch):
        _register(result, session, stack)
        return f"select * from {_RESULT}"
    if result is None:
        raise DataError("model() returned None, not its rows")
    return _from_batches(tables_in(result, schema, _refuse), node, schema, scratch)


def _from_batches(
    tables: Iterator[pa.Table], node: ModelNode, schema: Sequence[Column], scratch: Path
) -> str:
    spans: set[str] = set()  # The spool holds them as text.

    def noted(table: pa.Table) -> pa.Table:
        spans.update(field.name for field in table.schema if is_span(field.type))
        return table

    if not (file := write_parquet(map(noted, tables), scratch / "rows", node.name, schema)):
        hint = "Yield an empty batch, or give the model a schema."
        raise DataError("model() gave no rows to take the columns from", hint=hint)
    casts = ", ".join(f"{name}::interval as {name}" for name in map(identifier, spans))
    rows = f"read_parquet({file_list([file.path])}, hive_partitioning=false)"
    return f"select * {f'replace ({casts})' if spans else ''} from {rows}"


def _refuse(item: object) -> NoReturn:
    kinds = "a relation, Arrow, data frames or dicts"
    raise DataError(f"a model gives {kinds}, not {type(item).__name__} values")


def _register(rows: Any, session: Cursor, stack: ExitStack) -> None:
    session.connection.register(_RESULT, rows)
    stack.enter_context(_undone(lambda: session.connection.unregister(_RESULT)))


def _from_relation(relation: Any, session: Cursor, stack: ExitStack, file: Path | None) -> str:
    """Its rows come over as Arrow, and get their types back.

    They go through `file` if it may be of the session's connection, which runs one query at a time.
    """
    sent, received = [], []
    for number, (name, kind) in enumerate(
        zip(relation.columns, map(str, relation.types), strict=True), 1
    ):
        sent.append(f"#{number}{'::varchar' if _SENT_AS_TEXT.search(kind) else ''} as c{number}")
        cast = "" if kind == '"NULL"' else f"::{kind}"
        received.append(f"c{number}{cast} as {identifier(name)}")
    batches = relation.select(", ".join(sent)).to_arrow_reader(_BATCH_ROWS)
    if file:
        with pa.ipc.new_stream(str(file), batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        batches = pa.ipc.open_stream(stack.enter_context(pa.OSFile(str(file))))
    _register(batches, session, stack)
    return f"select {', '.join(received)} from {_RESULT}"


def _readable_twice(select: str, node: ModelNode, session: Cursor, stack: ExitStack) -> str:
    if node.materialized == "table" and not node.schema and not node.enforces_contract:
        return select  # It is read once.
    session.execute(f"create or replace temp table {_KEPT} as {select}")
    stack.enter_context(_undone(lambda: session.execute(f"drop table if exists {_KEPT}")))
    return f"select * from {_KEPT}"


@contextmanager
def _undone(undo: Callable[[], object]) -> Iterator[None]:
    """After a failure, the build's transaction is rolled back and takes it along."""
    yield
    undo()
