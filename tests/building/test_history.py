"""Incremental models and snapshots."""

import pytest


def rows(project, text, *args, code=0):
    return project.write({"t.csv": text}).build(*args, code=code)


def incremental(project, settings="", where=""):
    config = f"{{{{ config(materialized='incremental', {settings}) }}}}"
    return project.write({"models/m.sql": f"{config} from 't.csv' {where}"})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", [(1, "a", 1), (2, "b", 1), (2, "c", 2), (3, "d", 2)]),
        ("unique_key='id'", [(1, "a", 1), (2, "c", 2), (3, "d", 2)]),
        ("unique_key=['id', 'v']", [(1, "a", 1), (2, "b", 1), (2, "c", 2), (3, "d", 2)]),
        ("unique_key='id', incremental_strategy='merge'", [(1, "a", 1), (2, "c", 2), (3, "d", 2)]),
        (
            "unique_key='id', incremental_strategy='merge', merge_exclude_columns=['n']",
            [(1, "a", 1), (2, "c", 1), (3, "d", 2)],
        ),
    ],
)
def test_strategies(project, settings, expected):
    rows(incremental(project, settings), "id,v,n\n1,a,1\n2,b,1\n")
    rows(project, "id,v,n\n2,c,2\n3,d,2\n")
    assert project.build().ran == {}
    assert project.rows("from m order by all") == expected
    project.build("--full-refresh")
    assert len(project.rows("from m")) == 2


def test_is_incremental(project):
    where = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
    rows(incremental(project, where=where), "id\n5\n")
    rows(project, "id\n4\n6\n")
    assert project.rows("from m") == [(5,), (6,)]


@pytest.mark.parametrize(
    ("policy", "text", "expected"),
    [
        ("ignore", "id,old,new\n2,b,x\n", [(1, "a"), (2, "b")]),
        ("ignore", "id\n2\n", None),
        ("ignore", "id,old\n2.5,b\n", None),
        ("fail", "id,old,new\n2,b,x\n", None),
        ("append_new_columns", "id,new\n2,x\n", [(1, "a", None), (2, None, "x")]),
        ("sync_all_columns", "id,new\n2.5,x\n", [(1, None), (2.5, "x")]),
    ],
)
def test_on_schema_change(project, policy, text, expected):
    rows(incremental(project, f"on_schema_change='{policy}', unique_key='id'"), "id,old\n1,a\n")
    rows(project, text, code=0 if expected else 1)
    assert project.rows("from m order by id") == (expected or [(1, "a")])


def test_a_failed_test_leaves_the_history_as_it_was(project):
    rows(
        incremental(project, "unique_key='id'").write({"tests/small.sql": "from m where v > 5"}),
        "id,v\n1,1\n2,2\n",
    )
    rows(project, "id,v\n1,9\n", code=1)
    assert project.rows("from m") == [(1, 1), (2, 2)]
    assert project.rows("from m__failed order by id") == [(1, 9), (2, 2)]


def test_history_is_dropped_only_on_request(project):
    rows(incremental(project), "id\n1\n")
    rows(project, "id\n2\n")
    assert "holds history" in project.write({"models/m.sql": "from 't.csv'"}).build(code=1).err
    project.write({"models/m.sql": None, "models/n.sql": "{{ config(alias='m') }} select 1"}).build(
        code=1
    )
    project.write({"models/n.sql": "select 1"}).build("--prune")
    assert project.rows("from m") == [(1,), (2,)]
    project.build("--prune", "--full-refresh")
    project.run("query", "from m", code=1)


def snapshot(project, settings):
    block = f"{{% snapshot s %}}{{{{ config(unique_key='id', {settings}) }}}} from 't.csv' {{% endsnapshot %}}"
    return project.write({"snapshots/s.sql": block})


def test_the_timestamp_strategy(project):
    snapshot(project, "strategy='timestamp', updated_at='seen'")
    rows(project, "id,v,seen\n1,a,2024-01-01\n2,b,2024-01-01\n")
    rows(project, "id,v,seen\n1,c,2024-02-01\n2,unseen,2024-01-01\n", "--full-refresh")
    assert project.rows("select id, v, dbt_valid_from, dbt_valid_to from s order by all") == [
        (1, "a", "2024-01-01", "2024-02-01"),
        (1, "c", "2024-02-01", None),
        (2, "b", "2024-01-01", None),
    ]
    assert project.rows("select bool_and(dbt_scd_id = md5(id || '|' || seen)) from s") == [(True,)]


@pytest.mark.parametrize(
    ("deletes", "while_gone", "in_the_end"),
    [
        ("ignore", [True], [True]),
        ("invalidate", [False], [False, True]),
        ("new_record", [False, True], [False, False, True]),
    ],
)
def test_the_check_strategy_and_hard_deletes(project, deletes, while_gone, in_the_end):
    def is_current(id):
        return [
            now
            for (now,) in project.rows(
                f"select dbt_valid_to is null from s where id = {id} order by dbt_valid_from"
            )
        ]

    snapshot(project, f"strategy='check', check_cols=['v'], hard_deletes='{deletes}'")
    rows(project, "id,v,w\n1,a,x\n2,b,x\n")
    rows(project, "id,v,w\n1,,x\n")
    rows(project, "id,v,w\n1,,y\n")
    assert (is_current(1), is_current(2)) == ([False, True], while_gone)
    rows(project, "id,v,w\n1,,y\n2,b,x\n")
    assert is_current(2) == in_the_end


def test_a_snapshot_in_yaml_follows_new_and_wider_columns(project):
    config = {"unique_key": "id", "strategy": "check", "check_cols": "all"}
    project.write(
        {
            "models/t.sql": "from 't.csv'",
            "snapshots/s.yml": {
                "snapshots": [{"name": "s", "relation": "ref('t')", "config": config}]
            },
        }
    )
    rows(project, "id,v\n1,1\n")
    rows(project, "id,v,w\n1,1.5,x\n")
    assert project.rows("select v, w from s order by dbt_valid_from") == [(1, None), (1.5, "x")]
    assert "several rows" in rows(project, "id,v,w\n1,1.5,x\n1,2.5,x\n", code=1).err


def test_a_setting_means_the_same_in_any_letter_case(project):
    config = "unique_key='id', strategy='Timestamp', updated_at='day', hard_deletes='INVALIDATE'"
    project.write(
        {
            "a.csv": "id,day\n1,2026-01-01\n2,2026-01-01\n",
            "snapshots/s.sql": f"{{{{ config({config}) }}}} from 'a.csv'",
            "models/m.sql": "{{ config(materialized='Incremental', on_schema_change='FAIL') }} from 'a.csv'",
        }
    ).build()
    run = project.write({"a.csv": "id,day,more\n1,2026-01-01,x\n"}).build(code=1)
    assert run.statuses["m"] == "failed"
    assert project.rows("select id from s where dbt_valid_to is null") == [(1,)]


def builds(project, config, *selects, path="models/m.sql", code=0):
    """One build for each query. `code` is that of the last."""
    for number, select in enumerate(selects, 1):
        sql = f"{{{{ config({config}) }}}} {select}"
        if path.startswith("snapshots"):
            sql = f"{{% snapshot m %}} {sql} {{% endsnapshot %}}"
        result = project.write({path: sql}).build(code=code * (number == len(selects)))
    return result


def snapshots(project, config, *values, names="id, v, u", code=0):
    selects = (f"select * from (values {each}) t({names})" for each in values)
    return builds(project, config, *selects, path="snapshots/m.sql", code=code)


INCREMENTAL = "materialized='incremental', unique_key='id'"
BY_TIME = "unique_key='id', strategy='timestamp', updated_at='u'"
VERSIONS = "select v::varchar, dbt_valid_from::varchar, dbt_valid_to::varchar from m order by 1"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("7", "'007'"),
        ("7", "'7.0'"),
        ("true", "'yes'"),
        ("[7]", "['007']"),
        ("1.5::float", "1.23456789012::double"),
        ("1.5::double", "'0.1234567890123456789012'"),
    ],
)
def test_an_increment_is_not_respelt_or_narrowed(project, first, second):
    said = builds(project, INCREMENTAL, f"select {first} as id", f"select {second} as id", code=1)
    assert "unchanged" in said.err
    assert project.texts("m") == [(first.split(":")[0],)]


def test_an_increment_may_bring_numbers_as_text(project):
    selects = (
        "select 1 as id, 1.25 as v, {'a': 1} as r",
        "select '20' as id, '1.5' as v, {'a': '2'} as r",
    )
    builds(project, INCREMENTAL, *selects)
    assert sorted(project.texts("m")) == [("1", "1.25", "{'a': 1}"), ("20", "1.50", "{'a': 2}")]


def test_new_fields_of_a_record_are_appended(project):
    config = f"{INCREMENTAL}, on_schema_change='append_new_columns'"
    builds(
        project, config, "select 1 as id, {'a': 1} as v", "select 2 as id, {'a': 1, 'b': 2} as v"
    )
    assert project.rows("select id, v.b from m order by 1") == [(1, None), (2, 2)]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("incremental_strategy='merge', merge_exclude_columns=['vv']", '"vv", which is no column'),
        ("merge_exclude_columns=['v']", "needs `incremental_strategy: merge`"),
    ],
)
def test_a_column_that_is_to_be_kept_is_not_overwritten(project, settings, words):
    selects = (f"select 1 as id, {n} as v" for n in (1, 2))
    assert words in builds(project, f"{INCREMENTAL}, {settings}", *selects, code=1).err
    assert project.rows("from m") == [(1, 1)]


def test_a_row_that_gets_its_first_time_is_a_new_version(project):
    snapshots(project, BY_TIME, "(1, 'a', NULL::date)", "(1, 'b', date '2020-01-01')")
    assert project.rows(VERSIONS) == [("a", None, "2020-01-01"), ("b", "2020-01-01", None)]


def test_a_version_cannot_end_at_no_time(project):
    config = "unique_key='id', strategy='check', check_cols=['v'], updated_at='u'"
    said = snapshots(project, config, "(1, 'a', date '2020-01-01')", "(1, 'b', NULL::date)", code=1)
    assert "no `updated_at`" in said.err


def test_the_times_of_versions_widen_with_updated_at(project):
    later = "(1, 'b', timestamp '2020-01-02 10:00:00')"
    snapshots(project, BY_TIME, "(1, 'a', date '2020-01-01')", later, f"{later} ")
    assert project.rows(VERSIONS) == [
        ("a", "2020-01-01 00:00:00", "2020-01-02 10:00:00"), ("b", "2020-01-02 10:00:00", None),
    ]  # fmt: skip


def test_times_as_text_are_compared_as_times(project):
    assert "no ISO time" in snapshots(project, BY_TIME, "(1, 'a', '31/01/2020')", code=1).err
    times = "2026-9-30", "2026-10-01T10:00:00+02:00", "2026-10-01 09:00:00Z"
    snapshots(project, BY_TIME, *(f"(1, {n}, '{time}')" for n, time in enumerate(times)))
    assert len(project.rows("from m")) == 3


def test_keys_with_one_id_are_kept_apart(project):
    config = "unique_key=['a', 'b'], strategy='check', check_cols='all'"
    values = (f"('x|y', 'z', {n}), ('x', 'y|z', 0)" for n in (1, 2))
    snapshots(project, config, *values, names="a, b, v")
    assert project.rows("select v from m where dbt_valid_to is null order by 1") == [(0,), (2,)]


def test_a_snapshot_keeps_a_code_that_looks_like_its_number(project):
    config = "unique_key='id', strategy='check', check_cols='all'"
    snapshots(project, config, "(1, 1067)", "(1, '01067')", names="id, v")
    assert project.rows("select v, dbt_valid_to is null from m order by 1") == [("01067", True), ("1067", False)]  # fmt: skip


def test_not_null_among_the_constraints_of_a_model(project):
    config = {"materialized": "table", "contract": {"enforced": True}}
    model = {
        "name": "m", "config": config, "columns": [{"name": "v", "data_type": "integer"}],
        "constraints": [{"type": "not_null", "columns": ["V"]}],
    }  # fmt: skip
    project.write(
        {"models/m.sql": "select NULL::integer as v", "models/m.yml": {"models": [model]}}
    )
    assert "NOT NULL" in project.build(code=1).err
