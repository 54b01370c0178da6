import json

import duckdb
import pandas
import polars
import pyarrow.parquet as pq
import pytest


def export(project, sql, *exports, code=0):
    properties = {"models": [{"name": "m", "exports": exports}]}
    return project.write({"models/m.sql": sql, "models/p.yml": properties}).build(code=code)


@pytest.mark.parametrize("name", ["Order Day", "année", "地域", "it's [1]"])
def test_every_reader_finds_a_partition_column_by_its_name(project, name):
    settings = {"path": "out/m", "partition_by": [name], "mode": "merge", "key": "id"}
    export(project, f"""select 1 as id, 'a b' as "{name}" """, settings)
    export(project, f"""select 2 as id, 'c/d' as "{name}" """, settings)
    folder = project / "out/m"
    for table in (
        duckdb.sql(f"from '{folder}/*/*.parquet'").df(),
        pq.read_table(folder).to_pydict(),
        polars.read_parquet(folder),
        pandas.read_parquet(folder),
    ):
        assert sorted(table[name]) == ["a b", "c/d"]


@pytest.mark.parametrize("name", ["_loaded", ".k", "a=b", "a/b"])
def test_a_partition_column_that_readers_would_miss_is_refused(project, name):
    sql = f'select 1 as id, 2 as "{name}"'
    assert name in export(project, sql, {"path": "out/m", "partition_by": name}, code=1).err


@pytest.mark.parametrize("name", ["_id", "_sent"])
def test_append_takes_columns_of_any_name(project, name):
    for count in (1, 3):
        sql = f"select 'x' || range as {name} from range({count})"
        export(project, sql, {"path": "out/m", "mode": "append"})
    assert project.records("from 'out/m' order by 1") == [{name: f"x{n}"} for n in range(3)]


@pytest.mark.parametrize(
    ("source", "path", "code"),
    [
        ("data", "data/all.csv", 1),
        ("data", "data/all", 1),
        ("data/*.csv", "data/all.csv", 1),
        ("**/*.csv", "out/all.csv", 1),
        ("data/*.csv", "data/all.parquet", 0),
        ("data/*.csv", "data/out/all.csv", 0),
        ("data/1.csv", "data/all.csv", 0),
    ],
)
def test_an_export_never_feeds_its_own_source(project, source, path, code):
    project.write({"data/1.csv": "a\n1\n"})
    for _ in range(2):
        run = export(project, f"from '{source}'", {"path": path}, code=code)
        assert ("the next build would read" in run.err) == bool(code)
    assert project.rows("from m") == [(1,)]


@pytest.mark.parametrize("other", ["./out/m", "out/m/", "out/m/part.csv", "out"])
def test_exports_cannot_overlap(project, other):
    run = export(project, "select 1 as a", {"path": "out/m"}, {"path": other}, code=2)
    assert "also used at" in run.err or "lies inside" in run.err


@pytest.mark.parametrize("interval", ["1 microsecond", "2000 hours"])
def test_an_interval_is_not_cut_to_fit_parquet(project, interval):
    export(project, f"select interval '{interval}' as i", {"path": "m.parquet"})
    assert project.texts("'m.parquet'") == project.rows("select i::varchar from m")


def test_json_stays_valid_with_nan(project):
    for values in ("'nan', null", "'-inf', '0.1'"):
        sql = f"select unnest([{values}])::double as x"
        export(project, sql, {"path": "m.json", "mode": "append"})
    found = [row["x"] for row in json.loads((project / "m.json").read_text())]
    assert sorted(found, key=str) == ["-inf", 0.1, None, "nan"]


def test_sums_in_a_map_or_an_array_stay_whole(project):
    sql = "select map {'a': n} as m, [n]::hugeint[1] as a from (select sum(9007199254740993) as n)"
    export(project, sql, {"path": "m.parquet"})
    assert project.texts("'m.parquet'") == [("{a=9007199254740993}", "[9007199254740993]")]


def test_an_interval_inside_a_list_is_not_cut_either(project):
    export(project, "select [interval '1 microsecond'] as i", {"path": "m.parquet"})
    assert project.rows("from 'm.parquet'") == [(["00:00:00.000001"],)]


@pytest.mark.parametrize("shape", ["{}", "[{}]", "{{'a': {} }}"])
def test_a_json_export_rounds_no_number_inside_a_json_value(project, shape):
    def exported(value, code):
        select = "select " + shape.format(f"'{value}'::json") + " as j"
        return export(project, select, {"path": "out/m.jsonl"}, code=code)

    exported('[0.30000000000000004, 0.10000000000000001, "0.1234567890123456789012"]', 0)
    assert "would be rounded" in exported("[0.1234567890123456789012]", 1).err


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"path": "a.txt"}, "a,b\n1,23\n"),
        ({"path": "a.psv"}, "a|b\n1|23\n"),
        ({"path": "a.tab"}, "a\tb\n1\t23\n"),
        ({"path": "a.csv", "delimiter": "tab"}, "a\tb\n1\t23\n"),
        ({"path": "a.csv", "delimiter": "||"}, "a||b\n1||23\n"),
    ],
)
def test_text_is_written_as_its_name_and_keys_say(project, settings, text):
    export(project, "select 1 as a, 23 as b", settings)
    assert (project / settings["path"]).read_text() == text


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"path": "a.csv", "delimiter": ""}, "`delimiter`"),
        ({"path": "a.csv", "delimiter": "comma"}, "`delimiter` cannot be"),
        ({"path": "out/a", "delimiter": ";"}, "`delimiter` is for CSV"),
        ({"path": "a.jsonl", "header": False}, "`header` is for CSV"),
        ({"path": "a.csv.gz", "compression": "none"}, "the path says gzip"),
    ],
)
def test_keys_that_contradict_the_format_are_refused(project, settings, words):
    assert words in export(project, "select 1 as a", settings, code=2).err


def test_json_takes_no_nan_inside_a_list(project):
    export(project, "select [{'a': 1.5::double, 'b': 'NaN'}] as l", {"path": "a.jsonl"})
    said = export(project, "select ['nan'::double] as l", {"path": "a.jsonl"}, code=1).err
    assert "l: JSON has no NaN" in said
    assert json.loads((project / "a.jsonl").read_text()) == {"l": [{"a": 1.5, "b": "NaN"}]}


def test_merge_into_json_with_types_that_its_reader_lacks(project):
    for n in 1, 2:
        sql = f"select {n} as id, '0101'::bit as bits, '{n}{'0' * 44}1'::bignum as large"
        export(project, sql, {"path": "a.jsonl", "mode": "merge", "key": "id"})
    records = map(json.loads, (project / "a.jsonl").read_text().splitlines())
    assert sorted((r["bits"], int(r["large"])) for r in records) == [("0101", n * 10**45 + 1) for n in (1, 2)]  # fmt: skip


def test_partitions_of_a_key_with_a_collation(project):
    sql = "{{ config(materialized='table') }} select id, g collate nocase as g from 'data/*.csv'"
    for name, rows in ("1", "1,a\n2,b"), ("2", "3,A"), ("1", "1,a\n2,b\n4,b"):
        project.write({f"data/{name}.csv": f"id,g\n{rows}\n"})
        export(project, sql, {"path": "out/m", "partition_by": "g"})
    found = duckdb.sql(f"from '{project / 'out/m'}/*/*.parquet' order by id").fetchall()
    assert found == [(1, "a"), (2, "b"), (3, "A"), (4, "b")]


@pytest.mark.parametrize("reader", ["from 'out/m.parquet'", "from read_parquet('out/*.parquet')"])
def test_no_model_is_left_a_build_behind_an_export(project, reader):
    export(project, "select 1 as a", {"path": "out/m.parquet"})
    project.write({"models/b.sql": reader})
    said = export(project, "select 2 as a", {"path": "out/m.parquet"}, code=1).err
    assert "the next build would read" in said


def test_a_subquery_in_where_sees_the_old_rows_too(project):
    latest = {
        "path": "out/m",
        "partition_by": "id",
        "where": "not exists (from m b where b.id > m.id)",
    }
    for n in 1, 2:
        project.write({f"data/{n}.csv": f"id,v\n{n},a\n"})
        export(project, "{{ config(materialized='table') }} from 'data/*.csv'", latest)
    assert project.records("select id from 'out/m'") == [{"id": 2}]


def test_a_test_whose_file_has_changed_holds_the_export_back(project):
    test = "from a where x in (from read_csv('bad.csv'))"
    project.write({"models/a.sql": "select 1 as x", "tests/t.sql": test, "bad.csv": "x\n5\n"})
    export(project, "from a", {"path": "m.csv"})
    project.write({"bad.csv": "x\n1\n", "models/m.sql": "select x + 1 as x from a"})
    run = project.run("build", "--select", "m", code=None)
    assert "has not passed" in run.err
    assert (project / "m.csv").read_text() == "x\n1\n"
