"""What YAML declares of a relation: an enforced `contract`, its constraints, and `persist_docs`."""

from duckflow.core.columns import cast_to
from duckflow.core.errors import DataError
from duckflow.core.graph import ModelNode, Relation
from duckflow.core.protocols import Queries, Session
from duckflow.core.quoting import identifier, identifiers, literal, subquery
from duckflow.core.settings.nodes import PersistDocs
from duckflow.ingest.casting.comparing import in_exact_types

_CLAUSES = {"unique": "unique", "primary_key": "primary key"}


def conforming(session: Queries, node: ModelNode, select: str) -> str:
    """The query with the contract's order of columns, or a DataError that lists each breach."""
    if not node.data_types or not all(node.data_types.values()):
        raise DataError("an enforced contract needs `columns`, each with a `data_type`")
    nulls = (f"null::{kind} as {identifier(name)}" for name, kind in node.data_types.items())
    wanted = {c.name.lower(): c for c in session.columns(f"select {', '.join(nulls)}")}
    found = {column.name.lower(): column for column in session.columns(select)}
    breaches = [f"{name} is not in the contract" for name in found if name not in wanted]
    for name, column in wanted.items():
        if name not in found:
            breaches.append(f"{name} is missing")
        elif found[name].sql_type not in (column.sql_type, '"NULL"'):
            breaches.append(f"{name} is {found[name].sql_type}, not {column.sql_type}")
    if breaches:
        hint = "Cast the columns in the model, or change its `columns`."
        raise DataError(f"it breaks its contract: {'; '.join(breaches)}", hint=hint)
    return cast_to(wanted.values(), subquery(select))


def create_table(session: Session, node: ModelNode, select: str) -> None:
    """The table with its constraints, which DuckDB then holds other writers to as well."""
    if not node.enforces_contract:
        session.create_table(node.ref, select)
        return
    parts = []
    for column in session.columns(select):
        custom, required = [], False
        for constraint in node.constraints:
            if constraint.type == "custom" and constraint.column == column.name:
                custom.append(constraint.expression)
            elif constraint.type == "not_null":
                required |= column.name.lower() in map(str.lower, constraint.column_names)
        parts.append(" ".join([column.definition, "not null" * required, *custom]))
    for constraint in node.constraints:
        if constraint.type in _CLAUSES:
            parts.append(f"{_CLAUSES[constraint.type]} ({identifiers(constraint.column_names)})")
        elif constraint.type == "check" and constraint.expression:
            parts.append(f"check ({constraint.expression})")
        elif constraint.type == "custom" and not constraint.column:
            parts.append(constraint.expression)
    session.create_table(node.ref, f"{subquery(select)} limit 0")  # The session learns of it.
    session.execute(f"create or replace table {node.ref.sql} ({', '.join(parts)})")
    session.execute(f"insert into {node.ref.sql} {subquery(select)}")


def check_foreign_keys(session: Session, node: ModelNode) -> None:
    """By a query: DuckDB would not let a table that a key refers to be replaced."""
    for key in (constraint for constraint in node.constraints if constraint.type == "foreign_key"):
        own, theirs = identifiers(key.column_names), ", ".join(key.to_columns)
        children, parents = in_exact_types(
            session, f"select {own} from {node.ref.sql}", f"select {theirs} from {key.to}"
        )
        for (value,) in session.rows(
            f"select row(*columns(*))::varchar from ({children} except {parents}) "
            "where columns(*) is not null limit 1"
        ):
            raise DataError(f"its foreign key ({own}) holds {value}, which {key.to} does not")


def check_constraints(session: Session, node: ModelNode) -> None:
    """By queries, for a relation that does not hold them itself: a view, or a table that is kept
    from build to build."""
    for constraint in node.constraints:
        kind, columns = constraint.type, identifiers(constraint.column_names)
        rows = f"select {columns or '*'} from {node.ref.sql}"
        nulls = [f"{identifier(column)} is null" for column in constraint.column_names]
        breaches = []
        if kind in ("not_null", "primary_key") and nulls:
            breaches.append(f"{rows} where {' or '.join(nulls)}")
        if kind in _CLAUSES:
            breaches.append(
                f"{rows} where not ({' or '.join(nulls)}) group by {columns} having count(*) > 1"
            )
        if kind == "check" and (expression := constraint.expression):
            breaches.append(f"{rows} where not ({expression}\n)")
        if kind == "custom" and node.is_view:
            hint = "Write it as a `check` constraint, or make the model a table."
            raise DataError("a `custom` constraint cannot be checked on a view", hint=hint)
        for breach in breaches:
            for row in session.rows(f"select columns(*)::varchar from ({breach}) limit 1"):
                values = ", ".join("NULL" if value is None else value for value in row)
                subject = constraint.expression or columns
                raise DataError(f"a row with ({values}) breaks its {kind} constraint ({subject})")


def check_view(session: Session, node: ModelNode) -> list[str]:
    """Notes on what is not checked."""
    if not node.constraints:
        return []
    if not node.checks_constraints:
        return ["as in dbt, the constraints of a view are not checked; tests are"]
    check_constraints(session, node)
    check_foreign_keys(session, node)
    return []


def has_constraints(node: Relation) -> bool:
    """Those that the table itself is to hold. A foreign key is checked by a query."""
    return any(constraint.type != "foreign_key" for constraint in node.constraints)


def persist_docs(session: Session, node: Relation) -> None:
    wanted, kind = node.settings.persist_docs or PersistDocs(), session.kind_of(node.ref)
    if wanted.relation and node.description and kind:
        session.execute(f"comment on {kind} {node.ref.sql} is {literal(node.description)}")
    if wanted.columns and kind:
        there = {column.name.lower() for column in session.columns(f"from {node.ref.sql}")}
        for name, text in node.columns.items():
            if text and name.lower() in there:
                column = f"{node.ref.sql}.{identifier(name)}"
                session.execute(f"comment on column {column} is {literal(text)}")
