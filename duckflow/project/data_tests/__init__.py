"""Data tests and unit tests, from YAML to queries for bad rows."""
