"""Cast a few values at a time. Each goes to a prepared query as the text that a file would have."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from duckflow.core.columns import Column
from duckflow.ingest.casting.ambiguity import (
    AS_IN_SQL,
    FormatCounts,
    count_formats,
    may_be_ambiguous,
)
from duckflow.ingest.casting.casts import cast
from duckflow.ingest.casting.style import Style
from duckflow.ingest.frames.records import needs_restoring, records_of, restored
from duckflow.ingest.frames.tables import from_records
from duckflow.ingest.frames.values import text_of
from duckflow.tools.casting_library.engine import Prepared, cursor, missing_values, refused
from duckflow.tools.casting_library.tables import canonical_spellings, cast_table

_ONE_VALUE = "select 0 as file, 0 as col, $1::varchar as text, 1 as n"


class RowCaster:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._canonical = [
            [
                (re.compile(spelling.pattern, re.ASCII), spelling.cast)
                for spelling in canonical_spellings(column)
            ]
            for column in columns
        ]

    def cast(self, values: Sequence[object]) -> list[Any]:
        typed, places, texts, items = list(values), [], [], []
        for place, (value, column) in enumerate(zip(values, self._columns, strict=True)):
            if value is None or (type(value) is str and column.type == "VARCHAR"):
                continue
            text = value if type(value) is str else _text(value)
            for pattern, canonical_cast in self._canonical[place]:
                if text and pattern.fullmatch(text):
                    places.append(place)
                    texts.append(text)
                    items.append(canonical_cast(f"${len(texts)}::varchar"))
                    break
            else:
                typed[place] = _checked(value, column)
        if places:
            [row] = cursor().prepared_rows(f"select {', '.join(items)}", texts)
            for place, value in zip(places, row, strict=True):
                typed[place] = value
        for value, column in zip(typed, self._columns, strict=True):
            if value is None and column.required:
                raise missing_values(column, 1)
        return typed


def _text(value: object) -> str | None:
    """None for a value that has no spelling of its own."""
    try:
        return None if isinstance(value, bytes | bytearray | memoryview) else text_of(value)
    except TypeError:
        return None


def _checked(value: object, column: Column) -> Any:
    if (type(value), column.type) == (bytes, "BLOB"):
        return value
    if column.type == "VARCHAR" and type(value) in (int, bool):
        return text_of(value)
    column = replace(column, required=False)
    if type(value) in (dict, list) and (column.fields or column.type == "JSON"):
        value = _text(value) or value
    if type(value) is not str:  # Its type matters, so it goes the way of a whole table.
        table = cast_table(from_records([{column.name: value}], [column]), [column])
        return records_of(table, [column])[0][column.name]
    value.encode()  # A lone surrogate is a ValueError.
    typed = _read(value, column) if column.fields else _remembered(value, column)
    return restored(typed, column) if needs_restoring(column) else typed


def _read(text: str, column: Column) -> Any:
    counts = FormatCounts()
    if may_be_ambiguous(column, AS_IN_SQL):
        counts = count_formats(Prepared(text), _ONE_VALUE)[0, 0]
    [(value, is_refused)] = Prepared(text).rows(_query(counts.style(column, AS_IN_SQL), column))
    if is_refused:
        raise ValueError(refused(column, text))
    return value


_remembered = lru_cache(maxsize=4096)(_read)  # For scalars, which no caller can change.


@cache
def _query(style: Style, column: Column) -> str:
    converted = cast("_value", Column("", "VARCHAR"), column, style)
    return f"select {converted.value}, {converted.refused} from (select $1::varchar as _value)"
