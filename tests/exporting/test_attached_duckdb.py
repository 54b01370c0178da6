import duckdb
import pytest
from harness import TABLE

PROFILE = """
    p:
      outputs:
        dev: {path: dev.duckdb, attach: [{alias: mart, path: mart.duckdb}]}
        prod: {path: prod.duckdb, attach: [{alias: mart, path: mart.duckdb}]}
    """


def export(project, values, *args, code=0, **settings):
    entry = {"name": "e", "table": "mart.sales.m", **settings}
    files = {
        "profiles.yml": PROFILE,
        "models/m.sql": TABLE + f"from (values {values}) t(id, v)",
        "models/p.yml": {"models": [{"name": "m", "exports": [entry]}]},
    }
    return project.write(files).build(*args, code=code)


def in_mart(project, sql="from sales.m order by all"):
    with duckdb.connect(project / "mart.duckdb") as db:
        return db.execute(sql).fetchall()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [(2, 5), (3, 3)]),
        ({"mode": "merge", "key": "id"}, [(1, 1), (2, 5), (3, 3)]),
        ({"mode": "append"}, [(1, 1), (2, 2), (2, 5), (3, 3)]),
        ({"mode": "append", "key": "id"}, [(1, 1), (2, 2), (3, 3)]),
        ({"mode": "ignore"}, [(1, 1), (2, 2)]),
    ],
)
def test_modes_also_when_the_warehouse_is_lost(project, settings, expected):
    export(project, "(1, 1), (2, 2)", **settings)
    export(project, "(2, 5), (3, 3)", **settings)
    (project / "dev.duckdb").unlink()
    project.build()
    assert in_mart(project) == expected
    assert project.build().ran == {}


@pytest.mark.parametrize("sql", ["drop table sales.m", "update sales.m set v = 9"])
def test_a_removed_or_altered_table_is_written_again(project, sql):
    export(project, "(1, 1)")
    in_mart(project, sql)
    assert project.build().ran == {"e": "built"}
    assert in_mart(project) == [(1, 1)]


def test_rows_go_in_by_name_and_are_never_rounded(project):
    in_mart(
        project,
        "create schema sales; create table sales.m (v int, note text default 'x', id int primary key)",
    )
    export(project, "(1, 2.0)", mode="append")
    assert "does not fit" in export(project, "(2, 2.5)", mode="append", code=1).err
    assert in_mart(project) == [(2, "x", 1)]


def test_dev_cannot_overwrite_what_prod_wrote(project):
    export(project, "(1, 1)", "--target", "prod")
    assert 'written by the target "prod"' in export(project, "(2, 2)", code=1).err
    assert in_mart(project) == [(1, 1)]


def test_an_attached_table_can_be_a_source_and_a_mistyped_path_makes_no_file(project):
    tables = [{"name": "t", "table": "mart.sales.m"}]
    files = {
        "models/s.yml": {"sources": [{"name": "raw", "tables": tables}]},
        "models/n.sql": TABLE + "from raw.t",
    }
    assert (
        'cannot attach "mart"'
        in project.write({"profiles.yml": PROFILE, **files}).build(code=1).err
    )
    assert not (project / "mart.duckdb").exists()
    in_mart(project, "create schema sales; create table sales.m as select 1 as id")
    project.build()
    assert project.build().ran == {"raw.t": "built"}
    assert project.rows("from n") == [(1,)]
