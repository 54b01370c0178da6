"""What each column of a table holds, at a glance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, subquery
from duckflow.core.text_tables import text_table
from duckflow.ingest.casting.value_counts import stacked

_EXACT_VALUES = 20_000_000  # Past this many cells, distinct counts are estimates.
_NARROW = 50  # The time for DISTINCT aggregates grows with the square of their number.
_BUCKETS = 12
_BARS = " ▁▂▃▄▅▆▇█"
_WIDTH = 19


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    type: str
    nulls: int
    distinct: int
    least: str | None
    most: str | None
    histogram: Sequence[int] = ()  # Of numbers and times, in equal steps from least to most.
    commonest: Sequence[str] = ()


@dataclass(frozen=True)
class Profile:
    rows: int
    exact: bool
    columns: Sequence[ColumnProfile]


def profile(queries: Queries, select: str) -> Profile:
    columns, rows = queries.columns(select), subquery(select)
    [(count,)] = queries.rows(f"select count(*) from {rows}")
    exact = count * len(columns) <= _EXACT_VALUES
    distinct = "count(distinct {})" if len(columns) <= _NARROW else "list_unique(list({}))"
    distinct = distinct if exact else "approx_count_distinct({})"
    facts = queries.rows(
        f"select {', '.join(_facts(column, distinct) for column in columns)} from {rows}"
    )[0]
    found = [
        ColumnProfile(
            column.name,
            column.sql_type,
            count - stats[0],
            min(stats[1] or 0, stats[0]),
            stats[2],
            stats[3],
            commonest=stats[6] or (),
        )
        for column, stats in zip(columns, facts, strict=True)
    ]
    ranged = {
        i: stats[4:6]
        for i, stats in enumerate(facts)
        if stats[4] is not None and stats[4] < stats[5]
    }
    if ranged:
        sizes = {index: min(_BUCKETS, found[index].distinct) for index in ranged}
        buckets = {i: _bucket(columns[i], sizes[i], *ends) for i, ends in ranged.items()}
        tally = f"select col, text, count(*) from ({stacked(select, '0', buckets)}) group by all"
        counts = {(index, bucket): n for index, bucket, n in queries.rows(tally)}
        for index, size in sizes.items():
            histogram = [counts.get((index, bucket), 0) for bucket in range(size)]
            found[index] = replace(found[index], histogram=histogram)
    return Profile(count, exact, found)


def _position(column: Column) -> str | None:
    """Its position on a number line, if its type has one."""
    name = identifier(column.name)
    if column.is_number or column.has_date:
        number = f"{name}::double" if column.is_number else f"epoch({name})"
        return f"case when isfinite({name}) then {number} end"
    return None


def _facts(column: Column, count_distinct: str) -> str:
    name, position = identifier(column.name), _position(column)
    distinct = count_distinct.format(name)
    ends = (
        f"min({position}), max({position}), NULL"
        if position
        else f"NULL, NULL, approx_top_k({name}::varchar, 3)"
    )
    return f"row(count({name}), {distinct}, min({name})::varchar, max({name})::varchar, {ends})"


def _bucket(column: Column, buckets: int, least: float, most: float) -> str:
    position = _position(column)
    share = f"(({position}) / 2 - {least / 2!r}::double) / {most / 2 - least / 2!r}::double"
    bucket = f"least(floor({share} * {buckets}), {buckets - 1})::integer"
    return f"case when ({position}) is not null then {bucket} end"


def describe(found: Profile) -> Iterator[str]:
    def short(text: str | None) -> str:
        return (text or "")[:_WIDTH] + "…" * (len(text or "") > _WIDTH)

    def shape(column: ColumnProfile) -> str:
        top = max(column.histogram, default=0)
        bars = "".join(_BARS[-(-count * (len(_BARS) - 1) // top)] for count in column.histogram)
        repeats = column.distinct * 2 <= found.rows - column.nulls
        return bars or short(", ".join(column.commonest) if repeats else "")

    names = ("column", "type", "nulls", "distinct", "least", "most", "values")
    rows = [
        (
            c.name, short(c.type.replace(TIMESTAMPTZ, "TIMESTAMPTZ")),
            f"{c.nulls:,} ({c.nulls / found.rows:.0%})" if c.nulls else "0",
            f"{'~' * (not found.exact)}{c.distinct:,}", short(c.least), short(c.most), shape(c),
        )
        for c in found.columns
    ]  # fmt: skip
    yield from text_table(names, rows, right=[name in ("nulls", "distinct") for name in names])
    yield f"{found.rows:,} rows"
