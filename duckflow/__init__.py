"""A SQL-first analytics toolkit on DuckDB."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # As `typing` has it, without the import.
if TYPE_CHECKING:
    from duckflow.api.library import Project as Project
    from duckflow.api.results import QueryResult as QueryResult
    from duckflow.api.typed.caster import DataCaster as DataCaster
    from duckflow.api.typed.exporter import ParquetExporter as ParquetExporter
    from duckflow.api.typed.loader import SchemaLoader as SchemaLoader
    from duckflow.core.errors import DataError as DataError
    from duckflow.core.errors import DuckflowError as DuckflowError
    from duckflow.core.errors import LockError as LockError
    from duckflow.core.errors import ProjectError as ProjectError
    from duckflow.core.outcome import Outcome as Outcome
    from duckflow.core.outcome import Report as Report
    from duckflow.core.schema import ColumnSchema as ColumnSchema
    from duckflow.core.schema import TableSchema as TableSchema

# Each name is imported when it is first used, so that the command starts at once.
_MODULES = {
    "Project": "api.library",
    "QueryResult": "api.results",
    "SchemaLoader": "api.typed.loader",
    "DataCaster": "api.typed.caster",
    "ParquetExporter": "api.typed.exporter",
    "TableSchema": "core.schema",
    "ColumnSchema": "core.schema",
    "DataError": "core.errors",
    "DuckflowError": "core.errors",
    "LockError": "core.errors",
    "ProjectError": "core.errors",
    "Outcome": "core.outcome",
    "Report": "core.outcome",
}

if not TYPE_CHECKING:  # Or a type checker would accept any name.
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES:
            raise AttributeError(f"module 'duckflow' has no attribute {name!r}")
        return getattr(import_module(f"duckflow.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]
