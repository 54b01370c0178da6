"""Give a model's query the columns of a schema, so that it fails on a value that does not fit."""

from collections.abc import Sequence
from typing import NamedTuple

from duckflow.core.columns import INTEGER_DIGITS, Column
from duckflow.core.errors import DataError, suggest
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, literal, subquery
from duckflow.core.schema import type_name
from duckflow.ingest.casting.ambiguity import (
    AS_IN_SQL,
    FormatCounts,
    formats_of_columns,
    may_be_ambiguous,
)
from duckflow.ingest.casting.casts import Cast, cast
from duckflow.ingest.casting.fields import (
    FIRST_ROWS,
    JSON_TEXTS,
    SeenFields,
    has_records,
    structure,
)


class Guarded(NamedTuple):
    select: str
    notes: tuple[str, ...]
    row_wise: bool  # False where how a value is read depends on the other rows.


def guarded(queries: Queries, select: str, schema: Sequence[Column]) -> Guarded:
    """For a schema that the user wrote, whose every column and field the query must have."""
    columns = queries.columns(select)
    result = _fitted(queries, select, columns, schema)
    sources = {column.name.casefold(): column for column in columns}
    left_out = []
    for target in filter(has_records, schema):
        seen = _seen_fields(queries, select, sources[target.name.casefold()], target)
        for name, advice in seen.missing():
            raise DataError(f'the schema\'s field "{name}" is not in the result{advice}')
        left_out += seen.left_out()
    return result._replace(notes=result.notes + _left_out(left_out))


def fitted(queries: Queries, select: str, columns: Sequence[Column]) -> str:
    """For the columns of a table, whose records may have fields that the query lacks."""
    return _fitted(queries, select, queries.columns(select), columns).select


def _seen_fields(queries: Queries, select: str, source: Column, target: Column) -> SeenFields:
    seen = SeenFields(target)
    seen.add_type(source)
    for limit in (f"limit {FIRST_ROWS}", "") if source.type in JSON_TEXTS else ():
        if not seen.is_complete:
            keys = structure(identifier(source.name))
            for (text,) in queries.rows(
                f"select distinct {keys} from (from {subquery(select)} {limit})"
            ):
                seen.add_structure(text)
    return seen


def _left_out(names: Sequence[str]) -> tuple[str, ...]:
    return (f"left out, as the schema does not list them: {', '.join(names)}",) if names else ()


def _fitted(
    queries: Queries, select: str, columns: Sequence[Column], schema: Sequence[Column]
) -> Guarded:
    unused = {column.name.casefold(): column for column in columns}
    sources = []
    for target in schema:
        if target.name.casefold() not in unused:
            advice = suggest(target.name, (column.name for column in unused.values()))
            raise DataError(f'the schema\'s column "{target.name}" is not in the result{advice}')
        sources.append(unused.pop(target.name.casefold()))
    casts = column_casts(queries, select, sources, schema, "_untyped.")
    items = map(_item, sources, schema, casts)
    typed = f"select {', '.join(items)} from {subquery(select)} as _untyped"
    notes = _left_out([column.name for column in unused.values()])
    return Guarded(typed, notes, row_wise=not any(map(_needs_counts, sources, schema)))


def column_casts(
    queries: Queries,
    select: str,
    sources: Sequence[Column],
    targets: Sequence[Column],
    qualifier: str = "",
) -> list[Cast]:
    """A cast for each of these columns of a query, by the formats that all its rows show."""
    pairs = list(zip(sources, targets, strict=True))
    texts = {n: identifier(pair[0].name) for n, pair in enumerate(pairs) if _needs_counts(*pair)}
    counts = formats_of_columns(queries, select, texts)
    styles = (counts.get(n, FormatCounts()).style(t, AS_IN_SQL) for n, t in enumerate(targets))
    values = (qualifier + identifier(source.name) for source in sources)
    return list(map(cast, values, sources, targets, styles))


def _needs_counts(source: Column, target: Column) -> bool:
    return source.type == "VARCHAR" and may_be_ambiguous(target, AS_IN_SQL)


def in_own_columns(queries: Queries, select: str, columns: Sequence[Column]) -> str:
    """For a table's columns, which no schema has asked for: `007` is not 7 in them."""
    types = {column.name.casefold(): column for column in queries.columns(select)}
    checked = []
    for target in columns:
        source = types.get(target.name.casefold(), target)
        name = identifier(source.name)
        if condition := is_altered(name, source, target):
            message = _unfit(name, target)
            checked.append(f"case when {condition} then error({message}) else {name} end as {name}")
    if checked:
        select = f"select * replace ({', '.join(checked)}) from {subquery(select)}"
    return fitted(queries, select, columns)


def is_altered(value: str, source: Column, target: Column, depth: int = 0) -> str:
    """The condition that a value would not be itself in that type, though a schema takes it."""
    if source.type == target.type == "LIST":
        name = f"_item{depth}"
        item = is_altered(name, source.fields[0], target.fields[0], depth + 1)
        return item and f"list_contains(list_transform({value}, lambda {name}: {item}), true)"
    if source.type == target.type == "STRUCT":
        targets = {field.name.casefold(): field for field in target.fields}
        fields = (
            is_altered(
                f"({value}).{identifier(f.name)}", f, targets.get(f.name.casefold(), f), depth
            )
            for f in source.fields
        )
        return " or ".join(filter(None, fields))
    if source.type == "VARCHAR" and (target.is_number or target.type == "BOOLEAN"):
        printed = f"try_cast({value} as {target.type})::varchar"
        # A fraction may have fewer or more zeros at its end.
        same = [f"regexp_replace({text}, '(\\.\\d*?)0*$', '\\1')" for text in (value, printed)]
        is_same = f"rtrim({same[0]}, '.') is not distinct from rtrim({same[1]}, '.')"
        if target.type in (*INTEGER_DIGITS, "BOOLEAN"):
            is_same = f"lower({value}) is not distinct from {printed}"
        return f"(trim({value}) <> '' and not ({is_same}))"
    if source.type.startswith("DECIMAL") and target.type in ("DOUBLE", "FLOAT"):
        printed = f"try_cast({value}::varchar as {target.type})::varchar"
        return f"(try_cast({printed} as {source.type}) is distinct from {value})"
    if (source.type, target.type) == ("DOUBLE", "FLOAT"):
        narrow = f"try_cast({value} as float)"
        return f"({narrow}::double <> {value} and {narrow}::varchar::double <> {value})"
    return ""


def _unfit(value: str, target: Column) -> str:
    before, after = f'{target.name}: "', f'" does not fit {type_name(target)} unchanged'
    return f"{literal(before)} || {value}::varchar || {literal(after)}"


def _item(source: Column, target: Column, converted: Cast) -> str:
    value = f"_untyped.{identifier(source.name)}"
    result = converted.value
    if converted.can_refuse:
        empty = literal(f"{target.name}: is NULL, but REQUIRED")
        message = f"coalesce({_unfit(value, target)}, {empty})"
        result = f"case when {converted.refused} then error({message}) else {result} end"
    return f"{result} as {identifier(target.name)}"
