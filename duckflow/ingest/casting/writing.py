"""SQL that writes typed values as JSON or CSV text, exactly."""

import json
import re
from collections.abc import Sequence

from duckflow.core.columns import INTEGER_DIGITS, Column
from duckflow.core.nested import children, is_map, leaves
from duckflow.core.quoting import identifier, literal
from duckflow.ingest.casting.sql import JSON_STRING, replaced

_NOT_IN_ARROW = ("TIME WITH TIME ZONE", "BIT", "BIGNUM", "VARIANT")
# These would wrap around: Arrow's integer has a sign, and its interval counts nanoseconds.
_TOO_LARGE_FOR_ARROW = {"UHUGEINT": f"{{}} > {2**127 - 1}", "INTERVAL": "abs(hour({})) >= 2562047"}


def json_object(columns: Sequence[Column], end: str = "") -> str:
    """A row of these columns as one line, with `end` after it."""
    members = (
        f"{literal(',' * bool(index) + json.dumps(column.name) + ':')}, "
        f"{json_value(identifier(column.name), column)}"
        for index, column in enumerate(columns)
    )
    return f"concat('{{', {', '.join(members)}, {literal('}' + end)})"


def json_value(value: str, column: Column, depth: int = 0) -> str:
    if column.type == "BOOLEAN" or column.type in INTEGER_DIGITS:
        text = f"{value}::varchar"
    elif column.digits:  # to_json would pass a decimal through a double.
        text = f"regexp_replace({value}::varchar, '^(-?)[.]', '\\10.')"
    elif column.is_number:  # JSON has no NaN.
        text = f"case when isfinite({value}) then {value}::varchar else '\"' || {value} || '\"' end"
    elif column.type == "JSON":  # So it would a long number here. Line breaks are only padding.
        text = f"replace(replace({value}::varchar, chr(10), ' '), chr(13), ' ')"
    elif holds_json(column):
        text = f"case when {value} is not null then {_json_by_parts(value, column, depth)} end"
    else:
        text = f"to_json({value})::varchar"
        if re.search(r"\b(FLOAT|DOUBLE)\b", column.sql_type):
            marked = replaced(text, f"({JSON_STRING})|(NaN|-?Infinity)", "\\1\x01\\2\x01")
            quoted = f"replace(replace({marked}, '\x01\x01', ''), '\x01', '\"')"
            text = f"case when regexp_matches({text}, 'NaN|Infinity') then {quoted} else {text} end"
    return f"coalesce({text}, 'null')"


def holds_json(column: Column) -> bool:
    return any(leaf.type == "JSON" for leaf in leaves(column))


def _json_by_parts(value: str, column: Column, depth: int) -> str:
    """to_json would parse the JSON inside, and round its long numbers."""
    inner, item = children(column), f"_part{depth}"
    if column.type == "STRUCT":
        members = (
            f"{literal(json.dumps(field.name) + ':')} || "
            + json_value(f"struct_extract({value}, {literal(field.name)})", field, depth)
            for field in inner
        )
        return f"concat('{{', concat_ws(',', {', '.join(members)}), '}}')"
    items, part, brackets = value, json_value(item, inner[-1], depth + 1), "[]"
    if is_map(column):
        key, entry = f"to_json({item}['key']::varchar)::varchar", f"{item}['value']"
        part = f"{key} || ':' || {json_value(entry, inner[1], depth + 1)}"
        items, brackets = f"map_entries({value})", "{}"
    parts = f"array_to_string(list_transform({items}, lambda {item}: {part}), ',')"
    return f"concat('{brackets[0]}', {parts}, '{brackets[1]}')"


def for_arrow(value: str, scalar: Column) -> str:
    """The value in a type that DuckDB passes to Arrow unchanged, or an error."""
    if scalar.type in _NOT_IN_ARROW or scalar.type.startswith("UNION("):
        return f"{value}::varchar"
    if too_large := _TOO_LARGE_FOR_ARROW.get(scalar.type):
        message = literal(f"{scalar.name} is too large for Arrow; cast it to VARCHAR")
        return f"case when {too_large.format(value)} then error({message}) else {value} end"
    return value


def csv_line(texts: Sequence[str], delimiter: str = ",") -> str:
    """An empty string is quoted, which keeps it apart from NULL."""
    needs_quotes = literal(rf'^$|["\r\n]|{re.escape(delimiter)}')
    cells = (
        f"case when regexp_matches({text}, {needs_quotes}) "
        f"then '\"' || replace({text}, '\"', '\"\"') || '\"' else coalesce({text}, '') end"
        for text in texts
    )
    return f"concat_ws({literal(delimiter)}, {', '.join(cells)})"
