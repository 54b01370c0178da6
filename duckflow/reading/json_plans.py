"""How much care each key of a JSON file needs, by a sample of its records."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from duckflow.casting.casts import READ_JSON
from duckflow.core.columns import Column
from duckflow.core.quoting import identifier, literal
from duckflow.reading.json_patterns import NotPlain, Patterns, require_distinct, values_by_key
from duckflow.reading.raw import Scan
from duckflow.reading.records import automaton

_UNREAD = Column("", '"NULL"')
_BETWEEN_MEMBERS = re.compile(r"[ \t\r\n:,]*")


class Care(IntEnum):
    NONE = 0
    COPY = 1  # Exact in DuckDB 2, but a client on DuckDB 1 would round its long decimals.
    CAST = 2  # It is read as JSON, and cast by the full rules.
    PROTECT = 3  # So too, from the record's text: parsing would round its numbers.


@dataclass(frozen=True)
class JsonPlan:
    record: str  # The pattern.
    columns: Mapping[str, Column]  # By key.
    care: Mapping[str, Care]

    def scan(self, careful: Scan, is_array: bool) -> Scan:
        """In place of the `careful` scan, for files whose records all match."""
        care = [self.care.get(column.name, Care.NONE) for column in careful.columns]
        types = {
            key: "JSON" if self.care[key] == Care.CAST else column.sql_type
            for key, column in self.columns.items()
            if self.care[key] < Care.PROTECT
        }
        if Care.PROTECT in care:
            typed = f"json_transform(_scan.json, {literal(json.dumps(types))}) as _typed"
            shared = f"{careful.shared}, {typed}" if types else careful.shared
            scan, record = replace(careful, shared=shared), "_typed"
        else:
            shape = "array" if is_array else "newline_delimited"
            arguments = f"format='{shape}', records=true, compression='uncompressed'"
            arguments += f", columns={literal(types)}"
            scan, record = Scan("read_json", arguments, (), (), careful.conventions), "_scan"
        columns, values = [], []
        for column, value, needs in zip(careful.columns, careful.values, care, strict=True):
            target = self.columns.get(column.name, _UNREAD)
            columns.append(column if needs >= Care.CAST else replace(target, name=column.name))
            value = f"{record}.{identifier(column.name)}" if column.name in types else value
            values.append("NULL" if target is _UNREAD else value)
        proved = frozenset(
            index
            for index, each in enumerate(columns)
            if each.type != READ_JSON or self.columns.get(each.name, _UNREAD).type == "JSON"
        )
        return replace(
            scan, columns=tuple(columns), values=tuple(values), proved=proved, is_text=True,
            defect="NULL",
        )  # fmt: skip


def plan(
    sample: Mapping[str, dict[str, Any]], columns: Mapping[str, Column], patterns: Patterns
) -> JsonPlan:
    """`sample` has each record by its text, and `columns` is by key. Others need only be valid."""
    seen = values_by_key(sample.values())
    require_distinct({*seen, *columns})
    texts = values_by_key(dict(_members(text)) for text in sample)
    values = {key: patterns.valid(each) for key, each in seen.items() if key not in columns}
    care = dict.fromkeys(columns, Care.NONE)
    for key in columns.keys() & seen:
        care[key], values[key] = _least_care(seen[key], texts[key], columns[key], patterns)
    shapes = [*map(tuple, sample.values())]
    return JsonPlan(patterns.record(shapes, values), columns, care)


def _least_care(
    seen: Sequence[Any], texts: Sequence[str], column: Column, patterns: Patterns
) -> tuple[Care, str]:
    choices: dict[Care, Callable[[], str]] = {
        Care.NONE: lambda: replace(patterns, decimal_digits=15).plain(seen, column),
        Care.COPY: lambda: patterns.plain(seen, column),
        Care.CAST: lambda: patterns.unrounded(seen),
    }
    values = "\0".join([*set(texts), ""]).encode(errors="surrogateescape")
    for care, choice in choices.items():
        with suppress(NotPlain):
            pattern = choice()
            if automaton(rf"(?:{pattern}\x00)*").fullmatch(values):
                return care, pattern
    return Care.PROTECT, patterns.valid(seen)


def _members(record: str) -> Iterator[tuple[str, str]]:
    """The keys of a valid object, each with the text of its value."""
    decode = json.JSONDecoder().raw_decode

    def after_marks(position: int) -> int:
        return next(_BETWEEN_MEMBERS.finditer(record, position)).end()

    position = after_marks(1)
    while record[position] != "}":
        key, position = decode(record, position)
        start = after_marks(position)
        end = decode(record, start)[1]
        yield key, record[start:end]
        position = after_marks(end)
