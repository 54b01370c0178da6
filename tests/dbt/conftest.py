import pytest


@pytest.fixture
def dbt(project):
    """An empty dbt project."""
    return project.write(
        {
            "dbt_project.yml": "name: p\nprofile: p\n",
            "profiles.yml": "p: {target: dev, outputs: {dev: {type: duckdb, path: p.duckdb}}}",
        }
    )
