"""A SQL-first analytics toolkit on DuckDB."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # As `typing` has it, without the import.
if TYPE_CHECKING:
    from duckflow.api.project import Project as Project
    from duckflow.api.results import QueryResult as QueryResult
    from duckflow.core.errors import DataError as DataError
    from duckflow.core.errors import DuckflowError as DuckflowError
    from duckflow.core.errors import LockError as LockError
    from duckflow.core.errors import ProjectError as ProjectError
    from duckflow.core.outcome import Outcome as Outcome
    from duckflow.core.outcome import Report as Report
    from duckflow.core.schema import ColumnSchema as ColumnSchema
    from duckflow.core.schema import TableSchema as TableSchema
    from duckflow.tools.casting_library.caster import DataCaster as DataCaster
    from duckflow.tools.casting_library.exporter import ParquetExporter as ParquetExporter
    from duckflow.tools.casting_library.loader import SchemaLoader as SchemaLoader

# Each name is imported when it is first used, so that the command starts at once.
_MODULES = {
    "Project": "api.project",
    "QueryResult": "api.results",
    "SchemaLoader": "tools.casting_library.loader",
    "DataCaster": "tools.casting_library.caster",
    "ParquetExporter": "tools.casting_library.exporter",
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
