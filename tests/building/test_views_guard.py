"""A published view guards the tables and sources under it."""

import duckdb
import pytest
from harness import TABLE

from duckflow.sources import files

UNIQUE = "models: [{name: both_ways, columns: [{name: id, data_tests: [{unique: {name: once}}]}]}]"
SOURCES = "sources: [{name: raw, tables: [{name: a, path: data/a}, {name: b, path: data/b}]}]"
PYTHON = "def model(dbt, session):\n    return %s"
MART = {"profiles.yml": "p: {outputs: {dev: {attach: [{alias: mart, path: mart.duckdb}]}}}"}
# Each is a way to build `middle` from the source raw.b.
MIDDLES = {
    "view": {"models/middle.sql": "from raw.b"},
    "ephemeral": {"models/middle.sql": "{{ config(materialized='ephemeral') }} from raw.b"},
    "table": {"models/middle.sql": TABLE + "from raw.b"},
    "incremental": {"models/middle.sql": "{{ config(materialized='incremental', unique_key='id') }} from raw.b"},
    "snapshot": {"snapshots/middle.sql": "{{ config(unique_key='id', strategy='check', check_cols='all') }} from raw.b"},
    "python": {"models/middle.py": PYTHON % "dbt.source('raw', 'b')"},
    "attached": {**MART, "models/middle.sql": TABLE + "{{ config(database='mart') }} from raw.b"},
    "hooked": {"models/middle.sql": TABLE + "{{ config(post_hook={'sql': 'delete from {{ this }} where id < 0', 'transaction': false}) }} from raw.b"},
}  # fmt: skip


def seen_by_others(project, sql):
    with duckdb.connect(project / "warehouse.duckdb", read_only=True) as db:
        if (project / "mart.duckdb").exists():
            db.execute(f"attach '{project / 'mart.duckdb'}' (read_only)")
        return [value for (value,) in db.execute(f"{sql} order by all").fetchall()]


def shop(project, middle="table", **more):
    project.write(
        {
            "data/a/1.csv": "id\n1\n",
            "data/b/1.csv": "id\n2\n",
            "models/sources.yml": SOURCES,
            "models/both_ways.sql": "select id from raw.a union all select id from middle",
            "models/both_ways.yml": UNIQUE,
            **MIDDLES[middle],
            **more,
        }
    ).build()
    return project


def test_the_first_project_keeps_a_bad_order_from_everyone(project):
    project.run("init")
    project.build()
    exported = (project / "out/orders.parquet").read_bytes()
    with (project / "data/orders/2026-01.csv").open("a") as file:
        file.write("4,2026-01-07,DE,-5000\n")
    run = project.build(code=1)
    assert (
        run.nodes["orders"]["reason"]
        == "not published: no_negative_revenue failed; see orders__failed"
    )
    assert project.rows("select min(revenue) > 0 from revenue") == [(True,)]
    assert seen_by_others(project, "select count(*) from orders") == [3]
    assert seen_by_others(project, "select min(revenue) from revenue__failed") == [-5000]
    assert (project / "out/orders.parquet").read_bytes() == exported


@pytest.mark.parametrize("middle", MIDDLES)
def test_all_that_lies_under_a_failing_view_keeps_its_rows(project, middle):
    shop(project, middle).write({"data/b/2.csv": "id\n1\n"}).build(code=1)
    assert seen_by_others(project, "select id from both_ways") == [1, 2]
    assert project.rows("from both_ways order by id") == [(1,), (2,)]
    assert seen_by_others(project, "select id from both_ways__failed") == [1, 1, 2]
    project.write({"data/b/2.csv": "id\n3\n"}).build()
    assert seen_by_others(project, "select id from both_ways") == [1, 2, 3]
    assert project.rows("from duckdb_tables() where table_name like '%failed%'") == []


@pytest.mark.parametrize("in_place_bytes", [0, files.IN_PLACE_BYTES])
def test_two_changes_that_only_fail_together_are_both_held(project, monkeypatch, in_place_bytes):
    monkeypatch.setattr(files, "IN_PLACE_BYTES", in_place_bytes)
    shop(project, **{"models/apart.sql": TABLE + "from raw.b"})
    run = project.write({"data/a/2.csv": "id\n7\n", "data/b/2.csv": "id\n7\n"}).build(code=1)
    assert run.ran == {
        "raw.a": "failed", "middle": "failed", "both_ways": "failed", "once": "failed",
        "raw.b": "appended", "apart": "appended",
    }  # fmt: skip
    assert seen_by_others(project, "select id from both_ways") == [1, 2]
    assert project.rows("from raw.a") == [(1,)]
    assert project.rows("from raw.a__failed order by id") == [(1,), (7,)]


@pytest.mark.parametrize("reading", ["dbt.source('raw', 'a')", "session.sql('from raw.a')", "session.table('staged')", "session.cursor().sql('from warehouse.raw.a')"])  # fmt: skip
def test_a_python_model_reads_what_is_to_be_published_with_it(project, reading):
    files = {
        "models/staged.sql": "from raw.a",
        "models/copied.py": PYTHON % reading,
        "models/lost.sql": "from staged except from copied",
        "tests/none_lost.sql": "from lost",
    }
    shop(project, **files).write({"data/a/2.csv": "id\n5\n"}).build()
    assert seen_by_others(project, "from copied") == [1, 5]


@pytest.mark.parametrize(
    "command", [("build", "-s", "middle"), ("test",), ("build", "-s", "raw.b")]
)
def test_a_partial_build_is_guarded_too(project, command):
    shop(project, "view").write({"data/b/2.csv": "id\n1\n"})
    assert "once found 1 bad row" in project.run(*command, code=1).err
    assert seen_by_others(project, "select id from both_ways") == [1, 2]


@pytest.mark.parametrize("command", [("run",), ("build", "--exclude", "once")])
def test_tests_that_are_left_out_on_purpose_hold_nothing(project, command):
    shop(project).write({"data/b/2.csv": "id\n1\n"}).run(*command)
    assert seen_by_others(project, "select id from both_ways") == [1, 1, 2]


@pytest.mark.parametrize("command", [("build",), ("run",), ("run", "-s", "middle")])
@pytest.mark.parametrize("view", ["", "-- Edited, but no better.\n"])
def test_a_change_that_would_break_a_view_is_held(project, command, view):
    view += "select id from raw.a union all select id from middle"
    shop(project).write(
        {"models/middle.sql": TABLE + "select id as n from raw.b", "models/both_ways.sql": view}
    )
    assert 'column "id"' in project.run(*command, code=1).err
    assert seen_by_others(project, "select id from both_ways") == [1, 2]
    project.write({"models/both_ways.sql": "select n as id from middle"}).build()


def test_a_view_guards_what_it_was_built_from_whatever_its_sql_has_become(project):
    shop(project).write(
        {"models/both_ways.sql": "select 1 as id from range(2)", "data/b/2.csv": "id\n1\n"}
    )
    project.build(code=1)
    assert seen_by_others(project, "select id from both_ways") == [1, 2]


def test_a_view_that_was_never_published_holds_back_only_itself(project):
    shop(project).write(
        {"models/new.sql": "from middle", "tests/none.sql": "from new", "data/b/2.csv": "id\n3\n"}
    )
    assert project.build(code=1).statuses["new"] == "failed"
    assert seen_by_others(project, "select id from both_ways") == [1, 2, 3]


def test_when_one_table_fails_the_view_is_tested_with_its_old_rows(project):
    shop(project).write(
        {"models/middle.sql": TABLE + "select 'x'::int as id", "data/a/2.csv": "id\n2\n"}
    )
    assert project.build(code=1).statuses["raw.a"] == "failed"
    assert project.write({"data/a/2.csv": "id\n3\n"}).build(code=1).statuses["raw.a"] == "appended"
    assert seen_by_others(project, "select id from both_ways") == [1, 2, 3]


@pytest.mark.parametrize("argument", ["'data/*.csv'", "['data/1*.csv', 'data/*.none.csv']"])
def test_a_tested_view_over_read_csv_shows_only_tested_files(project, argument):
    view = f"select id from read_csv({argument})"
    project.write(
        {
            "data/1.csv": "id\n1\n",
            "data/a.none.csv": "id\n",
            "models/both_ways.sql": view,
            "models/p.yml": UNIQUE,
        }
    )
    project.build()
    project.write({"data/11.csv": "id\n1\n"}).build(code=1)
    assert (
        len(seen_by_others(project, "from both_ways")) == len(project.rows("from both_ways")) == 1
    )
    project.write({"data/11.csv": None, "data/1.csv": "id\n1\n1\n"}).build(code=1)
    with pytest.raises(duckdb.Error, match="has changed"):
        seen_by_others(project, "from both_ways")
    project.write({"data/1.csv": "id\n1\n2\n"}).build()
    assert len(seen_by_others(project, "from both_ways")) == 2


def test_rejected_rows_never_take_the_name_of_a_model_or_of_a_users_table(project):
    shop(project, **{"models/middle__failed.sql": TABLE + "select 9 as id"})
    with duckdb.connect(project / "warehouse.duckdb") as db:
        db.execute("create table both_ways__failed as select 8 as id")
    run = project.write({"data/b/2.csv": "id\n1\n"}).build(code=1)
    assert run.nodes["middle"]["reason"].endswith("see middle__failed_2")
    project.write({"data/b/2.csv": None}).build()
    assert project.rows("from middle__failed union all from both_ways__failed") == [(9,), (8,)]


def test_what_a_python_model_writes_commits_with_its_rows(project):
    code = """
        def model(dbt, session):
            dbt.config(materialized="incremental")
            if dbt.is_incremental:
                session.execute(f"begin; delete from {dbt.this}; commit")
                session.commit()
            frame = dbt.source("raw", "b").df()
            return session.sql("from frame")
        """
    shop(project, "python", **{"models/middle.py": code}).write({"data/b/2.csv": "id\n1\n"}).build(
        code=1
    )
    assert seen_by_others(project, "from middle") == [2]
    project.write({"data/b/2.csv": "id\n3\n"}).build()
    assert seen_by_others(project, "from both_ways") == [1, 2, 3]


def test_a_renamed_model_that_keeps_its_table_is_still_guarded(project):
    renamed = {
        "models/middle.sql": None, "models/other.sql": TABLE + "{{ config(alias='middle') }} from raw.b",
        "models/both_ways.sql": "select id from raw.a union all select id from other",
    }  # fmt: skip
    shop(project).write({**renamed, "data/b/2.csv": "id\n1\n"}).build(code=1)
    assert seen_by_others(project, "from both_ways") == [1, 2]


def test_a_view_that_another_tool_has_left_guards_its_tables(project):
    project.write(
        {
            "dbt_project.yml": "name: p",
            "profiles.yml": "p: {outputs: {dev: {path: warehouse.duckdb}}}",
        }
    )
    with duckdb.connect(project / "warehouse.duckdb") as db:
        db.execute("create table t as select 1 as id; create view both_ways as from t")
    files = {
        "models/t.sql": TABLE + "select 2 as id from range(2)",
        "models/both_ways.sql": "from {{ ref('t') }}",
    }
    project.write({**files, "models/p.yml": UNIQUE}).build(code=1)
    assert seen_by_others(project, "from both_ways") == [1]


def test_a_view_with_an_unbuilt_edit_is_guarded_by_its_new_tests(project):
    edits = {
        "models/both_ways.sql": "select id, 1 as n from middle",
        "tests/new_column.sql": "from both_ways where n < 0",
    }
    shop(project).write(
        {
            **edits,
            "models/both_ways.yml": UNIQUE.replace("once", "renamed"),
            "data/b/2.csv": "id\n1\n",
        }
    )
    assert project.build("-s", "middle", code=1).statuses["renamed"] == "failed"
    project.write({"data/b/2.csv": "id\n3\n"}).build("-s", "middle")


@pytest.mark.parametrize("middle", ["attached", "hooked"])
def test_tables_that_cannot_commit_together_can_still_change_together(project, middle):
    shop(project, middle, **{"models/both_ways.sql": "from raw.a union all from middle"})
    project.write({"data/a/1.csv": "id,n\n1,1\n", "data/b/1.csv": "id,n\n2,2\n"}).build()
    assert seen_by_others(project, "select n from both_ways") == [1, 2]


def test_pruning_waits_for_a_view_that_still_reads_a_deleted_model(project):
    edits = {"models/middle.sql": None, "models/both_ways.sql": "select 1 as id from range(2)"}
    shop(project).write(edits).build("--prune", code=1)
    assert seen_by_others(project, "from both_ways") == [1, 2]


def test_a_checkpoint_in_a_hook_does_not_end_the_transaction(project):
    hooked = TABLE + "{{ config(pre_hook={'sql': 'checkpoint', 'transaction': false}) }} from raw.b"
    shop(project, **{"models/middle.sql": hooked, "models/all.sql": "from raw.b, middle"})
    project.write({"data/b/2.csv": "id\n3\n"}).build()
    assert seen_by_others(project, "from both_ways") == [1, 2, 3]


def test_a_table_called_checkpoint_is_written_by_a_hook(project):
    hooks = ["create table checkpoint as select 1 as n", "update checkpoint set n = 2"]
    project.write({"models/m.sql": TABLE + f"{{{{ config(post_hook={hooks}) }}}} select 1 as x"})
    project.build()
    assert project.rows("from checkpoint") == [(2,)]


def test_rejected_rows_that_cannot_be_kept_still_give_a_report(project):
    project.write(
        {
            "models/m.sql": TABLE + "select union_value(a := 1)::union(a int, b date) as u",
            "tests/no.sql": "from m",
        }
    )
    assert project.build(code=1).statuses == {"m": "failed", "no": "failed"}
