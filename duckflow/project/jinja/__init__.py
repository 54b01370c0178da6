"""Jinja, with the names that dbt gives to a template."""
