import json
import sys
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from harness import TABLE

SQL = "select 1 as n, 'a,\"b\"|' as s, null as z, '' as e"


@pytest.fixture
def shop(project):
    sources = {"sources": [{"name": "raw", "tables": [{"name": "t", "path": "t.csv"}]}]}
    files = {
        "t.csv": "a,b\n1,2\n",
        "models/s.yml": sources,
        "models/v.sql": "from raw.t",
        "models/m.sql": TABLE + "from v",
    }
    project.write(files).build()
    return project


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("table", 'n  s       z     e\n-  ------  ----  -\n1  a,"b"|  NULL\n'),
        ("csv", 'n,s,z,e\n1,"a,""b""|",,""\n'),
        ("json", '[\n{"n":1,"s":"a,\\"b\\"|","z":null,"e":""}\n]\n'),
        ("jsonl", '{"n":1,"s":"a,\\"b\\"|","z":null,"e":""}\n'),
        ("markdown", '| n | s | z | e |\n| --- | --- | --- | --- |\n| 1 | a,"b"\\| |  |  |\n'),
    ],
)
def test_formats(project, format, text):
    assert project.run("query", SQL, "--format", format).out == text


def test_json_is_exact_and_valid(project):
    sql = "select 12345678901234567890.12 as d, .5::decimal(1, 1) as half, 'nan'::double as f, [1] as l, 1 as x, 2 as x"
    assert project.records(sql) == [
        {
            "d": Decimal("12345678901234567890.12"),
            "half": 0.5,
            "f": "nan",
            "l": [1],
            "x": 1,
            "x_1": 2,
        }
    ]
    assert project.records("select 1 where false") == []
    assert len(json.loads(project.run("query", "from range(20000)", "-f", "json").out)) == 20000


def test_a_table_cannot_steer_the_terminal(project):
    assert "\x1b" not in project.run("query", "select chr(27) || '[2J' as x").out


def test_output_files_are_replaced_only_by_a_whole_result(project):
    project.run("query", "select sum(1) as n", "-o", "r.parquet")
    assert pq.read_table(project / "r.parquet").to_pylist() == [{"n": 1}]
    project.run("query", "select 1 as n", "-o", "r.csv")
    project.run("query", "select error('no')", "-o", "r.csv", code=1)
    assert (project / "r.csv").read_text() == "n\n1\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_output_may_be_a_pipe(project):
    query = project.spawn("query", "select '' as a, null as b", "-o", "/dev/stdout")
    assert query.communicate(timeout=30) == ('a,b\n"",\n', "")


def test_large_results_stream(project):
    query = project.spawn("query", "from range(1_000_000_000_000)", "--format", "csv")
    assert [query.stdout.readline() for _ in range(2)] == ["range\n", "0\n"]
    query.stdout.close()
    query.wait(10)
    assert query.stderr.read() == ""


def test_jinja_and_several_statements(shop):
    sql = "create temp table c as from 't.csv'; select c.a + x.b + {{ var('n') }} from c, {{ ref('m') }} x;"
    assert shop.rows(sql, "--vars", "n: 4") == [(7,)]
    assert "Seq Scan" in shop.run("query", "explain from m").out


@pytest.mark.parametrize("sql", ["drop table m", "create table x as select 1", "delete from m"])
def test_it_changes_nothing(shop, sql):
    before = (shop / "warehouse.duckdb").read_bytes()
    shop.run("query", sql, code=1)
    assert (shop / "warehouse.duckdb").read_bytes() == before


def test_sources_and_views_show_the_files_as_they_are_now(shop):
    shop.write({"t.csv": "b;a\n4;3\n"})
    assert shop.rows("select a, b from raw.t") == shop.rows("select a, b from v") == [(3, 4)]
    assert shop.rows("select t.a from {{ source('raw', 't') }}") == [(3,)]
    assert shop.rows("from m") == [(1, 2)]


def test_before_a_build_and_in_a_broken_project(shop):
    shop.write({"models/broken.sql": "selec", "warehouse.duckdb": None})
    assert shop.rows("from raw.t") == [(1, 2)]
    assert "m has not been built" in shop.run("query", "from m", code=1).err
    assert not (shop / "warehouse.duckdb").exists()


def test_the_shell(shop):
    typed = ".tables\n.describe raw.t\ncreate temp table k as\nselect ';' as s;\nfrom nope;\n.format csv\nfrom k, m;\n"
    run = shop.run("shell", input=typed, code=1)
    lines = [line.split() for line in run.out.splitlines()]
    assert ["raw.t", "source"] in lines
    assert ["a", "BIGINT", "INTEGER"] in lines
    assert run.out.endswith("s,a,b\n;,1,2\n")
    assert 'no table "nope"' in run.err
    assert " s)" in run.err
