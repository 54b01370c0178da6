"""What other programs get from exported files."""

import duckdb
import pandas
import polars
import pytest
from connecting import exported
from harness import TABLE


def export(project, select, code=0, **settings):
    return project.write(exported(select, {"path": "out/m", **settings})).build(code=code)


def keys(*values):
    return f"select unnest({list(values)}) as k, unnest(range({len(values)})) as id"


def test_letters_in_a_partition_key_are_not_escaped(project):
    """Spark would take each escaped byte for a letter of its own."""
    values = ["São Paulo", "東京", "é%C3"]
    export(project, keys(*values), partition_by="k")
    folders = {path.name for path in (project / "out/m").iterdir()}
    assert folders == {"k=São%20Paulo", "k=東京", "k=é%25C3"}
    assert pandas.read_parquet(project / "out/m").sort_values("id").k.tolist() == values
    assert polars.read_parquet(project / "out/m").sort("id")["k"].to_list() == values
    assert project.rows("select k from 'out/m' order by id") == [(value,) for value in values]
    assert project.build().ran == {}


@pytest.mark.parametrize(
    "values",
    [("1D", "2"), ("3F",), ("0b11",), ("NULL", "1"), ("", "true"), ("10:00",),
     ("2026-01-01", "2026-01-01 10:00:00")],
)  # fmt: skip
def test_keys_that_readers_would_retype_together_are_refused(project, values):
    refused = export(project, keys(*values), 1, partition_by="k")
    assert f'k has the value "{values[0]}"' in refused.err
    export(project, keys(*values, "text"), partition_by="k")


def test_an_append_is_checked_with_the_keys_that_are_there(project):
    export(project, keys("1"), partition_by="k", mode="append")
    assert '"null"' in export(project, keys("null"), 1, partition_by="k", mode="append").err


def test_intervals_and_times_with_an_offset_are_text_and_survive_a_merge(project):
    for number in (1, 2):
        select = f"select {number} as id, interval 3 day as i, timetz '10:00:00+02' as t"
        export(project, select, mode="merge", key="id")
    expected = [[number, "3 days", "10:00:00+02"] for number in (1, 2)]
    assert sorted(pandas.read_parquet(project / "out/m").values.tolist()) == expected
    assert sorted(map(list, polars.read_parquet(project / "out/m").rows())) == expected


@pytest.mark.parametrize(
    "value", ["'infinity'::timestamp", "'-infinity'::date", "time '24:00'", "union_value(a := 1)"]
)
def test_a_value_that_readers_would_change_is_refused(project, value):
    assert "odd: " in export(project, f"select {value} as odd", code=1).err


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_each_partition_has_the_models_order(project, mode):
    select = "select range as n, hash(range) % 3 as k from range({}) order by n desc"
    export(project, select.format(10), partition_by="k", mode=mode)
    export(project, select.format(400_000), partition_by="k", mode=mode)
    for path in (project / "out/m").rglob("*.parquet"):
        assert pandas.read_parquet(path, columns=["n"]).n.is_monotonic_decreasing


def test_a_new_order_alone_writes_its_partition_again(project):
    config = {"path": "out/m", "partition_by": ["k"], "format": "csv"}
    project.write(exported("select id, k from 'in.csv' order by score", config))
    project.write({"in.csv": "id,k,score\n1,a,1\n2,a,2\n3,b,3\n"}).build()
    run = project.write({"in.csv": "id,k,score\n1,a,2\n2,a,1\n3,b,0\n"}).build()
    assert run.nodes["m -> out/m"]["rows"] == 2
    assert next((project / "out/m/k=a").iterdir()).read_text() == "id\n2\n1\n"


@pytest.mark.parametrize("name", ["m.parquet", "m.jsonl"])
def test_a_merge_erases_no_column_that_was_added_to_the_file(project, name):
    export(project, "select 1 as id", path=name, mode="merge", key="id")
    duckdb.execute(f"copy (select 1 as id, 'kept' as note) to '{project / name}'")
    assert '"note"' in export(project, "select 2 as id", 1, path=name, mode="merge", key="id").err
    assert project.rows(f"from '{name}'") == [(1, "kept")]


@pytest.mark.parametrize("path", ["lake/t", "lake/t/*/*.parquet", "lake/t/k=1", "lake"])
@pytest.mark.parametrize(
    ("log", "format"),
    [(f"_delta_log/{0:020}.json", "Delta Lake"), (".hoodie/hoodie.properties", "Hudi"),
     ("metadata/v1.metadata.json", "Iceberg")],
)  # fmt: skip
def test_the_files_of_a_table_format_are_not_read_as_its_rows(project, path, log, format):
    project.write({f"lake/t/{log}": "{}", "lake/t/k=1/a.parquet": b""})
    duckdb.execute(f"copy (select 1 as id) to '{project / 'lake/t/k=1/a.parquet'}'")
    message = f"lake/t is a table of {format}"
    assert message in project.run("query", f"from '{path}'", code=1).err
    assert message in project.write({"models/m.sql": f"{TABLE} from '{path}'"}).build(code=1).err
    assert project.rows("select id from 'lake/t/k=1/a.parquet'") == [(1,)]


def test_intervals_as_text_are_not_appended_beside_files_that_have_them_as_intervals(project):
    select = "select range as id, to_days(range::int) as i from range({})"
    export(project, select.format(2), mode="append")
    marker = project / "out/.m.duckflow/marker"
    marker.write_text(marker.read_text().replace(":text", ""))  # As version 0.1 has it.
    assert "Move those files away" in export(project, select.format(3), 1, mode="append").err
    for path in (project / "out/m").iterdir():
        path.unlink()
    for count in (3, 4):
        export(project, select.format(count), mode="append")
    assert sorted(pandas.read_parquet(project / "out/m").i) == ["2 days", "3 days"]
