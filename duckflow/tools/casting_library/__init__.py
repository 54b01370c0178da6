"""Schemas, casts and Parquet for Python's own values, on the rules that sources are read by."""
