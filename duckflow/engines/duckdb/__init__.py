"""The DuckDB engine: connections, sessions and the database file."""
