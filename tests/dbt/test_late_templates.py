"""Templates that ask the database are rendered by the build, and rerun exactly when they must."""

import duckdb
import pytest
from harness import TABLE

KINDS = """
    {% set found = run_query('select distinct kind from ' ~ ref('kinds') ~ ' order by 1') %}
    select '{{ found.columns[0].values() | join(",") if execute }}' as kinds
"""


@pytest.mark.parametrize("config", ["", TABLE])
def test_a_model_that_queries_its_input_follows_it_and_otherwise_rests(project, config):
    project.write({"seeds/kinds.csv": "kind\na\nb\n", "models/m.sql": config + KINDS})
    project.build()
    assert project.rows("from m") == [("a,b",)]
    assert project.build().ran == {}
    project.write({"seeds/kinds.csv": "kind\nc\n"})
    project.build()
    assert project.rows("from m") == [("c",)]
    assert "select 'c'" in (project / "target/compiled/models/m.sql").read_text()


def test_a_table_that_the_template_reads_without_ref_makes_it_rerun(dbt):
    with duckdb.connect(dbt / "p.duckdb") as db:
        db.execute("create table outside as select 1 as n")
    dbt.write({"models/m.sql": "select {{ run_query('from outside')[0].n if execute }} as n"})
    dbt.build()
    with duckdb.connect(dbt / "p.duckdb") as db:
        db.execute("update outside set n = 2")
    assert "outside" in dbt.build().nodes["m"]["reason"]
    assert dbt.rows("from m") == [(2,)]


def test_a_file_that_only_the_rendered_sql_names_is_followed(dbt):
    model = TABLE + "from read_csv('{{ \"a.csv\" if execute }}')"
    dbt.write({"a.csv": "n\n1\n", "models/m.sql": model}).build()
    assert dbt.build().ran == {}
    dbt.write({"a.csv": "n\n22\n"}).build()
    assert dbt.rows("from m") == [(22,)]


@pytest.mark.parametrize(
    "value", ["run_started_at", "invocation_id", "modules.datetime.datetime.now()"]
)
def test_what_differs_in_every_run_is_never_cached(dbt, value):
    dbt.write({"models/m.sql": f"select '{{{{ {value} }}}}' as v"}).build()
    before = dbt.rows("from m")
    dbt.build()
    assert dbt.rows("from m") != before


def test_variables_and_macros_that_only_the_build_reaches_are_followed(dbt):
    model = 'select \'{{ var("v", 0) ~ env_var("E", 0) ~ word() if execute }}\' as v'
    macro = "{%% macro word() %%}%s{%% endmacro %%}"
    dbt.write({"models/m.sql": model, "macros/m.sql": macro % "a"}).build()
    dbt.build("--vars", "{v: 1}")
    assert dbt.rows("from m") == [("10a",)]
    dbt.build(env={"E": "2"})
    assert dbt.rows("from m") == [("02a",)]
    dbt.write({"macros/m.sql": macro % "bb"}).build()
    assert dbt.rows("from m") == [("00bb",)]


def test_a_ref_that_loading_cannot_see_is_refused_with_its_remedy(dbt):
    model = "{% if execute %} from {{ ref('a') }} {% endif %}"
    dbt.write({"models/a.sql": "select 1 as n", "models/m.sql": model})
    assert "-- depends_on: {{ ref('a') }}" in dbt.build(code=1).err
    dbt.write({"models/m.sql": "-- depends_on: {{ ref('a') }}\n" + model}).build()
    assert dbt.rows("from m") == [(1,)]


def test_a_broken_model_fails_alone_and_names_its_line(dbt):
    dbt.write(
        {
            "models/good.sql": "select 1 as n",
            "models/typo.sql": "select 1,\n from from",
            "models/unknown.sql": "select {{ no_macro() }}",
            "models/unset.sql": "\n\nselect {{ var('day') }}",
            "models/raises.sql": "{{ stop() if execute }} select 1",
            "macros/m.sql": "-- A\n{% macro stop() %}\n{{ exceptions.raise_compiler_error('no') }}{% endmacro %}",
        }
    )
    run = dbt.build(code=1)
    assert [name for name, status in run.statuses.items() if status != "failed"] == ["good"]
    for place in ("models/typo.sql:2", "models/unset.sql:2: the variable", "macros/m.sql:3: no"):
        assert place in run.err


def test_an_undefined_name_is_empty_only_in_a_dbt_project(project):
    project.write({"models/m.sql": "select '{{ nothing }}' as v"})
    assert "'nothing' is undefined" in project.build(code=2).err
    project.write({"dbt_project.yml": "name: p"}).build()
    assert project.rows("from m") == [("",)]


def test_query_show_and_compile_render_against_the_database(project):
    project.write({"seeds/kinds.csv": "kind\na\nb\n", "models/m.sql": KINDS}).run("seed")
    assert project.rows(KINDS) == [("a,b",)]
    assert "a,b" in project.run("show", "-s", "m").out
    assert "'a,b'" in project.run("compile", "-s", "m").out
