"""Relations and columns, as templates see them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from duckflow.core import quoting
from duckflow.core.columns import INTEGER_DIGITS
from duckflow.core.graph import Ref

_PARTS = ("database", "schema", "identifier")


@dataclass(frozen=True, eq=False, repr=False)
class RelationValue:
    """What `ref`, `source` and `this` give."""

    database: str | None = None
    schema: str | None = None
    identifier: str | None = None
    type: str | None = None
    hidden: frozenset[str] = frozenset()  # The parts that its text leaves out.
    unquoted: frozenset[str] = frozenset()
    external: str | None = None  # The file or the call that stands for it in SQL.

    # Macros distinguish a relation from a string by this.
    metadata: ClassVar[Mapping[str, str]] = {"type": "DuckDBRelation"}
    Table, View, CTE = "table", "view", "cte"

    @classmethod
    def create(
        cls,
        database: str | None = None,
        schema: str | None = None,
        identifier: str | None = None,
        type: str | None = None,
        quote_policy: Mapping[str, bool] | None = None,
        **_: object,
    ) -> "RelationValue":
        return cls(database or None, schema, identifier, type).quote(**(quote_policy or {}))

    @staticmethod
    def add_ephemeral_prefix(name: str) -> str:
        return f"__dbt__cte__{name}"

    @property
    def ref(self) -> Ref:
        return Ref(str(self.schema or "main"), str(self.identifier or ""), self.database)

    @property
    def name(self) -> str | None:
        return self.identifier

    table = name
    is_table = property(lambda self: self.type == "table")
    is_view = property(lambda self: self.type == "view")
    is_cte = property(lambda self: self.type == "cte")
    is_materialized_view = False

    @property
    def path(self) -> dict[str, Any]:
        return {part: getattr(self, part) for part in _PARTS}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key, default)

    def include(self, **parts: bool | None) -> "RelationValue":
        return replace(self, hidden=_without(self.hidden, parts))

    def quote(self, **parts: bool | None) -> "RelationValue":
        return replace(self, unquoted=_without(self.unquoted, parts))

    def incorporate(self, path: Mapping[str, Any] | None = None, **more: Any) -> "RelationValue":
        return replace(self, **{"type": more.get("type", self.type), **(path or {})})

    def replace_path(self, **parts: Any) -> "RelationValue":
        return replace(self, **parts)

    def without_identifier(self) -> "RelationValue":
        return replace(self, identifier=None)

    def information_schema(self, view_name: str | None = None) -> "RelationValue":
        return RelationValue(None, "information_schema", view_name)

    def matches(self, **parts: str | None) -> bool:
        return all(v is None or str(self.path[k]).lower() == v.lower() for k, v in parts.items())

    @staticmethod
    def quoted(name: str) -> str:
        return quoting.identifier(name)

    def render(self) -> str:
        return self.external or ".".join(
            str(name) if part in self.unquoted else self.quoted(str(name))
            for part, name in self.path.items()
            if name and part not in self.hidden
        )

    __str__ = __repr__ = render

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RelationValue) and self.path == other.path

    def __hash__(self) -> int:
        return hash(tuple(self.path.values()))


def _without(left_out: frozenset[str], wanted: Mapping[str, bool | None]) -> frozenset[str]:
    """The parts that are switched off, once `wanted` is applied."""
    return frozenset(
        part
        for part in _PARTS
        if (part in left_out if wanted.get(part) is None else not wanted[part])
    )


@dataclass(frozen=True)
class ColumnValue:
    column: str
    dtype: str
    char_size: int | None = None
    numeric_precision: int | None = None
    numeric_scale: int | None = None

    @classmethod
    def from_description(cls, name: str, raw_data_type: str) -> "ColumnValue":
        digits = re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", raw_data_type)
        return cls(name, raw_data_type, None, *(map(int, digits.groups()) if digits else ()))

    @classmethod
    def create(cls, name: str, label_or_dtype: str) -> "ColumnValue":
        return cls(name, cls.translate_type(label_or_dtype))

    @staticmethod
    def translate_type(dtype: str) -> str:
        return "TEXT" if dtype.upper() == "STRING" else dtype

    @staticmethod
    def string_type(size: int) -> str:
        return f"character varying({size})"

    @staticmethod
    def numeric_type(dtype: str, precision: object, scale: object) -> str:
        return dtype if precision is None or scale is None else f"{dtype}({precision},{scale})"

    @property
    def name(self) -> str:
        return self.column

    @property
    def quoted(self) -> str:
        return quoting.identifier(self.column)

    @property
    def data_type(self) -> str:
        if self.is_string():
            return self.string_type(self.string_size())
        if self.is_numeric():
            return self.numeric_type(self.dtype, self.numeric_precision, self.numeric_scale)
        return self.dtype

    def is_string(self) -> bool:
        return self.dtype.lower() in ("varchar", "text", "character varying", "character")

    def is_numeric(self) -> bool:
        """As in dbt-duckdb, not true of a type that has its digits in its name."""
        return self.dtype.lower() in ("numeric", "decimal")

    def is_float(self) -> bool:
        return self.dtype.lower() in ("float", "double", "real", "float4", "float8")

    def is_integer(self) -> bool:
        return self.dtype.upper() in (*INTEGER_DIGITS, "INT")

    def is_number(self) -> bool:
        return self.is_integer() or self.is_float() or self.is_numeric()

    def is_struct(self) -> bool:
        return self.dtype.lower().startswith("struct")

    def string_size(self) -> int:
        return self.char_size or 256

    def literal(self, value: object) -> str:
        return f"{value}::{self.data_type}"
