"""Reach the scalar values inside records, lists, arrays and maps."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from duckflow.core.columns import Column, split_fields
from duckflow.core.quoting import identifier, literal


def children(column: Column) -> tuple[Column, ...]:
    """A record's fields, the item of a list or an array, or a map's key and value."""
    if found := re.fullmatch(r"(?s)(.+)\[\d+\]", column.type):
        return (Column.parse(column.name, found[1]),)
    if is_map(column):
        key, value = (part.strip() for part in split_fields(column.type[4:-1]))
        return Column.parse("key", key), Column.parse("value", value)
    return column.fields


def is_map(column: Column) -> bool:
    return column.type.startswith("MAP(") and column.type.endswith(")")


def leaves(column: Column) -> Iterator[Column]:
    """Each scalar in the column, named by its path, such as `address.city`."""
    if not (inner := children(column)):
        yield column
    for child in inner:
        yield from leaves(_within(column, child))


def _within(parent: Column, child: Column) -> Column:
    has_names = parent.type == "STRUCT" or is_map(parent)
    return replace(child, name=f"{parent.name}.{child.name}" if has_names else parent.name)


def map_leaves(
    value: str, column: Column, convert: Callable[[str, Column], str], with_keys: bool = True
) -> str:
    """`value` with each of its `leaves` converted, in their order."""

    def packed(value: str, column: Column, depth: int, skipped: int = 0) -> str:
        fields = children(column)
        before = {f: f"struct_extract({value}, {literal(f.name)})" for f in fields}
        after = before | {f: mapped(before[f], _within(column, f), depth) for f in fields[skipped:]}
        members = ", ".join(f"{identifier(f.name)} := {member}" for f, member in after.items())
        record = f"case when {value} is not null then struct_pack({members}) end"
        return value if after == before else record

    def mapped(value: str, column: Column, depth: int) -> str:
        inner, item = children(column), f"_leaf{depth}"
        if not inner:
            return convert(value, column)
        if column.type == "STRUCT":
            return packed(value, column, depth)
        if is_map(column):
            entry = packed(item, column, depth + 1, skipped=not with_keys)
            entries = f"list_transform(map_entries({value}), lambda {item}: {entry})"
            return value if entry == item else f"map_from_entries({entries})"
        element = mapped(item, _within(column, inner[0]), depth + 1)
        return value if element == item else f"list_transform({value}, lambda {item}: {element})"

    return mapped(value, column, 0)
