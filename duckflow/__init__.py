"""A SQL-first analytics toolkit on DuckDB."""

__version__ = "0.1.0"
