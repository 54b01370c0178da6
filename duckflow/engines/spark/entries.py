"""What the warehouse knows of each table, view and macro."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from duckflow.core.columns import Column
from duckflow.core.graph import Ref
from duckflow.engines.spark.transfers import Dataset

Name = tuple[str, str]  # A schema and a name in lower case. Temporary ones are in "temp".


class Segment(NamedTuple):
    """A folder of Parquet files that one statement wrote. It never changes."""

    folder: str
    files: str  # A digest of their names and sizes.
    rows: int | None = None  # None: the files have been tampered with.
    total: int = 0  # The sum of the rows' hashes.


@dataclass(frozen=True)
class Entry:
    ref: Ref
    kind: Literal["table", "view", "macro", "schema"]
    sql: str = ""  # The statement that makes it, unless it is a table made from a query.
    columns: tuple[Column, ...] = ()
    # Spark reads files in any order, so the keys of an ORDER BY are kept as columns too.
    order: tuple[tuple[Column, str], ...] = ()
    segments: tuple[Segment, ...] = ()
    dataset: Dataset | None = None  # In the place of segments, where the rows are someone else's.
    is_from_script: bool = False  # A view that a hook has made.

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        return (*self.columns, *(column for column, _ in self.order))

    @property
    def rows(self) -> int:
        return sum(segment.rows or 0 for segment in self.segments)

    @cached_property
    def json(self) -> str:
        """Every commit writes every entry."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Entry":
        stored = json.loads(text)
        if given := stored["dataset"]:
            columns = tuple(map(_column, given["columns"]))
            given = Dataset(given["format"], tuple(given["paths"]), columns, tuple(given["keys"]))
        return cls(
            Ref(*stored["ref"]),
            stored["kind"],
            stored["sql"],
            tuple(map(_column, stored["columns"])),
            tuple((_column(column), direction) for column, direction in stored["order"]),
            tuple(Segment(*segment) for segment in stored["segments"]),
            given,
            stored["is_from_script"],
        )


def _column(stored: Mapping[str, Any]) -> Column:
    return Column(stored["name"], stored["type"], fields=tuple(map(_column, stored["fields"])))


def name_of(ref: Ref) -> Name:
    return "temp" if ref.database == "temp" else ref.schema.lower(), ref.name.lower()
