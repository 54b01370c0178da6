"""Only its owner replaces, trusts or drops a table."""

import sqlite3
from contextlib import closing

import duckdb
import pytest
from harness import TABLE, Folder

PROFILE = "p: {target: dev, outputs: {dev: {schema: dev}, prod: {schema: %s}}}"
LOG = "{{ config(materialized='incremental') }} select {{ var('n') }} as n"


def edit_database(project, sql):
    with duckdb.connect(project / "warehouse.duckdb") as db:
        return db.execute(sql).fetchall()


@pytest.mark.parametrize("schema", ["prod", "main"])
def test_two_targets_in_one_file_leave_each_other_alone(project, schema):
    project.write(
        {
            "profiles.yml": PROFILE % schema,
            "a.csv": "n\n1\n",
            "models/s.yml": "sources: [{name: raw, tables: [{name: a, path: a.csv}]}]",
            "models/e.sql": "{{ config(materialized='ephemeral') }} select '{{ target.name }}' as t",
            "models/v.sql": "select t, a.n + b.n as n from e, raw.a a, 'a.csv' b",
            "models/kept.sql": TABLE + "from v",
        }
    ).build("--target", "prod")
    project.write({"a.csv": "n\n2\n"}).build("--prune", "--full-refresh")
    assert project.rows("from v") == [("dev", 4)]
    project.write({"models/kept.sql": None}).build("--prune")
    assert (
        edit_database(project, f"from {schema}.v union all from {schema}.kept") == [("prod", 2)] * 2
    )
    project.write({"a.csv": "n\n1\n", "models/kept.sql": TABLE + "from v"})
    assert project.build("--target", "prod").ran == {}


def test_a_target_does_not_replace_the_table_of_another(project):
    project.write(
        {"profiles.yml": PROFILE % "dev", "models/m.sql": TABLE + "select '{{ target.name }}'"}
    )
    project.build("--target", "prod")
    assert 'dev.m belongs to the target "prod"' in project.build("--full-refresh", code=1).err
    edit_database(project, "drop table dev.m")
    project.build()
    assert 'belongs to the target "dev"' in project.build("--target", "prod", code=1).err


def test_a_build_vouches_only_for_its_own_views(project):
    project.write({"profiles.yml": PROFILE % "prod", "models/v.sql": "select 1 as n"}).build(
        "--target", "prod"
    )
    edit_database(project, "create or replace view prod.v as select 9 as n")
    project.build()
    assert project.build("--target", "prod").nodes["v"]["reason"] == "its view was altered"


def test_two_projects_in_one_file_leave_each_other_alone(tmp_path):
    for name in "ab":
        files = {"profiles.yml": f"{name}: {{outputs: {{dev: {{path: ../warehouse.duckdb}}}}}}"}
        project = Folder(tmp_path / name).write({**files, f"models/{name}.sql": "select 1"})
        project.build("--prune")
    assert 'of the project "a"' in project.write({"models/a.sql": "select 2"}).build(code=1).err
    assert edit_database(tmp_path, "from a union all from b") == [(1,), (1,)]


@pytest.mark.parametrize("profile", ["p: {outputs: {local: {}}}", "renamed: {outputs: {dev: {}}}"])
def test_a_renamed_target_or_project_goes_on(project, profile):
    project.write({"profiles.yml": "p: {outputs: {dev: {}}}", "models/log.sql": LOG}).build(
        "--vars", "n: 1"
    )
    assert project.write({"profiles.yml": profile}).build("--vars", "n: 1").ran == {}
    project.build("--vars", "n: 2")
    assert edit_database(project, "from log") == [(1,), (2,)]


def test_a_model_does_not_replace_a_table_that_someone_else_made(project):
    project.write({"models/a.sql": "select 1"}).build()
    edit_database(project, "create table mine as select 7")
    assert "did not make" in project.write({"models/mine.sql": "select 1"}).build(code=1).err
    assert project.rows("from mine") == [(7,)]
    project.build("--select", "mine", "--full-refresh")
    assert project.rows("from mine") == [(1,)]


def test_pruning_leaves_a_table_that_someone_has_put_in_a_deleted_models_place(project):
    project.write({"models/a.sql": "select 1", "models/b.sql": TABLE + "select 1"}).build()
    edit_database(project, "create or replace table b as select 7")
    project.write({"models/b.sql": None}).build("--prune")
    assert project.rows("from b") == [(7,)]


def test_a_second_target_in_the_file_repeats_and_loses_nothing_of_the_first(project):
    with closing(sqlite3.connect(project / "crm.db")) as crm, crm:
        crm.executescript("create table e (n integer); insert into e values (1)")
    prod = {"schema": "prod", "attach": [{"alias": "crm", "type": "sqlite", "path": "crm.db"}]}
    project.write(
        {
            "a.csv": "n\n2\n",
            "models/s.yml": "sources: [{name: raw, tables: [{name: e, table: crm.e, cursor: n}]}]",
            "models/v.sql": "from raw.e union all from 'a.csv'",
            "models/log.sql": "{{ config(materialized='incremental') }} from v union all from raw.e",
        }
    )
    for others in ({}, {"dev": {"schema": "dev"}}, {}):
        project.write({"profiles.yml": {"p": {"outputs": {"prod": prod, **others}}}}).build(
            "--prune"
        )
        assert edit_database(project, "from prod.log order by n") == [(1,), (1,), (2,)]
        assert edit_database(project, "from prod.v order by n") == [(1,), (2,)]
        with closing(sqlite3.connect(project / "crm.db")) as crm, crm:
            crm.execute("delete from e")
