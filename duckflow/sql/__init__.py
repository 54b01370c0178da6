"""What SQL reads and depends on, and Spark SQL as DuckDB's."""
