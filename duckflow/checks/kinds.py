"""The built-in tests. Their keyword arguments are the keys that YAML may give them."""

from collections.abc import Callable, Sequence

from duckflow.core.errors import ProjectError
from duckflow.core.graph import Check, Ref
from duckflow.core.quoting import literal


def _rows_where(subject: Ref, where: str | None, condition: str) -> Check:
    bad_rows = f"select * from {subject.sql} where {both(where, condition)}"
    return Check(bad_rows, subject, where, condition=condition)


def both(where: str | None, condition: str) -> str:
    return f"({where}\n) and ({condition})" if where else condition


def not_null(subject: Ref, column: str, where: str | None) -> Check:
    return _rows_where(subject, where, f"{column} is null")


def unique(subject: Ref, column: str, where: str | None) -> Check:
    bad_rows = (
        f"select {column}, count(*) as n_records from {subject.sql} "
        f"where {both(where, f'{column} is not null')} group by 1 having count(*) > 1"
    )
    return Check(bad_rows, subject, where, unique=column)


def accepted_values(
    subject: Ref, column: str, where: str | None, *, values: Sequence[object], quote: bool = True
) -> Check:
    if not isinstance(values, list | tuple) or not values:
        raise ProjectError("`values` is a list with at least one value")
    # A NULL in the list would make NOT IN unknown, and so the test pass, for every row.
    fractions = [each for each in values if quote and isinstance(each, float)]
    others = [
        each for each in values if each is not None and not (quote and isinstance(each, float))
    ]
    listed = [literal(str(each)) if quote else str(each) for each in others]
    condition = f"{column} not in ({', '.join(listed)})" if listed else f"{column} is not null"
    for each in fractions:  # In quotes, it would be rounded to the column's type.
        condition += f" and try_cast(({column})::varchar as double) is distinct from '{each}'"
    bad_rows = (
        f"select {column}, count(*) as n_records from {subject.sql} "
        f"where {both(where, condition)} group by 1"
    )
    return Check(bad_rows, subject, where, condition=condition)


def relationships(subject: Ref, column: str, where: str | None, *, to: str, field: str) -> Check:
    if not isinstance(field, str):
        raise ProjectError("`field` is the name of one column")
    # The alias keeps a misspelt `field` from being found in the subject instead.
    value = f"_parent.{field}" if field.isidentifier() or field.startswith('"') else field
    parents = f"select {value} from {to} as _parent where {value} is not null"
    return _rows_where(subject, where, f"{column} is not null and {column} not in ({parents})")


KINDS: dict[str, Callable[..., Check]] = {
    kind.__name__: kind for kind in (not_null, unique, accepted_values, relationships)
}
