"""Spark SQL, translated to DuckDB's so that it gives the rows that Spark gives."""
