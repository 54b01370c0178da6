"""Give a query the columns of a schema, so that running it fails on a value that does not fit."""

from collections.abc import Sequence
from typing import NamedTuple

from duckflow.casting.casts import cast
from duckflow.casting.votes import (
    Conventions,
    TwoReadings,
    Votes,
    needs_votes,
    votes_of_columns,
)
from duckflow.core.columns import Column
from duckflow.core.errors import DataError, suggest
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, literal, subquery
from duckflow.core.schema import TableSchema, type_name

_AS_IN_SQL = Conventions()


class Guarded(NamedTuple):
    select: str
    notes: tuple[str, ...]
    row_wise: bool  # False where how a value is read depends on the other rows.


def guarded(
    queries: Queries, select: str, schema: Sequence[Column], conventions: Conventions = _AS_IN_SQL
) -> Guarded:
    unused = {column.name.casefold(): column for column in queries.columns(select)}
    sources = []
    for target in schema:
        if target.name.casefold() not in unused:
            advice = suggest(target.name, (column.name for column in unused.values()))
            raise DataError(f'the schema\'s column "{target.name}" is not in the result{advice}')
        sources.append(unused.pop(target.name.casefold()))
    texts = {
        index: identifier(source.name)
        for index, (source, target) in enumerate(zip(sources, schema, strict=True))
        if source.type == "VARCHAR" and needs_votes(target, conventions)
    }
    votes = votes_of_columns(queries, select, texts)
    items = [
        _item(source, target, votes.get(index, Votes()), conventions)
        for index, (source, target) in enumerate(zip(sources, schema, strict=True))
    ]
    typed = f"select {', '.join(items)} from {subquery(select)} as _untyped"
    left_out = ", ".join(column.name for column in unused.values())
    notes = (f"left out, as the schema does not list them: {left_out}",) if unused else ()
    return Guarded(typed, notes, row_wise=not texts)


def in_schema(queries: Queries, select: str, schema: TableSchema | None) -> str:
    return guarded(queries, select, schema.to_columns()).select if schema else select


def _item(source: Column, target: Column, votes: Votes, conventions: Conventions) -> str:
    try:
        style = votes.style(target, conventions)
    except TwoReadings as doubt:
        raise DataError(f"{target.name}: {doubt}", hint=doubt.remedy) from None
    value = f"_untyped.{identifier(source.name)}"
    converted = cast(value, source, target, style)
    result = converted.value
    if converted.can_refuse:
        unfit = literal(f'" does not fit {type_name(target)} unchanged')
        empty = literal(f"{target.name}: is NULL, but REQUIRED")
        opening = literal(f'{target.name}: "')
        message = f"coalesce({opening} || {value}::varchar || {unfit}, {empty})"
        result = f"case when {converted.refused} then error({message}) else {result} end"
    return f"{result} as {identifier(target.name)}"
