"""Which rows an export sends, for the modes that keep what was sent before."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.protocols import Session
from duckflow.core.quoting import identifier, subquery

# They stand beside the model's columns, of which one may well be called `_id`.
_ID, _SENT, _PLACE = '"duckflow id"', '"duckflow sent"', '"duckflow place"'
RESTORED = "it was found as an earlier delivery had left it, so the later rows were sent again"
OUTGOING = "temp._outgoing"


def hold(session: Session, select: str) -> int:
    """Keep the rows as `OUTGOING`, so that they are the same each time they are read."""
    return session.execute(f"create or replace temp table {OUTGOING} as {subquery(select)}")


def release(session: Session) -> None:
    session.execute(f"drop table if exists {OUTGOING}")


def status(count: int, is_first: bool) -> Literal["built", "appended", "unchanged"]:
    return "built" if is_first else "appended" if count else "unchanged"


def identity(columns: Sequence[Column]) -> str:
    """Stored for good, so it cannot be DuckDB's `hash`, which changes between versions."""
    texts = ", ".join(f"{identifier(column.name)}::varchar" for column in columns)
    return f"md5(to_json([{texts}]))::uuid"


def unsent(select: str, by: Sequence[Column], ledger: str | None) -> str:
    """The rows that `ledger`, a query with one `id` for each row sent, does not account for.

    Equal rows are counted: a third one is new when two have been sent.
    """
    if ledger is None:
        return select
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


def ledger_of(select: str, by: Sequence[Column]) -> str:
    return f"select {identity(by)} as id from {subquery(select)}"


class Presence(NamedTuple):
    """Which deliveries a destination still has rows of, by their serials."""

    last_present: int | None
    first_missing: int | None
    last_sent: int | None

    @property
    def restored_to(self) -> int | None:
        """The delivery after which it held just what it holds now, if later ones are missing."""
        if self.last_present is None or self.first_missing is None:
            return None
        return self.last_present if self.last_present < self.first_missing else None


def presence(session: Session, sent: str, held: str) -> Presence:
    """`sent` has the `id` and `serial` of each row sent, and `held` the `id` of each row there."""
    counts = f"select id, count(*) as held from {subquery(held)} group by id"
    is_present = "row_number() over (partition by id order by serial) <= coalesce(held, 0)"
    [found] = session.rows(
        "select max(case when is_present then serial end), "
        "min(case when not is_present then serial end), max(serial) from "
        f"(select serial, {is_present} as is_present from {subquery(sent)} "
        f"left join ({counts}) using (id))"
    )
    return Presence(*found)


def refuse_other_columns(before: Sequence[str], columns: Sequence[Column], remedy: str) -> None:
    """Rows in other columns would all count as unsent, and could not be read with the old."""
    now = [column.definition for column in columns]
    if before and list(before) != now:
        differing = ", ".join(sorted({*before} ^ {*now})) or "their order"
        raise DataError(
            f"its columns are not those that it has sent before: {differing}", hint=remedy
        )
