"""`duckflow serve`: the documentation site, a SQL console and a REST API."""
