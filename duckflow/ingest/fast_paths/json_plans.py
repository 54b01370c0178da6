"""How each key of a JSON file has to be read, by a sample of its records."""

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
    NoPattern,
    Patterns,
    require_distinct,
    values_by_key,
)
from duckflow.ingest.formats.csv_grammar import automaton
from duckflow.ingest.raw import Scan, arguments

_LONGEST_IN_SQL = 20_000  # DuckDB gives a pattern little memory.
_UNREAD = Column("", '"NULL"')
_BETWEEN_MEMBERS = re.compile(r"[ \t\r\n:,]*")


class Handling(IntEnum):
    NONE = 0
    COPY = 1  # Exact in DuckDB 2, but a client on DuckDB 1 would round its long decimals.
    CAST = 2  # It is read as JSON, and cast by the full rules.
    PROTECT = 3  # So too, from the record's text: parsing would round its numbers.


@dataclass(frozen=True)
class JsonPlan:
    record: str  # The pattern.
    columns: Mapping[str, Column]  # By key.
    handling: Mapping[str, Handling]
    canonical: Mapping[
        str, str
    ]  # For a key that is cast: the pattern of the values that need no checks.
    null_words: Sequence[str]

    def scan(self, checked: Scan, is_array: bool) -> Scan:
        """In place of the `checked` scan, for files whose records all match."""
        handling = [self.handling.get(column.name, Handling.NONE) for column in checked.columns]
        types = {
            key: "JSON" if self.handling[key] == Handling.CAST else column.sql_type
            for key, column in self.columns.items()
            if self.handling[key] < Handling.PROTECT
        }
        if Handling.PROTECT in handling:
            typed = f"json_transform(_scan.json, {literal(json.dumps(types))}) as _typed"
            shared = f"{checked.shared}, {typed}" if types else checked.shared
            scan, record = replace(checked, shared=shared), "_typed"
        else:
            shape = "array" if is_array else "newline_delimited"
            given = arguments(format=shape, records=True, compression="uncompressed", columns=types)
            scan, record = Scan("read_json", given, conventions=checked.conventions), "_scan"
        columns, values = [], []
        for column, value, needs in zip(checked.columns, checked.values, handling, strict=True):
            target = self.columns.get(column.name, _UNREAD)
            columns.append(column if needs >= Handling.CAST else replace(target, name=column.name))
            value = f"{record}.{identifier(column.name)}" if column.name in types else value
            if needs == Handling.CAST and self.null_words:
                value = json_values.unless_among(value, self.null_words)
            values.append("NULL" if target is _UNREAD else value)
        validated = tuple((i, f"c{i}") for i, c in enumerate(columns) if c.type != READ_JSON)
        canonical = tuple(
            (i, self.canonical[c.name]) for i, c in enumerate(columns) if c.name in self.canonical
        )
        return replace(
            scan, columns=tuple(columns), values=tuple(values), validated=validated, is_text=True,
            defect="NULL", canonical=canonical,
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
    values = {key: patterns.valid(samples) for key, samples in seen.items() if key not in columns}
    handling = dict.fromkeys(columns, Handling.NONE)
    canonical, nulls = {}, json_values.spelt(null_words)
    for key in columns.keys() & seen:
        handling[key], values[key] = _cheapest_handling(
            seen[key], texts[key], columns[key], patterns, nulls
        )
        if handling[key] >= Handling.CAST:
            # Inference has not seen the null words, so they must not widen the pattern.
            given = [_less(value, null_words) for value in seen[key]] if nulls else seen[key]
            with suppress(NoPattern):
                canonical[key] = replace(patterns, space="").canonical(given, columns[key])
    canonical = {
        key: pattern for key, pattern in canonical.items() if len(pattern) < _LONGEST_IN_SQL
    }
    shapes = [*map(tuple, sample.values())]
    return JsonPlan(patterns.record(shapes, values), columns, handling, canonical, null_words)


def _cheapest_handling(
    seen: Sequence[Any],
    texts: Sequence[str],
    column: Column,
    patterns: Patterns,
    nulls: Sequence[str],
) -> tuple[Handling, str]:
    choices: dict[Handling, Callable[[], str]] = {
        Handling.NONE: lambda: replace(patterns, decimal_digits=15).canonical(seen, column),
        Handling.COPY: lambda: patterns.canonical(seen, column),
        Handling.CAST: lambda: patterns.unrounded(seen),
    }
    values = "\0".join([*set(texts), ""]).encode(errors="surrogateescape")
    for handling, choice in choices.items():
        with suppress(NoPattern):
            pattern = choice()
            fits = automaton(rf"(?:{pattern}\x00)*").fullmatch
            hides_null = handling < Handling.CAST and any(
                column.fields or fits(f"{word}\0".encode()) for word in nulls
            )
            if fits(values) and not hides_null:
                return handling, pattern
    return Handling.PROTECT, patterns.valid(seen)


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
