"""The schema of a transform: ScaleETL's YAML, or duckflow's JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import Place, ProjectError, suggest
from duckflow.core.positions import place_of_word
from duckflow.core.schema import SchemaError, TableSchema
from duckflow.core.settings.values import as_list
from duckflow.ingest.names import fold

_KEYS = ("table_name", "key", "columns")
_TYPES = {"string": "STRING", "number": "BIGNUMERIC", "bool": "BOOLEAN"}


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    table_name: str = ""
    keys: tuple[str, ...] = ()
    numbers: frozenset[str] = frozenset()  # Columns for which the values choose a number type.

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @classmethod
    def of(cls, table: TableSchema) -> "Schema":
        return cls(table.to_columns(), table.name)

    def with_numbers(self, types: Mapping[str, str]) -> tuple[Column, ...]:
        """The columns, with `types`, by folded name, for those that are numbers of any kind."""
        return tuple(
            replace(column, type=types.get(fold(column.name), column.type))
            if column.name in self.numbers
            else column
            for column in self.columns
        )


def from_yaml(document: Mapping[str, Any], text: str, file: str) -> Schema:
    """Besides `string`, `number` and `bool`, a column may have any type of a JSON schema."""
    try:
        for key in document.keys() - _KEYS:
            raise SchemaError(
                f'unknown key "{key}" in a schema{suggest(str(key), _KEYS)}', str(key)
            )
        entries = document.get("columns") or []
        entries = [entries] if isinstance(entries, Mapping) else entries
        if not isinstance(entries, list) or not all(isinstance(e, Mapping) for e in entries):
            raise SchemaError(
                "each entry of `columns` is a name and a type: `- id: string`", "columns"
            )
        pairs = [(name, str(kind)) for entry in entries for name, kind in entry.items()]
        for name, _ in pairs:
            if not isinstance(name, str):
                raise SchemaError(
                    f"YAML reads a column's name as {name!r}; put it in quotes", "columns"
                )
        table = TableSchema.parse(
            [{"name": name, "type": _TYPES.get(kind.lower(), kind)} for name, kind in pairs]
        )
    except SchemaError as error:
        hint = "ScaleETL's types are string, number and bool." * ("unknown type" in str(error))
        place = place_of_word(file, text, error.word) if error.word else Place(file)
        raise ProjectError(str(error), place, hint) from None
    return Schema(
        table.to_columns(),
        str(document.get("table_name") or ""),
        tuple(map(str, as_list(document.get("key") or None))),
        frozenset(name for name, kind in pairs if kind.lower() == "number"),
    )
