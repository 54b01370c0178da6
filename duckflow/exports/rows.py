"""SQL that identifies rows, and finds those that have not been sent."""

from collections.abc import Sequence

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.protocols import Session
from duckflow.core.quoting import identifier, subquery

# They stand beside the model's columns, of which one may well be called `_id`.
_ID, _SENT, _PLACE = '"duckflow id"', '"duckflow sent"', '"duckflow place"'
OUTGOING, FOUND = "temp._outgoing", "temp._found"
OUTGOING_ROWS = f"select * from {OUTGOING}"


def hold(session: Session, select: str, table: str = OUTGOING) -> int:
    """Store the rows, so that they are the same each time they are read; their number."""
    return session.execute(f"create or replace temp table {table} as {subquery(select)}")


def release(session: Session) -> None:
    for table in (OUTGOING, FOUND):
        session.execute(f"drop table if exists {table}")


def identity(columns: Sequence[Column]) -> str:
    """Stored for good, so it cannot be DuckDB's `hash`, which changes between versions."""
    texts = ", ".join(f"{identifier(column.name)}::varchar" for column in columns)
    return f"md5(to_json([{texts}]))::uuid"


def unsent(select: str, by: Sequence[Column], ledger: str) -> str:
    """The rows that `ledger`, a query with one `id` for each row sent, does not account for.

    Equal rows are counted: a third one is new when two have been sent.
    """
    sent = f"select id as {_ID}, count(*) as {_SENT} from {subquery(ledger)} group by id"
    return (
        f"select * exclude ({_ID}, {_SENT}) from (select *, {identity(by)} as {_ID} "
        f"from {subquery(select)}) left join ({sent}) using ({_ID}) "
        f"qualify row_number() over (partition by {_ID}) > coalesce({_SENT}, 0)"
    )


def unsent_in_order(select: str, by: Sequence[Column], ledger: str) -> str:
    """For readers to whom the order matters: finding the unsent rows loses it."""
    numbered = f"select *, row_number() over () as {_PLACE} from {subquery(select)}"
    found = subquery(unsent(numbered, by, ledger))
    return f"select * exclude ({_PLACE}) from {found} order by {_PLACE}"


def at_positions(select: str, positions: str) -> str:
    """A row for each number in the table `positions`. The first row is at 0."""
    numbered = f"select *, row_number() over () - 1 as {_PLACE} from {subquery(select)}"
    wanted = f"select #1 as {_PLACE} from {positions}"
    return f"select * exclude ({_PLACE}) from ({numbered}) join ({wanted}) using ({_PLACE})"


def ids_of(select: str, by: Sequence[Column]) -> str:
    return f"select {identity(by)} as id from {subquery(select)}"


def refuse_other_columns(before: Sequence[str], columns: Sequence[Column], remedy: str) -> None:
    """Rows in other columns would all count as unsent, and could not be read with the old."""
    now = [column.definition for column in columns]
    if before and list(before) != now:
        differing = ", ".join(sorted({*before} ^ {*now})) or "their order"
        raise DataError(
            f"its columns are not those that it has sent before: {differing}", hint=remedy
        )
