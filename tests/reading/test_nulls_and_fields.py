"""`null_values` and the fields of records, on each route that a value can take."""

import json

import pytest
from one_source import lay_out, parquet, read, refusal, workbook

from duckflow.ingest.fast_paths import json_validation

SPELLINGS = ["-999", "-999.0", "-9.99e2", "(999)", "999-", "−999", " -0999.00 ", "-99900E-2"]


def record(mode="NULLABLE", **fields):
    entries = [
        {"name": name, **(kind if isinstance(kind, dict) else {"type": kind})}
        for name, kind in fields.items()
    ]
    return {"type": "RECORD", "mode": mode, "fields": entries}


def lines(*records):
    return "\n".join(map(json.dumps, records))


def in_format(kind, **columns):
    rows = list(zip(*columns.values(), strict=True))
    contents = {
        "csv": lambda: "\n".join(",".join(row) for row in [columns, *rows]),
        "jsonl": lambda: lines(*(dict(zip(columns, row, strict=True)) for row in rows)),
        "xlsx": lambda: workbook(data=[list(columns), *rows]),
        "parquet": lambda: parquet(**columns),
    }
    return {f"t.{kind}": contents[kind]()}


@pytest.fixture(params=["checked", "fast"])
def json_route(request, monkeypatch):
    if request.param == "fast":
        monkeypatch.setattr(json_validation, "_WORTH_VALIDATING_BYTES", 0)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize("schema", [None, {"version": "STRING"}])
def test_other_spellings_of_a_number_stay_in_a_text_column(project, kind, schema):
    files = in_format(kind, version=["1.10", "1.1", "1.2.3", "11"])
    assert read(project, files, schema, null_values=[1.1]) == [("1.10",), (None,), ("1.2.3",), ("11",)]  # fmt: skip


@pytest.mark.parametrize("kind", ["csv", "jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize("type", ["INT64", "NUMERIC(3,1)", "FLOAT"])
def test_every_spelling_of_a_number_matches_in_a_number_column(project, kind, type):
    lay_out(project, in_format(kind, n=[*SPELLINGS, "-99"]), {"n": type}, null_values=[-999])
    project.build()
    assert project.rows("select n::int from raw.t") == [(None,)] * len(SPELLINGS) + [(-99,)]


def test_a_null_number_does_not_change_the_inferred_type(project):
    files = in_format("csv", n=[*SPELLINGS, "999"], only=["-999.0"] * 9)
    assert read(project, files, null_values=[-999]) == [(None, None)] * 8 + [("999", None)]
    assert project.types("raw.t") == {"n": "BIGINT", "only": "BIGINT"}


def test_a_neighbour_is_another_number_unless_it_is_the_same_float(project):
    near = "-99.900000000000006"
    schema = {"exact": "NUMERIC(20,15)", "float": "FLOAT"}
    for odd in "", "(1),(1)\n":  # With this row no column is plain.
        rows = read(project, f"exact,float\n{near},{near}\n{odd}", schema, null_values=[-99.9])
        assert rows[0] == (near, None)


def test_a_required_number_in_another_spelling_is_a_bad_row(project):
    schema = {"n": {"type": "NUMERIC(9,2)", "mode": "REQUIRED"}}
    assert "t.csv:3" in refusal(project, "n\n1\n-999.00\n", schema, null_values=[-999])


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("schema", [None, {"id": "STRING", "n": "INT64", "city": "STRING"}])
def test_null_values_in_the_names_of_folders(project, kind, schema):
    [(name, content)] = in_format(kind, id=["x"]).items()
    folders = ["n=-999.0/city=NA", "n=7/city=-999.0", "n=8/city=-999", "n=NA/city=Oslo"]
    read(project, {f"{f}/{name}": content for f in folders}, schema, null_values=["NA", -999])
    assert project.rows("select n, city from raw.t order by all") == [
        (7, "-999.0"), (8, None), (None, "Oslo"), (None, None),
    ]  # fmt: skip


@pytest.mark.parametrize("has_schema", [False, True])
@pytest.mark.usefixtures("json_route")
def test_null_values_inside_json_records_and_lists(project, has_schema):
    text = lines(
        {"r": {"n": 1, "s": "a", "l": [2]}},
        {"r": {"n": -999, "s": "-999.0", "l": [3]}},
        {"r": {"n": 4, "s": "NA", "l": [5]}},
        {"r": {"n": "NA", "s": "b", "l": [-999.0, 6]}},
        {"r": "NA"},
    )
    schema = {"r": record(n="INT64", s="STRING", l={"type": "INT64", "mode": "REPEATED"})}
    lay_out(project, {"t.jsonl": text}, schema if has_schema else None, null_values=["NA", -999])
    project.build()
    assert project.rows("select r.n, r.s, r.l from raw.t") == [
        (1, "a", [2]), (None, "-999.0", [3]), (4, None, [5]), (None, "b", [None, 6]), (None,) * 3,
    ]  # fmt: skip


def test_null_values_inside_parquet_records_and_lists(project):
    files = {"t.parquet": parquet(r=[{"s": "NA", "l": [-999.0, 1.5]}, None])}
    assert read(project, files, null_values=["NA", -999]) == [("{'s': NULL, 'l': [NULL, 1.5]}",), (None,)]  # fmt: skip


ADDRESS = {"city": "Oslo", "lines": [{"street": "High"}]}
ADDRESSES = {
    "t.jsonl": lines({"a": ADDRESS}),
    "t.json": json.dumps([{"a": ADDRESS}], indent=1),
    "t.parquet": parquet(a=[ADDRESS]),
    "t.csv": 'a\n"' + json.dumps(ADDRESS).replace('"', '""') + '"\n',
}


@pytest.mark.parametrize("name", ADDRESSES)
def test_a_misspelt_field_is_treated_as_a_misspelt_column(project, name):
    schema = {"a": record(city="STRING", lines=record("REPEATED", stret="STRING"))}
    error = refusal(project, {name: ADDRESSES[name]}, schema)
    assert f'{name}: has no field "a.lines.stret"; did you mean "street"?' in error
    lay_out(project, {}, schema, missing_columns="null")
    assert "new field a.lines.street" in project.run("build").err
    assert project.rows("select a.city, a.lines[1].stret from raw.t") == [("Oslo", None)]


@pytest.mark.usefixtures("json_route")
def test_one_record_of_each_file_must_have_the_field(project):
    schema = {"a": record(city="STRING", zip="STRING")}
    usual = [{"a": {"city": "Oslo"}}] * 4_000
    files = {"1.jsonl": lines(*usual, {"a": {"ZIP": "1"}}), "2.jsonl": lines({"a": None})}
    assert len(read(project, files, schema)) == 4_002
    assert '3.jsonl: has no field "a.zip"' in refusal(project, {"3.jsonl": lines(*usual)}, schema)


@pytest.mark.parametrize("value", ["{'city': 'Oslo'}", """'{"city": "Oslo"}'::json"""])
def test_a_misspelt_field_in_the_schema_of_a_model(project, value):
    schema = [{"name": "a", **record(citty="STRING")}]
    project.write({"models/m.sql": f"select {value} as a", "schemas/m.json": schema})
    assert 'field "a.citty" is not in the result; did you mean "city"?' in project.build(code=1).err
