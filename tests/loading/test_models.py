"""What a model reads, and so the order of the build."""

import json

import duckdb
import pytest
from harness import TABLE

HARD_SQL = [
    "select * from A",
    'select * from main."a" as x',
    "from warehouse.main.a",
    "from x: a",
    "select 'é', * from a; -- done",
    "from a where k <> 'x; -- y'",
    "from a /* it's */ where k <> $$;--$$; /* ; */",
    "with a as (from a) from a",
    "with z as (select 1 as n), Z2 as (from Z) from a, z2",
    "from (with a as (select 1) from a), a as outer_a",
    "with recursive r as (select n from a union all select n + 1 from r where n < 3) from r",
    "select (select max(n) from a) as n",
    "pivot a on k using sum(n)",
    "with c as (from a) pivot c on k using sum(n)",
    "with a as (pivot a on k using sum(n)) from a",
    "from (pivot a on k using sum(n)) select columns(lambda c: c <> 'zz')",
    "unpivot a on n into name what value amount",
    "from (summarize a)",
    "from query_table('a')",
    "from query('from a')",
    "from histogram(a, n)",
    "from a, lateral (select n + 1)",
    " union all ".join(["select n from a"] * 400),
]


@pytest.mark.parametrize("sql", HARD_SQL, ids=lambda sql: sql[:50])
def test_the_order_comes_from_the_sql(project, sql):
    project.write(
        {
            "models/a.sql": TABLE + "select 1 as n, 'x' as k",
            "models/z.sql": "from _m",
            "models/_m.sql": sql,
        }
    )
    listed = [json.loads(line) for line in project.run("ls", "--output", "json").out.splitlines()]
    assert [(node["name"], node["depends_on"]) for node in listed] == [
        ("a", []),
        ("_m", ["a"]),
        ("z", ["_m"]),
    ]
    project.build()


def test_jinja(project):
    project.write(
        {
            "duckflow.yml": "name: shop\nvars: {keys: [a, b], rate: 2}",
            "macros/m.sql": """
                {% macro factor() %}{{ return(var('rate') * 10) }}{% endmacro %}
                {% macro scaled(x) %}{{ x }} * {{ factor() + 1 }}{% endmacro %}
                {% macro me() %}'{{ this.name }}/{{ target.name }}'{% endmacro %}
                """,
            "models/m.sql": """
                {# a comment #}
                select {% for key in var('keys') %}{{ scaled(loop.index) }} as {{ key }}, {% endfor %}
                    {{ me() }} as me, '{{ env_var("WHO", "nobody") }}' as who
                """,
            "models/n.sql": "select {{ me() }}",
        }
    ).build("--vars", "{rate: 3}")
    assert project.rows("from m") == [(31, 62, "m/dev", "nobody")]
    assert project.rows("from n") == [("n/dev",)]


def test_ephemeral_aliased_and_other_schemas_are_found_by_either_name(project):
    project.write(
        {
            "duckflow.yml": "models: {marts: {+materialized: table, +schema: marts}}",
            "models/e.sql": "{{ config(materialized='ephemeral') }} select 1 as n",
            "models/marts/a.sql": "{{ config(alias='renamed') }} select e.n from e, {{ ref('e') }} as again",
            "models/b.sql": "select a.n from a, {{ ref('a') }} as again",
        }
    )
    project.build("--select", "a", "b")
    with duckdb.connect(project / "warehouse.duckdb", read_only=True) as db:
        found = db.execute(
            "select table_schema, table_name, table_type from information_schema.tables where table_schema <> '_duckflow' order by 1"
        )
        assert found.fetchall() == [("main", "b", "VIEW"), ("main_marts", "renamed", "BASE TABLE")]
        assert db.execute("from b").fetchall() == [(1,)]


def test_a_source_may_share_its_name_with_the_database(project):
    sources = {"sources": [{"name": "shop", "tables": [{"name": "t", "path": "t.csv"}]}]}
    project.write(
        {"profiles.yml": "p: {outputs: {dev: {path: shop.duckdb}}}", "models/s.yml": sources}
    )
    project.write({"t.csv": "n\n1\n", "models/m.sql": "from shop.t"}).build()
    assert project.rows("from m, shop.t as again") == [(1, 1)]


def test_a_long_chain_of_views(project):
    project.write({f"models/v{n}.sql": f"select n + 1 as n from v{n - 1}" for n in range(1, 120)})
    project.write({"models/v0.sql": "select 0 as n"}).build()
    assert project.rows("from v119") == [(119,)]


def test_paths_start_at_the_root_wherever_the_command_is_run(project, tmp_path):
    project.write(
        {
            "data/a.csv": "n\n1\n",
            "models/m.sql": "{{ config(exports=[{'path': 'm.csv'}]) }} from 'data/*.csv'",
        }
    )
    project.run("build", cwd="models")
    assert (project / "m.csv").exists()
    assert (
        project.run(
            "query", "from 'm.csv'", "-f", "csv", "--project-dir", str(project.root), cwd=tmp_path
        ).out
        == "n\n1\n"
    )


@pytest.mark.parametrize(
    ("selectors", "names"),
    [
        ("-s b", "b t"), ("-s +b", "a b t"), ("-s b+", "b c d t"), ("-s b+1", "b c t"), ("-s 1+d", "c d"),
        ("-s @c", "a b c d t x"), ("-s tag:daily", "c"), ("-s path:models/marts", "c d"), ("-s marts", "c d"),
        ("-s models/marts/d.sql", "d"), ("-s a x", "a x"), ("-s b+,+c", "b c t"), ("--exclude b+", "a x"),
        ("-s config.materialized:table", "x"), ("-s resource_type:test", "t"),
    ],
)  # fmt: skip
def test_selectors(project, selectors, names):
    project.write(
        {
            "models/a.sql": "select 1", "models/b.sql": "from a", "models/x.sql": TABLE + "select 1",
            "models/marts/c.sql": "{{ config(tags='daily') }} from b, x", "models/marts/d.sql": "from c",
            "tests/t.sql": "from b",
        }
    )  # fmt: skip
    assert sorted(project.run("ls", *selectors.split()).out.split()) == names.split()


def test_compile_writes_and_prints_the_sql(project):
    project.write({"models/a.sql": "select 1", "models/b.sql": "from {{ ref('a') }}"})
    assert project.run("compile", "-s", "b").out == 'from "main"."a"\n'
    assert (project / "target/compiled/models/b.sql").exists()
    assert not (project / "warehouse.duckdb").exists()
