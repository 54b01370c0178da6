"""Where a column's type comes from: a schema, or inference. dbt's rules are two more subclasses."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from duckflow.core.columns import Column
from duckflow.core.protocols import Queries
from duckflow.core.settings.reading import ReadOptions
from duckflow.ingest.casting.ambiguity import Conventions
from duckflow.ingest.casting.casts import Cast
from duckflow.ingest.casting.refusals import refusal
from duckflow.ingest.column_types.inference import TypeInference
from duckflow.ingest.formats.csv_layout import Layout, read_layout
from duckflow.ingest.inputs import InputFile
from duckflow.ingest.names import fold
from duckflow.ingest.raw import RawTable


@dataclass(frozen=True)
class ColumnTypes:
    """The columns to read into. The sets hold folded names."""

    columns: tuple[Column, ...]
    inferred: bool
    empty: frozenset[str] = frozenset()  # They have shown no value yet.
    inspected: frozenset[str] = frozenset()  # The rules must see all of their values.


class TypeRules(ABC):
    notes: Sequence[str] = ()

    @abstractmethod
    def types(self, names: Sequence[str]) -> ColumnTypes:
        """For a source with these columns, by the values added so far."""

    def add_sample(  # noqa: B027 (a schema needs no values)
        self,
        queries: Queries,
        names: Sequence[str],
        rows: Iterable[list[str]],
        conventions: Conventions,
    ) -> None:
        """A few rows of text, from which to guess."""

    def add_tables(self, queries: Queries, names: Sequence[str], group: Sequence[RawTable]) -> None:  # noqa: B027
        """Whole files with one scan."""

    def layout(
        self, file: InputFile, options: ReadOptions, names: list[str], last: Layout | None
    ) -> Layout:
        return read_layout(file, options, names, last)

    def cast(self, value: str, column: Column) -> Cast | None:
        """None leaves it to `casting.casts.cast`."""
        return None

    def refusal(self, column: Column, value: str | None, timezone: str | None) -> str:
        return refusal(column, value, timezone)

    def remedy(self, mostly_bad: bool) -> str:
        return "Fix the file, or set `on_bad_rows: quarantine` on the source."


@dataclass
class SchemaTypes(TypeRules):
    schema: Sequence[Column]

    def types(self, names: Sequence[str]) -> ColumnTypes:
        return ColumnTypes(tuple(self.schema), inferred=False)


@dataclass
class InferredTypes(TypeRules):
    inference: TypeInference

    def types(self, names: Sequence[str]) -> ColumnTypes:
        empty = frozenset(filter(self.inference.is_empty, map(fold, names)))
        return ColumnTypes(self.inference.columns(names), True, empty)

    def add_sample(
        self,
        queries: Queries,
        names: Sequence[str],
        rows: Iterable[list[str]],
        conventions: Conventions,
    ) -> None:
        self.inference.add_sample(queries, names, list(rows), conventions)

    def add_tables(self, queries: Queries, names: Sequence[str], group: Sequence[RawTable]) -> None:
        self.inference.add_tables(queries, names, group)

    def remedy(self, mostly_bad: bool) -> str:
        if mostly_bad:
            return "If the file begins with a title, set `skip` on the source."
        return super().remedy(mostly_bad)
