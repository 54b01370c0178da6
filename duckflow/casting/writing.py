"""SQL that writes typed values as JSON or CSV text, exactly."""

import json
import re
from collections.abc import Sequence

from duckflow.casting.sql import JSON_STRING, replaced
from duckflow.core.columns import INTEGER_DIGITS, Column
from duckflow.core.quoting import identifier, literal


def json_object(columns: Sequence[Column], end: str = "") -> str:
    """A row of these columns as one line, with `end` after it."""
    members = (
        f"{literal(',' * bool(index) + json.dumps(column.name) + ':')}, "
        f"{json_value(identifier(column.name), column)}"
        for index, column in enumerate(columns)
    )
    return f"concat('{{', {', '.join(members)}, {literal('}' + end)})"


def json_value(value: str, column: Column) -> str:
    if column.type == "BOOLEAN" or column.type in INTEGER_DIGITS:
        text = f"{value}::varchar"
    elif column.digits:  # to_json would pass a decimal through a double.
        text = f"regexp_replace({value}::varchar, '^(-?)[.]', '\\10.')"
    elif column.is_number:  # JSON has no NaN.
        text = f"case when isfinite({value}) then {value}::varchar else '\"' || {value} || '\"' end"
    elif column.type == "JSON":  # So it would a long number here. Line breaks are only padding.
        text = f"replace(replace({value}::varchar, chr(10), ' '), chr(13), ' ')"
    else:
        text = f"to_json({value})::varchar"
        if re.search(r"\b(FLOAT|DOUBLE)\b", column.sql_type):
            marked = replaced(text, f"({JSON_STRING})|(NaN|-?Infinity)", "\\1\x01\\2\x01")
            quoted = f"replace(replace({marked}, '\x01\x01', ''), '\x01', '\"')"
            text = f"case when regexp_matches({text}, 'NaN|Infinity') then {quoted} else {text} end"
    return f"coalesce({text}, 'null')"


def csv_line(texts: Sequence[str], delimiter: str = ",") -> str:
    """An empty string is quoted, which keeps it apart from NULL."""
    needs_quotes = literal(rf'^$|["\r\n]|{re.escape(delimiter)}')
    cells = (
        f"case when regexp_matches({text}, {needs_quotes}) "
        f"then '\"' || replace({text}, '\"', '\"\"') || '\"' else coalesce({text}, '') end"
        for text in texts
    )
    return f"concat_ws({literal(delimiter)}, {', '.join(cells)})"
