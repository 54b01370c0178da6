"""Which type each column gets: the schema's, an inferred one, or dbt's."""
