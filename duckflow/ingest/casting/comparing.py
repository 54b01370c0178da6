"""Compare values of two types without rounding one of them to the other's."""

from duckflow.core.columns import INTEGER_DIGITS, Column
from duckflow.core.nested import leaves
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, subquery
from duckflow.ingest.casting.widening import widen, with_all_fields

_FLOATS = {"FLOAT", "DOUBLE"}


def would_round(one: Column, other: Column) -> bool:
    """Whether DuckDB would compare an integer as a float, in which 2^53 + 1 equals 2^53."""
    own = {leaf.name.lower(): leaf.type for leaf in leaves(Column.parse("", one.sql_type))}
    pairs = (
        {leaf.type, own.get(leaf.name.lower())} for leaf in leaves(Column.parse("", other.sql_type))
    )
    return any(pair & _FLOATS and pair & INTEGER_DIGITS.keys() for pair in pairs)


def exact_text(value: str, own: Column, common: Column) -> str:
    """Its text in the common type; its own text where that type would change it."""
    converted = f"({value})::{common.sql_type}"
    is_same = f"try_cast({converted} as {own.sql_type}) is not distinct from ({value})"
    return f"case when {is_same} then {converted}::varchar else ({value})::varchar end"


def in_exact_types(queries: Queries, one: str, other: str) -> tuple[str, str]:
    """Two queries whose columns can be compared, place by place, with none being rounded."""
    pairs = list(zip(queries.columns(one), queries.columns(other), strict=False))

    def exact(select: str, side: int) -> str:
        items = (
            f"{exact_text(name, pair[side], common_type(*pair))} as {name}"
            for pair in pairs
            if would_round(*pair)
            for name in [identifier(pair[side].name)]
        )
        changed = ", ".join(items)
        return f"select * replace ({changed}) from {subquery(select)}" if changed else select

    return exact(one, 0), exact(other, 1)


def common_type(one: Column, other: Column) -> Column:
    return with_all_fields(one, other, lambda a, b: widen(a, b) or (b if b.type in _FLOATS else a))
