"""Run a Python model, and make its result something that the build can select from."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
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
from duckflow.core.interrupts import interruptible
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Session
from duckflow.core.quoting import file_list, identifier, names_after_from
from duckflow.engines.duckdb.connection import Cursor, missing_table
from duckflow.engines.duckdb.session import DuckDBSession
from duckflow.engines.duckdb.uncommitted import showing_uncommitted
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
    """The function has a connection and a transaction of its own. It adds its tables to `read`.

    Nothing that it registers, sets or closes there reaches the build's connection, and what it
    writes there is undone if it fails.
    """
    project, is_incremental = context.project, run_of(context, session, node).incremental
    staged = (project.graph.relation(key).ref for key in node.inputs if key in context.uncommitted)
    unseen = [ref for ref in staged if session.kind_of(ref)]
    session.guard_settings(alone=bool(_MAY_SET.search(node.query.sql)))
    with closing(session.new_connection()) as own, ExitStack() as stack:
        stack.enter_context(interruptible(own.interrupt))
        views = stack.enter_context(showing_uncommitted(session, own, unseen, scratch))
        shown = {f"select * from {ref.sql}": f"from {view.sql}" for ref, view in views.items()}
        selects = {key: shown.get(sql, sql) for key, sql in (node.python or {}).items()}
        dbt = Dbt(replace(node, python=selects), project.target.database, own, is_incremental)
        own.execute("set python_enable_replacements = true; set enable_progress_bar = false; begin")
        log = stack.enter_context(session.logging_statements(own))
        try:
            with running(project, Step(node.place.file, "model")) as call:
                try:
                    select = _select(call(dbt, own), node, session, scratch, stack)
                except duckdb.CatalogException as error:  # Such a statement is not in the log.
                    read += _tables_called(project, missing_table(error))
                    raise
        finally:
            for statement in (statement for text in log() for statement in split(text)):
                read += _tables_in(statement)
                session.note_run(statement)
        yield select
        with suppress(duckdb.TransactionException, duckdb.ConnectionException):  # It has ended it.
            own.commit()


def _tables_called(project: LoadedProject, name: str | None) -> list[tuple[str, ...]]:
    relations = (node for node in project.graph.nodes.values() if isinstance(node, Relation))
    return [node.ref.parts for node in relations if node.ref.name.lower() == name]


def _tables_in(statement: Statement) -> list[tuple[str, ...]]:
    try:
        return [mention.parts for mention in read_sql(statement.text).tables]
    except EngineError:  # It is no SELECT.
        return names_after_from(statement.text)


def _select(result: Any, node: ModelNode, session: Cursor, scratch: Path, stack: ExitStack) -> str:
    schema = node.schema.to_columns() if node.schema else ()
    if isinstance(result, duckdb.DuckDBPyRelation):
        return _from_relation(result, node, session, stack)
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


def _from_relation(relation: Any, node: ModelNode, session: Cursor, stack: ExitStack) -> str:
    """It belongs to another connection, so its rows come over as Arrow and get their types back."""
    sent, received = [], []
    for number, (name, kind) in enumerate(
        zip(relation.columns, map(str, relation.types), strict=True), 1
    ):
        sent.append(f"#{number}{'::varchar' if _SENT_AS_TEXT.search(kind) else ''} as c{number}")
        cast = "" if kind == '"NULL"' else f"::{kind}"
        received.append(f"c{number}{cast} as {identifier(name)}")
    _register(relation.select(", ".join(sent)).to_arrow_reader(_BATCH_ROWS), session, stack)
    select = f"select {', '.join(received)} from {_RESULT}"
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
