"""Where SQL runs: DuckDB, or a Spark cluster."""
