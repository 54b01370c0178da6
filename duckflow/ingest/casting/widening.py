"""The one type that holds the values of two."""

from collections.abc import Callable

from duckflow.core.columns import INTEGER_DIGITS, Column

_FINER_TIMES = ["DATE", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS"]


def widen(one: Column, other: Column) -> Column | None:
    """None where there is no such type. The cast still checks each value that goes to DOUBLE."""
    if one.sql_type == other.sql_type or other.type == '"NULL"':
        return one
    if one.type == '"NULL"':
        return Column(one.name, other.type, fields=other.fields)
    if one.type == other.type == "LIST":
        item = widen(one.fields[0], other.fields[0])
        return item and Column(one.name, "LIST", fields=(item,))
    if one.type == other.type == "STRUCT":
        fields = {field.name.casefold(): field for field in one.fields}
        for field in other.fields:
            wider = widen(fields.get(field.name.casefold(), field), field)
            if wider is None:
                return None
            fields[field.name.casefold()] = wider
        return Column(one.name, "STRUCT", fields=tuple(fields.values()))
    sql_type = _scalar(one, other)
    return Column(one.name, sql_type) if sql_type else None


def with_all_fields(old: Column, new: Column, choose: Callable[[Column, Column], Column]) -> Column:
    """A type whose records have the fields of both. `choose` decides between other types."""
    if old.type == new.type == "LIST":
        item = with_all_fields(old.fields[0], new.fields[0], choose)
        return Column(old.name, "LIST", fields=(item,))
    if old.type == new.type == "STRUCT":
        fields = {field.name.casefold(): field for field in old.fields}
        for field in new.fields:
            known = fields.get(field.name.casefold())
            fields[field.name.casefold()] = (
                with_all_fields(known, field, choose) if known else field
            )
        return Column(old.name, "STRUCT", fields=tuple(fields.values()))
    return choose(old, new)


def wider_or_old(old: Column, new: Column) -> Column:
    return widen(old, new) or old


def _scalar(one: Column, other: Column) -> str | None:
    if one.digits and other.digits:
        whole, scale = map(max, zip(one.digits, other.digits, strict=True))
        if one.type in INTEGER_DIGITS and other.type in INTEGER_DIGITS and whole <= 19:
            return "BIGINT"
        return f"DECIMAL({whole + scale},{scale})" if whole + scale <= 38 else None
    if one.is_number and other.is_number:
        has_decimal = any(column.type.startswith("DECIMAL") for column in (one, other))
        return None if has_decimal else "DOUBLE"
    if one.type in _FINER_TIMES and other.type in _FINER_TIMES:
        return max(one.type, other.type, "TIMESTAMP", key=_FINER_TIMES.index)
    return None
