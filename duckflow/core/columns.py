"""Typed columns, in DuckDB's names for types."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from duckflow.core.quoting import identifier

TIMESTAMPTZ = "TIMESTAMP WITH TIME ZONE"
# The decimal digits that each integer type can need.
INTEGER_DIGITS = {
    "TINYINT": 3, "UTINYINT": 3, "SMALLINT": 5, "USMALLINT": 5, "INTEGER": 10, "UINTEGER": 10,
    "BIGINT": 19, "UBIGINT": 20, "HUGEINT": 39, "UHUGEINT": 39,
}  # fmt: skip
_TYPE_TOKEN = re.compile(r"""  "(?:[^"]|"")*"  |  '(?:[^']|'')*'  |  [(),]  """, re.VERBOSE)
_FIELD = re.compile(r'\s*(?:"((?:[^"]|"")*)"|(\S+)) (.*)', re.DOTALL)


@dataclass(frozen=True)
class Column:
    """`type` is a scalar type, STRUCT with its `fields`, or LIST with one field for its items."""

    name: str
    type: str
    required: bool = False
    format: str | None = None
    fields: tuple["Column", ...] = ()

    @property
    def sql_type(self) -> str:
        if self.type == "LIST":
            return f"{self.fields[0].sql_type}[]"
        if self.type == "STRUCT":
            return f"STRUCT({', '.join(field.definition for field in self.fields)})"
        return self.type

    @property
    def definition(self) -> str:
        return f"{identifier(self.name)} {self.sql_type}"

    @property
    def digits(self) -> tuple[int, int] | None:
        """The digits before and after the point, for the exact number types."""
        if self.type in INTEGER_DIGITS:
            return INTEGER_DIGITS[self.type], 0
        if match := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", self.type):
            return int(match[1]) - int(match[2]), int(match[2])
        return None

    @property
    def is_number(self) -> bool:
        return self.type in ("DOUBLE", "FLOAT") or self.digits is not None

    @property
    def has_date(self) -> bool:
        return self.type in ("DATE", "TIMESTAMP", TIMESTAMPTZ)

    @classmethod
    def parse(cls, name: str, sql_type: str) -> "Column":
        """The column for a type as DuckDB prints it."""
        if sql_type.endswith("[]"):
            return cls(name, "LIST", fields=(cls.parse(name, sql_type[:-2]),))
        if sql_type.startswith("STRUCT(") and sql_type.endswith(")"):
            matches = [_FIELD.fullmatch(part) for part in split_fields(sql_type[7:-1])]
            fields = [
                cls.parse(match[2] or match[1].replace('""', '"'), match[3])
                for match in matches
                if match
            ]
            if len(fields) == len(matches):
                return cls(name, "STRUCT", fields=tuple(fields))
        return cls(name, sql_type)


def split_fields(text: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for token in _TYPE_TOKEN.finditer(text):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == "," and depth == 0:
            parts.append(text[start : token.start()])
            start = token.end()
    return [*parts, text[start:]]


def has_rowid(columns: Iterable[Column]) -> bool:
    """A column of that name hides the table's own row numbers."""
    return all(column.name.lower() != "rowid" for column in columns)


def nulls_of(columns: Iterable[Column]) -> str:
    """A query with these columns, and no rows."""
    items = (f"NULL::{column.sql_type} as {identifier(column.name)}" for column in columns)
    return f"select {', '.join(items)} limit 0"


def cast_to(columns: Iterable[Column], rows: str) -> str:
    """A query for these columns of what follows FROM, each cast to its type."""
    items = (f"{identifier(c.name)}::{c.sql_type} as {identifier(c.name)}" for c in columns)
    return f"select {', '.join(items)} from {rows}"
