"""SQL that writes typed values as JSON text, exactly."""

import json
from collections.abc import Sequence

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
    return f"coalesce({text}, 'null')"
