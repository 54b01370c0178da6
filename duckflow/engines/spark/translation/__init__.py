"""DuckDB's plan for a statement, as Spark SQL that gives the same result.

The plan has every name resolved, every cast spelt out and every expression typed, so no rule of
DuckDB's binder is written a second time. What has no rule here is refused, never passed through.
"""
