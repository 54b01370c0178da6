"""CSV, JSON, Excel and Parquet files opened as raw tables. Nothing here casts a value."""
