"""The `dbt` that a Python model is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from duckflow.core.errors import DataError
from duckflow.core.fingerprint import digest
from duckflow.core.graph import ModelNode


def call_key(name: str, values: Sequence[object], named: Mapping[str, object]) -> str:
    """The same for a call that is read and for one that is made."""
    return digest(name, values, sorted(named.items(), key=str))


@dataclass(frozen=True)
class Config:
    _settings: Mapping[str, Any]

    def __call__(self, *_: object, **__: object) -> None:
        """Its arguments were read when the project was loaded."""

    def get(self, key: str, default: Any = None) -> Any:
        return self._settings.get(key, default)

    def meta_get(self, key: str, default: object = None) -> Any:
        return (self._settings.get("meta") or {}).get(key, default)


@dataclass(frozen=True, repr=False)
class This:
    database: str
    schema: str
    identifier: str
    _sql: str

    def __call__(self) -> "This":
        return self

    def __repr__(self) -> str:
        return self._sql


class Dbt:
    def __init__(self, node: ModelNode, database: str, session: Any, is_incremental: bool) -> None:
        self._selects, self._session = node.python or {}, session
        self.config = Config(node.config)
        self.this = This(node.ref.database or database, *node.ref[:2], node.ref.sql)
        self.is_incremental = is_incremental

    def ref(self, *names: str, **version: object) -> Any:
        return self._relation("ref", names, version)

    def source(self, *names: str) -> Any:
        return self._relation("source", names, {})

    def _relation(self, kind: str, names: Sequence[str], named: Mapping[str, Any]) -> Any:
        if (select := self._selects.get(call_key(kind, names, named))) is None:
            call = f"dbt.{kind}({', '.join(map(repr, names))})"
            raise DataError(
                f"{call} must be written in the model's own file, where it is looked for"
            )
        return self._session.sql(select)
