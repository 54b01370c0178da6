"""How much care each key of a JSON file needs, by a sample of its records."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.quoting import identifier, literal
from duckflow.ingest.casting import json_values
from duckflow.ingest.casting.casts import READ_JSON
from duckflow.ingest.fast_paths.json_patterns import (
    NotPlain,
    Patterns,
    require_distinct,
    values_by_key,
)
from duckflow.ingest.formats.csv_grammar import automaton
from duckflow.ingest.raw import Scan, arguments

_LONGEST_IN_SQL = 20_000  # DuckDB gives a pattern little memory.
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
    usual: Mapping[str, str]  # For a key that needs care: the pattern of its values that do not.
    null_words: Sequence[str]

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
            given = arguments(format=shape, records=True, compression="uncompressed", columns=types)
            scan, record = Scan("read_json", given, conventions=careful.conventions), "_scan"
        columns, values = [], []
        for column, value, needs in zip(careful.columns, careful.values, care, strict=True):
            target = self.columns.get(column.name, _UNREAD)
            columns.append(column if needs >= Care.CAST else replace(target, name=column.name))
            value = f"{record}.{identifier(column.name)}" if column.name in types else value
            if needs == Care.CAST and self.null_words:
                value = json_values.unless_among(value, self.null_words)
            values.append("NULL" if target is _UNREAD else value)
        validated = tuple((i, f"c{i}") for i, c in enumerate(columns) if c.type != READ_JSON)
        usual = tuple(
            (i, self.usual[c.name]) for i, c in enumerate(columns) if c.name in self.usual
        )
        return replace(
            scan, columns=tuple(columns), values=tuple(values), validated=validated, is_text=True,
            defect="NULL", canonical=usual,
        )  # fmt: skip


def plan(
    sample: Mapping[str, dict[str, Any]],
    columns: Mapping[str, Column],
    patterns: Patterns,
    null_words: Sequence[str],
) -> JsonPlan:
    """`sample` has each record by its text, and `columns` is by key. Others need only be valid."""
    seen = values_by_key(sample.values())
    require_distinct({*seen, *columns})
    texts = values_by_key(dict(_members(text)) for text in sample)
    values = {key: patterns.valid(each) for key, each in seen.items() if key not in columns}
    care = dict.fromkeys(columns, Care.NONE)
    usual, nulls = {}, json_values.spelt(null_words)
    for key in columns.keys() & seen:
        care[key], values[key] = _least_care(seen[key], texts[key], columns[key], patterns, nulls)
        if care[key] >= Care.CAST:
            # The survey has not seen the null words, so they must not widen the pattern.
            given = [_less(value, null_words) for value in seen[key]] if nulls else seen[key]
            with suppress(NotPlain):
                usual[key] = replace(patterns, space="").plain(given, columns[key])
    usual = {key: pattern for key, pattern in usual.items() if len(pattern) < _LONGEST_IN_SQL}
    shapes = [*map(tuple, sample.values())]
    return JsonPlan(patterns.record(shapes, values), columns, care, usual, null_words)


def _least_care(
    seen: Sequence[Any],
    texts: Sequence[str],
    column: Column,
    patterns: Patterns,
    nulls: Sequence[str],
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
            fits = automaton(rf"(?:{pattern}\x00)*").fullmatch
            hides_null = care < Care.CAST and any(
                column.fields or fits(f"{word}\0".encode()) for word in nulls
            )
            if fits(values) and not hides_null:
                return care, pattern
    return Care.PROTECT, patterns.valid(seen)


def _less(value: Any, null_words: Sequence[str]) -> Any:
    """The value with None for each of the words in it."""
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    if text in null_words or text.strip(" ") in null_words:
        return None
    if isinstance(value, dict):
        return {key: _less(member, null_words) for key, member in value.items()}
    return [_less(item, null_words) for item in value] if isinstance(value, list) else value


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
