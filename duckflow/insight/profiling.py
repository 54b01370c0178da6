"""What each column of a table holds, at a glance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, subquery
from duckflow.core.tables import text_table

_EXACT_VALUES = 20_000_000  # Past this many cells, distinct counts are estimates.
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
    facts = queries.rows(
        f"select {', '.join(_facts(column, exact) for column in columns)} from {rows}"
    )[0]
    found = [
        ColumnProfile(
            column.name,
            column.sql_type,
            count - each[0],
            min(each[1], each[0]),
            each[2],
            each[3],
            commonest=each[6] or (),
        )
        for column, each in zip(columns, facts, strict=True)
    ]
    ranged = {
        i: each[4:6] for i, each in enumerate(facts) if each[4] is not None and each[4] < each[5]
    }
    if ranged:
        sizes = {index: min(_BUCKETS, found[index].distinct) for index in ranged}
        items = (_histogram(columns[i], sizes[i], *ends) for i, ends in ranged.items())
        for index, counts in zip(
            ranged, queries.rows(f"select {', '.join(items)} from {rows}")[0], strict=True
        ):
            found[index] = replace(
                found[index], histogram=[counts.get(n, 0) for n in range(sizes[index])]
            )
    return Profile(count, exact, found)


def _position(column: Column) -> str | None:
    """Its place on a line of numbers, where it has one."""
    name = identifier(column.name)
    if column.is_number or column.has_date:
        number = f"{name}::double" if column.is_number else f"epoch({name})"
        return f"case when isfinite({name}) then {number} end"
    return None


def _facts(column: Column, exact: bool) -> str:
    name, position = identifier(column.name), _position(column)
    distinct = f"count(distinct {name})" if exact else f"approx_count_distinct({name})"
    ends = (
        f"min({position}), max({position}), NULL"
        if position
        else f"NULL, NULL, approx_top_k({name}::varchar, 3)"
    )
    return f"row(count({name}), {distinct}, min({name})::varchar, max({name})::varchar, {ends})"


def _histogram(column: Column, buckets: int, least: float, most: float) -> str:
    position = _position(column)
    share = f"(({position}) / 2 - {least / 2!r}::double) / {most / 2 - least / 2!r}::double"
    bucket = f"least(floor({share} * {buckets}), {buckets - 1})::integer"
    return f"histogram({bucket}) filter (({position}) is not null)"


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
