"""Hold the fields of records to a schema, as columns are: a misspelt one must not read as NULL."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import suggest
from duckflow.core.nested import children
from duckflow.ingest.casting.casts import READ_JSON

JSON_TEXTS = ("VARCHAR", "JSON", READ_JSON)
FIRST_ROWS = 2_000  # They nearly always have all the fields, which spares a scan of the rest.
_Path = tuple[str, ...]


def has_records(column: Column) -> bool:
    return column.type == "STRUCT" or any(map(has_records, column.fields))


def structure(value: str) -> str:
    """SQL for the keys of a JSON text, nested as they are in it."""
    return f"try(json_structure(try_cast({value} as json)))"


@dataclass
class SeenFields:
    """The keys that the values of one column have had, at each of the schema's records in it."""

    column: Column
    _keys: dict[_Path, dict[str, str]] = field(default_factory=dict)

    def add_type(self, source: Column) -> None:
        self.add_value(_example(source))

    def add_structure(self, text: str | None) -> None:
        self.add_value(text and json.loads(text))

    def add_value(self, value: Any) -> None:
        self._add(value, self.column, (self.column.name,))

    def _add(self, value: Any, column: Column, path: _Path) -> None:
        if column.type == "LIST" and isinstance(value, list):
            for item in value:
                self._add(item, column.fields[0], path)
        elif column.type == "STRUCT" and isinstance(value, dict) and value:
            keys = {_fold(key): key for key in value}
            self._keys.setdefault(path, {}).update(keys)
            for member in column.fields:
                if member.fields and _fold(member.name) in keys:
                    self._add(value[keys[_fold(member.name)]], member, (*path, member.name))

    @property
    def is_complete(self) -> bool:
        """No further value can show a field to be missing."""
        return all(
            _fold(member.name) in self._keys.get(path, ())
            for path, record in self._records()
            for member in record.fields
        )

    def missing(self) -> Iterator[tuple[str, str]]:
        """The fields that no record had, each with advice on a key that may be meant."""
        for path, record in self._records():
            for member in record.fields if path in self._keys else ():
                if _fold(member.name) not in self._keys[path]:
                    advice = suggest(member.name, self._unlisted(path, record))
                    yield ".".join((*path, member.name)), advice

    def left_out(self) -> list[str]:
        records = self._records()
        return [".".join((*p, key)) for p, record in records for key in self._unlisted(p, record)]

    def _unlisted(self, path: _Path, record: Column) -> list[str]:
        listed = {_fold(member.name) for member in record.fields}
        return [key for folded, key in self._keys.get(path, {}).items() if folded not in listed]

    def _records(self) -> Iterator[tuple[_Path, Column]]:
        return _records(self.column, (self.column.name,))


def _records(column: Column, path: _Path) -> Iterator[tuple[_Path, Column]]:
    if column.type == "STRUCT":
        yield path, column
    for member in column.fields:
        yield from _records(member, (*path, member.name) if column.type == "STRUCT" else path)


def _example(column: Column) -> Any:
    if column.type == "STRUCT":
        return {member.name: _example(member) for member in column.fields}
    return [_example(item) for item in children(column)]


def _fold(name: str) -> str:
    return name.strip().casefold()
