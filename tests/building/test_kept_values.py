"""Tables that keep history must keep their values too, whatever becomes of their columns."""

import sqlite3
from contextlib import closing

import pytest

INCREMENTAL = "{{ config(materialized='incremental', unique_key='id', on_schema_change='%s') }}\n"
SNAPSHOT = """
    {%% snapshot m %%}
    {{ config(unique_key='id', strategy='check', check_cols='all') }}
    %s
    {%% endsnapshot %%}
"""
DBT = {"dbt_project.yml": "name: shop\nprofile: shop", "profiles.yml": {"shop": {"outputs": {"dev": {"path": "dev.duckdb"}}}}}  # fmt: skip


def build_with(project, kind, number, value, **options):
    select = f"select {number} as id, {value} as v"
    if kind == "snapshot":
        project.write({"snapshots/m.sql": SNAPSHOT % select})
    else:
        project.write({"models/m.sql": INCREMENTAL % kind + select})
    return project.build(**options)


@pytest.mark.parametrize("kind", ["snapshot", "sync_all_columns"])
@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (["5", "5.5::double"], ["5", "5.5"]),
        (["5.5::double", "5"], ["5.5", "5"]),
        (["5", "5.5", "5.25"], ["5", "5.5", "5.25"]),
        (["1152921504606846976", "0.5::double"], ["1152921504606846976", "0.5"]),
        (["0.1::float", "0.1::double"], ["0.1", "0.1"]),
        (["date '2026-01-05'", "timestamp '2026-01-05 10:00'"], ["2026-01-05", "2026-01-05 10:00:00"]),
        (["5.0::double"], ["5.0"]),
        (["5.00"], ["5.00"]),
    ],
)  # fmt: skip
def test_a_column_that_becomes_text_keeps_its_spellings(project, kind, values, texts):
    if kind != "snapshot" and values[-1] == "5":
        kind = "append_new_columns"  # Synchronising would make the column an integer.
    for number, value in enumerate(values):
        build_with(project, kind, number, value)
    build_with(project, "snapshot" if kind == "snapshot" else "sync_all_columns", 9, "'n/a'")
    assert project.rows("select v from m order by id") == [(text,) for text in [*texts, "n/a"]]


def test_so_does_a_field_of_a_record(project):
    for number, value in enumerate(["5", "5.5::double", "'n/a'"]):
        build_with(project, "sync_all_columns", number, f"{{'l': [{value}]}}")
    assert project.rows("select v.l[1] from m order by id") == [("5",), ("5.5",), ("n/a",)]


@pytest.mark.parametrize("kind", ["snapshot", "sync_all_columns"])
@pytest.mark.parametrize("integer", ["9007199254740993", "90071992547409930"])
def test_an_integer_that_a_double_would_round_is_refused(project, kind, integer):
    build_with(project, kind, 1, integer)
    assert f'"{integer}" does not fit' in build_with(project, kind, 2, "0.5::double", code=1).err


def test_a_source_with_a_cursor_keeps_its_spellings(project):
    attach = [{"alias": "other", "type": "sqlite", "path": str(project / "other.sqlite")}]
    table = {"name": "t", "table": "other.main.t", "cursor": "id"}
    project.write({
        "profiles.yml": {"shop": {"outputs": {"dev": {"attach": attach}}}},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": [table]}]},
    })  # fmt: skip
    for row, kind in ((1, 5), "integer"), ((2, 5.5), "real"), ((3, "n/a"), "text"):
        with closing(sqlite3.connect(project / "other.sqlite")) as database, database:
            database.executescript(f"drop table if exists t; create table t (id integer, v {kind})")
            database.execute("insert into t values (?, ?)", row)
        project.build()
    assert project.rows("select v from raw.t order by id") == [("5",), ("5.5",), ("n/a",)]


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        ("[5] * 100 + [5.5] * 5000", ["5", "5.5"]),
        ("[5, 5.5] * 5000", ["5", "5.5"]),
        ("[Decimal('5.5'), Decimal('5.25'), 50] * 5000", ["5.25", "5.5", "50"]),
        ("[5.0] * 5000", ["5.0"]),
    ],
)
def test_so_do_the_rows_of_a_python_source(project, numbers, texts):
    table = {"name": "t", "python": "given.py:rows"}
    project.write({
        "given.py": f"from decimal import Decimal\ndef rows(): return [{{'v': v}} for v in {numbers} + ['n/a']]",
        "models/sources.yml": {"sources": [{"name": "raw", "tables": [table]}]},
    }).build()  # fmt: skip
    assert project.rows("select distinct v from raw.t order by v") == [(t,) for t in [*texts, "n/a"]]  # fmt: skip


@pytest.mark.parametrize("kind", ["snapshot", "ignore", "append_new_columns"])
def test_a_record_keeps_its_new_fields(project, kind):
    build_with(project, kind, 1, "{'a': 1}")
    build_with(project, kind, 2, "{'a': '2', 'b': 3}")
    assert project.rows("select v.a, v.b from m order by id") == [(1, None), (2, 3)]


def test_null_in_an_incremental_key_is_an_error(project):
    assert "NULL in id" in build_with(project, "ignore", "null::int", 1, code=1).err
    build_with(project, "ignore", 1, 1)
    assert "NULL in id" in build_with(project, "ignore", "null", 2, code=1).err
    assert project.rows("from m") == [(1, 1)]


def test_but_not_in_a_dbt_project(project):
    project.write(DBT)
    for value in 1, 2:
        build_with(project, "ignore", "null::int", value)
    assert project.rows("from m order by v") == [(None, 1), (None, 2)]


def constrained(materialized, rows, constraint):
    column = {"name": "id", "data_type": "int", "constraints": [constraint]}
    config = {"materialized": materialized, "contract": {"enforced": True}}
    return {
        "models/m.sql": f"select unnest({rows}::int[]) as id",
        "models/m.yml": {"models": [{"name": "m", "config": config, "columns": [column]}]},
    }


@pytest.mark.parametrize(
    ("constraint", "bad"),
    [
        ({"type": "not_null"}, "[null]"),
        ({"type": "unique"}, "[1, 1]"),
        ({"type": "primary_key"}, "[1, null]"),
        ({"type": "check", "expression": "id > 0"}, "[0]"),
    ],
)
def test_the_constraints_of_a_view_are_checked(project, constraint, bad):
    project.write(constrained("view", "[1, 2]", constraint)).build()
    error = project.write(constrained("view", bad, constraint)).build(code=1).err
    assert f"breaks its {constraint['type']} constraint" in error
    assert project.rows("from m") == [(1,), (2,)]


def test_a_dbt_project_is_told_that_they_are_not(project):
    project.write(DBT | constrained("view", "[null]", {"type": "not_null"}))
    assert "constraints of a view are not checked" in project.run("build").err


def test_a_constraint_that_is_newer_than_an_incremental_table(project):
    project.write(constrained("incremental", "[1]", {"type": "not_null"})).build()
    project.write(constrained("incremental", "[1, 2]", {"type": "unique"}))
    assert "breaks its unique constraint" in project.build(code=1).err
