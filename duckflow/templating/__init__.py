"""The values and functions that dbt gives to templates, with no knowledge of any project."""
