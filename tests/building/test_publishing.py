"""Nothing is published before its tests pass."""

import duckdb
import pytest
from harness import TABLE

GOOD, REPEATED = "id,v\n1,a\n2,b\n", "id,v\n1,a\n1,b\n"


def shop(project, materialized="table"):
    return project.write(
        {
            "data/t.csv": GOOD,
            "models/a.sql": f"{{{{ config(materialized='{materialized}') }}}} from 'data/t.csv'",
            "models/b.sql": TABLE + "select count(distinct id) as n from a",
            "models/other.sql": TABLE + "select max(v) as v, sum(id) as total from 'data/t.csv'",
            "models/p.yml": """
                models:
                  - name: a
                    columns: [{name: id, data_tests: [unique, not_null]}]
                  - name: b
                    exports: [{path: out/b.csv}]
                """,
        }
    )


def test_a_rejected_version_is_kept_aside_until_a_good_one_lands(project):
    shop(project).build()
    run = project.write({"data/t.csv": REPEATED}).build(code=1)
    assert run.statuses == {
        "data/t.csv": "built", "a": "failed", "unique_a_id": "failed", "not_null_a_id": "passed",
        "b": "skipped", "b -> out/b.csv": "skipped", "other": "built",
    }  # fmt: skip
    assert "id  n_records\n" in run.err
    assert project.rows("from a") == [(1, "a"), (2, "b")]
    assert project.rows("from a__failed") == [(1, "a"), (1, "b")]
    assert (project / "out/b.csv").read_text() == "n\n2\n"

    assert project.build(code=1).statuses["a"] == "failed"
    project.write({"data/t.csv": GOOD}).build()
    project.run("query", "from a__failed", code=1)


def test_a_failed_view_keeps_its_last_definition(project):
    shop(project, "view").build()
    project.write({"models/a.sql": "select 1 as id from range(2)"}).build(code=1)
    assert project.rows("select id from a") == [(1,), (2,)]
    assert project.rows("select id from a__failed") == [(1,), (1,)]


def test_a_rejected_version_keeps_its_types(project):
    sql = "select sum(10 ** 0)::hugeint * 12345678901234567891 as n, [1] as l, interval 1 day as i"
    project.write({"models/m.sql": TABLE + sql, "tests/no.sql": "from m"}).build(code=1)
    assert project.texts("m__failed") == project.texts(f"({sql})")
    assert project.types("m__failed") == project.types(f"({sql})")


def test_a_model_that_fails_to_run_leaves_its_table(project):
    shop(project).build()
    run = project.write({"models/a.sql": TABLE + "select id,\n  vv from 'data/t.csv'"}).build(
        code=1
    )
    assert 'models/a.sql:3:3: column "vv"' in run.err
    assert 'did you mean "v"' in run.err
    assert len(project.rows("from a")) == 2


def test_a_test_over_two_models_holds_back_the_last_and_all_exports(project):
    project.write(
        {
            "models/parents.sql": TABLE + "from range({{ var('parents', 3) }}) t(id)",
            "models/children.sql": TABLE + "from range({{ var('children', 3) }}) t(parent)",
            "models/p.yml": """
                models:
                  - name: parents
                    exports: [{path: out/p.csv}]
                  - name: children
                    columns:
                      - name: parent
                        data_tests: [{relationships: {to: "ref('parents')", field: id}}]
                """,
        }
    ).build()
    run = project.build("--vars", "{parents: 4, children: 9}", code=1)
    assert (run.statuses["parents"], run.statuses["children"]) == ("built", "failed")
    assert run.statuses["parents -> out/p.csv"] == "skipped"

    project.build()
    assert project.build("--vars", "parents: 1", code=1).statuses["parents"] == "failed"
    assert len(project.rows("from parents")) == 3


def test_an_export_waits_for_tests_that_were_left_out(project):
    shop(project).write({"data/t.csv": REPEATED}).run("run")
    run = project.build("--select", "b")
    assert run.statuses["b -> out/b.csv"] == "skipped"
    assert not (project / "out/b.csv").exists()
    assert project.build(code=1).statuses["b -> out/b.csv"] == "skipped"


@pytest.mark.parametrize(
    ("test", "bad_rows"),
    [
        ("not_null", 1),
        ("unique", 1),
        ({"unique": {"where": "n > 0"}}, 0),
        ({"not_null": {"config": {"where": "n < 3 -- early"}}}, 0),
        ({"accepted_values": {"values": ["x", None]}}, 1),
        ({"accepted_values": {"arguments": {"values": ["x", "it's"]}}}, 0),
        ({"relationships": {"to": "known", "field": "k"}}, 1),
    ],
)
def test_the_built_in_tests(project, test, bad_rows):
    columns = [{"name": "the value (EUR)", "data_tests": [test]}]
    project.write(
        {
            "models/m.sql": """from (values (0, 'x'), (1, 'x'), (2, 'it''s'), (3, null)) t(n, "the value (EUR)")""",
            "models/known.sql": "from (values ('x'), (null)) t(k)",
            "models/p.yml": {"models": [{"name": "m", "columns": columns}]},
        }
    )
    nodes = project.build(code=bad_rows).nodes.values()
    assert [node["rows"] for node in nodes if node["kind"] == "test"] == [bad_rows]


@pytest.mark.parametrize(
    ("last", "code"), [(300_000, 0), (299_999, 1), (7, 1), (-1, 0), (10**12, 0), (-(10**12), 0)]
)
def test_unique_on_many_rows_in_order(project, last, code):
    columns = [{"name": "id", "data_tests": ["unique"]}]
    sql = f"from range(300000) t(id) union all select null union all select {last}"
    project.write(
        {
            "models/m.sql": TABLE + sql,
            "models/p.yml": {"models": [{"name": "m", "columns": columns}]},
        }
    )
    project.build(code=code)


def test_a_broken_test_fails_by_itself(project):
    columns = [
        {"name": "id", "data_tests": ["unique"]},
        {"name": "idd", "data_tests": ["not_null"]},
    ]
    project.write(
        {
            "models/m.sql": "select 1 as id",
            "models/p.yml": {"models": [{"name": "m", "columns": columns}]},
        }
    )
    assert project.build(code=1).statuses == {
        "m": "failed",
        "unique_m_id": "passed",
        "not_null_m_idd": "failed",
    }


def test_a_warning_publishes_and_is_repeated(project):
    project.write(
        {"models/m.sql": "select 1 as id", "tests/w.sql": "{{ config(severity='warn') }} from m"}
    )
    assert project.build().statuses == {"m": "built", "w": "warned"}
    again = project.build()
    assert again.statuses == {"m": "unchanged", "w": "warned"}
    assert "w found 1 bad row" in again.err


def test_the_test_command_always_runs_the_tests(project):
    shop(project).build()
    assert set(project.run("test", "--json").ran.values()) == {"passed"}
    with duckdb.connect(project / "warehouse.duckdb") as db:
        db.execute("update a set id = 1")
    assert project.run("test", "--json", code=1).statuses["unique_a_id"] == "failed"


@pytest.mark.parametrize("config", [TABLE, ""], ids=["table", "view"])
@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("select 1.239 as price, 1 as id", '"1.239" does not fit NUMERIC(8,2)'),
        ("select 1 as price, null as id", "id: is NULL, but REQUIRED"),
        ("select 1 as price, 1.5::double as id", '"1.5" does not fit INTEGER'),
        ("select 1 as prize, 1 as id", 'did you mean "prize"'),
    ],
)
def test_a_models_schema_types_it_and_refuses_what_does_not_fit(project, config, sql, words):
    schema = [
        {"name": "id", "type": "INTEGER", "mode": "REQUIRED"},
        {"name": "price", "type": "NUMERIC(8,2)"},
    ]
    project.write(
        {
            "schemas/m.json": schema,
            "models/m.sql": config + "select 2.5::double as PRICE, '7' as id",
        }
    ).build()
    assert words in project.write({"models/m.sql": config + sql}).build(code=1).err
    assert project.texts("m") == [("7", "2.50")]
    assert project.types("m") == {"id": "BIGINT", "price": "DECIMAL(8,2)"}


def test_a_quoted_column_may_look_like_an_expression(project):
    related = {"relationships": {"to": "m", "field": '"Order No."'}}
    column = {"name": "Order No.", "quote": True, "data_tests": ["unique", related]}
    properties = {"models": [{"name": "m", "columns": [column]}]}
    project.write(
        {"models/m.sql": 'select 1 as "Order No." from range(2)', "models/m.yml": properties}
    )
    found = {name.split("_")[0]: status for name, status in project.build(code=1).statuses.items()}
    assert (found["unique"], found["relationships"]) == ("failed", "passed")


def with_test(project, sql, test, column="x"):
    model = {"name": "m", "columns": [{"name": column, "data_tests": [test]}]}
    return project.write({"models/m.sql": TABLE + sql, "models/m.yml": {"models": [model]}})


@pytest.mark.parametrize(
    ("value", "code"), [("2", 1), ("3", 0), ("1.50", 0), ("1.1::float", 0), ("'1.5'", 0), ("'x'", 1), ("NULL::int", 0)]
)  # fmt: skip
def test_accepted_values_are_not_rounded(project, value, code):
    test = {"accepted_values": {"values": [1.5, 1.1, 3]}}
    said = with_test(project, f"select {value} as x", test).build(code=code).err
    assert ("1 bad row" in said) == bool(code)


def test_an_expected_value_is_not_rounded(project):
    unit = {"name": "u", "model": "m", "given": [], "expect": {"rows": [{"x": 1.5}]}}
    project.write({"models/m.sql": "select 2 as x", "models/u.yml": {"unit_tests": [unit]}})
    assert 'expects "1.5" in x' in project.build(code=1).err


def test_a_subquery_in_a_test_sees_the_old_rows_after_an_append(project):
    test = {"not_null": {"config": {"where": "exists (from m b where b.id > m.id)"}}}
    with_test(project, "select id, nullif(id, 1) as x from 'data/*.csv'", test)
    project.write({"data/1.csv": "id\n1\n"}).build()
    assert "1 bad row" in project.write({"data/2.csv": "id\n2\n"}).build(code=1).err


def test_stored_failures_go_when_the_model_is_put_back(project):
    test = {"not_null": {"name": "t", "config": {"store_failures": True}}}
    for value, code in ("1", 0), ("NULL::int", 1), ("1", 0):
        with_test(project, f"select {value} as x", test).build(code=code)
        assert project.rows("select count(*) from main_dbt_test__audit.t") == [(code,)]
