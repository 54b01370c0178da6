"""A source's options mean the same wherever its rows come from."""

import datetime
import json
import sqlite3
from contextlib import closing

import duckdb
import pytest
from one_source import lay_out, parquet, read, refusal, workbook

KINDS = ["jsonl", "xlsx", "parquet", "python", "sqlite", "duckdb"]


def rows_from(project, kind, columns, schema=None, **options):
    """The rows of a source of this kind that holds the `columns`."""
    rows = list(zip(*columns.values(), strict=True))
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    files = {
        "jsonl": lambda: "\n".join(map(json.dumps, records)),
        "xlsx": lambda: workbook(data=[list(columns), *rows]),
        "parquet": lambda: parquet(**columns),
    }
    if kind in files:
        return read(project, {f"t.{kind}": files[kind]()}, schema, **options)
    lay_out(project, {}, schema)
    if kind == "python":
        project.write({"given.py": f"def rows():\n    return {records}\n"})
        table = {"python": "given.py:rows"}
    else:
        table, path = {"table": "other.main.t"}, str(project / f"other.{kind}")
        attach = [{"alias": "other", "type": kind, "path": path}]
        project.write({"profiles.yml": {"shop": {"outputs": {"dev": {"attach": attach}}}}})
        store(kind, path, columns, rows)
    tables = [{"name": "t", **table, **options}]
    project.write({"models/sources.yml": {"sources": [{"name": "raw", "tables": tables}]}}).build()
    return project.texts("raw.t")


def store(kind, path, columns, rows):
    with closing({"sqlite": sqlite3, "duckdb": duckdb}[kind].connect(path)) as database:
        types = ["text" if isinstance(value, str) else "double" for value in rows[0]]
        database.execute(f"create table t ({', '.join(map('{} {}'.format, columns, types))})")
        database.executemany(f"insert into t values ({', '.join('?' * len(columns))})", rows)
        database.commit()


@pytest.mark.parametrize("kind", KINDS)
def test_decimal_null_values_and_timezone(project, kind):
    columns = {
        "a": [1.234, 5, -999],
        "b": ["1.234", "1,234", "NA"],
        "c": ["2026-07-01 12:00:00", "2026-01-01 12:00:00", "NA"],
    }
    schema = {"a": "FLOAT", "b": "FLOAT", "c": "TIMESTAMP"}
    options = {"decimal": ",", "null_values": ["NA", "-999.00"], "timezone": "Europe/Berlin"}
    assert rows_from(project, kind, columns, schema, **options) == [
        ("1.234", "1234.0", "2026-07-01 10:00:00+00"),
        ("5.0", "1.234", "2026-01-01 11:00:00+00"),
        (None, None, None),
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_without_a_schema(project, kind):
    columns = {"a": [1.234, -99.9], "b": ["x", "NA"]}
    rows = rows_from(project, kind, columns, decimal=",", null_values=["NA", -99.9])
    assert rows == [("1.234", "x"), (None, None)]


@pytest.mark.parametrize("kind", ["jsonl", "xlsx", "python", "sqlite"])
def test_numbers_among_texts_with_a_decimal_comma(project, kind):
    columns = {"a": [1.234] * 100 + ["3,5", 2.125]}  # More than a Python source's first batch.
    rows = rows_from(project, kind, columns, {"a": "FLOAT"}, decimal=",")
    assert rows == [("1.234",)] * 100 + [("3.5",), ("2.125",)]


def test_a_data_frame_before_texts_with_a_decimal_comma(project):
    lay_out(project, {}, {"a": "FLOAT"})
    table = {"name": "t", "python": "given.py:rows", "decimal": ","}
    code = "import pyarrow\ndef rows():\n    yield pyarrow.table({'a': [1.234]})\n    yield {'a': '3,5'}\n"
    project.write({"given.py": code, "models/sources.yml": {"sources": [{"name": "raw", "tables": [table]}]}}).build()  # fmt: skip
    assert project.texts("raw.t") == [("1.234",), ("3.5",)]


@pytest.mark.parametrize("kind", KINDS)
def test_quarantine_and_missing_columns(project, kind):
    options = {"on_bad_rows": "quarantine", "missing_columns": "null"}
    rows = rows_from(project, kind, {"a": ["1", "x"]}, {"a": "INT64", "b": "DATE"}, **options)
    assert rows == [("1", None)]
    assert len(project.texts("raw.t__quarantine")) == 1


def test_the_decimal_comma_holds_inside_a_record(project):
    fields = [{"name": name, "type": "FLOAT"} for name in "ab"]
    files = {"t.jsonl": '{"item": {"a": 1.234, "b": "1,234"}}'}
    rows = read(project, files, {"item": {"type": "RECORD", "fields": fields}}, decimal=",")
    assert rows == [("{'a': 1.234, 'b': 1.234}",)]


def test_too_many_places_after_a_decimal_comma_are_named_as_the_cause(project):
    said = refusal(project, "n;m\n1,255;a\n", {"n": "NUMERIC(9,2)", "m": "STRING"}, decimal=",")
    assert "it would have to be rounded" in said


def test_thousands_alone_under_a_decimal_comma(project):
    text = "n;host\n1.234;192.168.100.200\n2.345.678;192.168.100.201\n"
    rows = read(project, text, decimal=",")
    assert rows == [("1234", "192.168.100.200"), ("2345678", "192.168.100.201")]


@pytest.mark.parametrize("schema", [None, {"id": "INT64", "n": "NUMERIC(9,1)"}])
@pytest.mark.parametrize(
    "text",
    [
        "id,n\n1,-99.90\n2,1.5\n",
        "id,n\n1,  -99.9\n2,   1.5\n",
        "id;n\n1;-99,9\n2;1,5\n",
        'id,n\n1,"-99,9"\n2,"1,5"\n',
        "id,n\n1, -99.9 \n\n2,1.5\n",
    ],
)
def test_a_number_that_means_no_value_in_any_spelling(project, text, schema):
    options = {"decimal": ","} if '"' in text else {}
    assert read(project, text, schema, null_values=[-99.9], **options) == [
        ("1", None),
        ("2", "1.5"),
    ]


@pytest.mark.parametrize("schema", [None, {"n": "NUMERIC(9,3)"}])
@pytest.mark.parametrize(("other", "value"), [("3,25", 999_000), ("3.25", None)])
def test_the_column_settles_whether_a_number_is_the_one_that_means_no_value(project, schema, other, value):  # fmt: skip
    lay_out(project, f"k;n\na;999.000\nb;{other}\nc;999\n", schema, null_values=[999])
    project.build()
    assert project.rows("select n::double from raw.t") == [(value,), (3.25,), (None,)]


def test_a_code_is_not_the_number_that_it_looks_like(project):
    files = {"t.parquet": parquet(n=[0, 7], day=[datetime.date.max, None], f=[float("nan"), -1e30])}
    rows = read(project, files, null_values=["000", "007", "9999-12-31", "NaN", "-1e30"])
    assert rows == [("0", None, None), ("7", None, None)]


def test_a_required_number_may_not_be_one_that_means_no_value(project):
    schema = {"n": {"type": "INT64", "mode": "REQUIRED"}}
    assert "t.csv:3" in refusal(project, "n\n1\n-999\n", schema, null_values=[-999])


def test_empty_columns_of_a_sheet_without_a_header_keep_their_places(project):
    files = {"a.xlsx": workbook(a=[[1, None, "x"]]), "b.xlsx": workbook(b=[[None, "m", "y"]])}
    assert read(project, files, header=False) == [("1", None, "x"), (None, "m", "y")]
    schema = {"a": "INT64", "b": "STRING", "c": "STRING"}
    files["c.xlsx"] = workbook(margin=[[None, 3, "n", "z"]])
    assert read(project, files, schema, header=False) == [
        ("1", None, "x"), (None, "m", "y"), ("3", "n", "z"),
    ]  # fmt: skip


def test_durations_in_a_sheet_are_not_dates(project):
    spans = [datetime.timedelta(hours=hours) for hours in (2, 25.5, -3, 0)]
    rows = [[span, datetime.date(1901, 2, 3)] for span in spans]
    assert read(project, {"t.xlsx": workbook(data=[["span", "born"], *rows])}) == [
        (text, "1901-02-03") for text in ("02:00:00", "25:30:00", "-03:00:00", "00:00:00")
    ]


@pytest.mark.parametrize("kind", ["jsonl", "xlsx", "parquet", "python"])
def test_a_format_reads_a_whole_number(project, kind):
    schema = {"day": {"type": "DATE", "format": "%Y%d%m"}}
    assert rows_from(project, kind, {"day": [20260501]}, schema) == [("2026-01-05",)]


def test_a_format_that_says_utc_outweighs_the_timezone(project):
    schema = {"at": {"type": "TIMESTAMP", "format": "%Y-%m-%dT%H:%M:%SZ"}}
    rows = read(project, "at\n2026-07-01T12:00:00Z\n", schema, timezone="Europe/Berlin")
    assert rows == [("2026-07-01 12:00:00+00",)]


def test_options_that_cannot_be_followed_are_refused(project):
    files = {"t.jsonl": '{"a": 1}'}
    assert "`skip` is for CSV and workbooks" in refusal(project, files, skip=1)
    assert "`sheet` is for workbooks" in refusal(project, files, sheet="one")
    files = {"t.xlsx": workbook(data=[["a"], [datetime.date(2026, 1, 5)]])}
    assert "date cells" in refusal(project, files, {"a": {"type": "DATE", "format": "%Y-%d-%m"}})


def test_a_seed_with_column_types_takes_no_options(project):
    seed = {"name": "s", "config": {"column_types": {"a": "double"}, "decimal": ","}}
    project.write({"seeds/s.csv": "a\n1.234\n", "seeds/s.yml": {"seeds": [seed]}})
    assert "`decimal` is not for a seed" in project.build(code=2).err
