"""The result of `run_query`, with the interface of the agate tables that dbt gives."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from duckflow.core.templates import Answer
from duckflow.core.text_tables import text_table


class Named:
    """Values that are found by position or by name: a row, a column, or a table's columns."""

    def __init__(self, values: Iterable[object], names: Sequence[str] = (), name: str = "") -> None:
        self._values, self._names = tuple(values), tuple(names)
        if name:
            self.name = name

    def __getitem__(self, key: Any) -> Any:
        return self.dict()[key] if isinstance(key, str) else self._values[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Named | list | tuple) and self._values == tuple(other)

    def __repr__(self) -> str:
        return repr(self._values)

    def values(self) -> tuple[Any, ...]:
        return self._values

    def keys(self) -> tuple[str, ...]:
        return self._names

    def items(self) -> tuple[tuple[str, Any], ...]:
        return tuple(zip(self._names, self._values, strict=False))

    def get(self, key: str, default: Any = None) -> Any:
        return self.dict().get(key, default)

    def values_distinct(self) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(self._values))

    def values_without_nulls(self) -> tuple[Any, ...]:
        return tuple(value for value in self._values if value is not None)

    def dict(self) -> dict[str, Any]:
        return dict(self.items())


class Table:
    def __init__(self, answer: Answer, say: Callable[[str], None]) -> None:
        self._say = say
        self.column_names = names = tuple(answer.names)
        self.rows = Named(Named(map(_plain, row), names) for row in answer.rows)
        self.columns = Named(
            (Named((row[at] for row in self.rows), name=name) for at, name in enumerate(names)),
            names,
        )

    def __getitem__(self, key: object) -> Any:
        return self.rows[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, key: str | Sequence[str]) -> "Table":
        names = [key] if isinstance(key, str) else key
        return Table(Answer(names, [tuple(row[n] for n in names) for row in self]), self._say)

    def rename(self, column_names: Sequence[str]) -> "Table":
        return Table(Answer(column_names, [row.values() for row in self]), self._say)

    def limit(self, count: int) -> "Table":
        return Table(Answer(self.column_names, self.rows[:count]), self._say)

    def print_table(self, max_rows: int | None = 20, **_: object) -> str:
        cells = [[None if v is None else str(v) for v in row] for row in self.rows[:max_rows]]
        self._say("\n".join(text_table(self.column_names, cells)))
        return ""


def _plain(value: object) -> Any:
    """The few types that such a table holds."""
    if isinstance(value, float):
        return Decimal(repr(value))
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str)
    return value if isinstance(value, int | Decimal | date | None) else str(value)
