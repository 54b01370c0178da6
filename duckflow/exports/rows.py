"""Which rows an export sends, for the modes that keep what was sent before."""

from collections.abc import Mapping, Sequence
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError, suggest
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, identifiers, subquery


def named_columns(settings: Mapping[str, Any], key: str, columns: Sequence[Column]) -> list[Column]:
    """The columns that a setting such as `key` or `partition_by` lists."""
    names = settings.get(key) or []
    by_name = {column.name.lower(): column for column in columns}
    found = []
    for name in [names] if isinstance(names, str) else map(str, names):
        if name.lower() not in by_name:
            raise DataError(f'`{key}` names "{name}", which is no column{suggest(name, by_name)}')
        found.append(by_name[name.lower()])
    return found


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
    sent = f"select id as _id, count(*) as _sent from {subquery(ledger)} group by id"
    return (
        f"select * exclude (_id, _sent) from (select *, {identity(by)} as _id "
        f"from {subquery(select)}) left join ({sent}) using (_id) "
        "qualify row_number() over (partition by _id) > coalesce(_sent, 0)"
    )


def unsent_in_order(select: str, by: Sequence[Column], ledger: str) -> str:
    """For readers to whom the order matters: finding the unsent rows loses it."""
    numbered = f"select *, row_number() over () as _place from {subquery(select)}"
    return (
        f"select * exclude (_place) from {subquery(unsent(numbered, by, ledger))} order by _place"
    )


def ledger_of(select: str, by: Sequence[Column]) -> str:
    return f"select {identity(by)} as id from {subquery(select)}"


def same_key(key: Sequence[Column], one: str, other: str) -> str:
    names = (identifier(column.name) for column in key)
    return " and ".join(f"{one}.{name} is not distinct from {other}.{name}" for name in names)


def refuse_repeated_keys(queries: Queries, select: str, key: Sequence[Column]) -> None:
    names = identifiers(column.name for column in key)
    for (value,) in queries.rows(
        f"select row({names})::varchar from {subquery(select)} "
        f"group by {names} having count(*) > 1 limit 1"
    ):
        raise DataError(f"several rows have the key {value}, so a merge could keep any of them")


def refuse_other_columns(before: Sequence[str], columns: Sequence[Column], remedy: str) -> None:
    """Rows in other columns would all count as unsent, and could not be read with the old."""
    now = [column.definition for column in columns]
    if before and list(before) != now:
        differing = ", ".join(sorted({*before} ^ {*now})) or "their order"
        raise DataError(
            f"its columns are not those that it has sent before: {differing}", hint=remedy
        )
