"""Past each limit in docs/limits.md, the refusal is clear and needs little time and memory."""

import gzip
import io
import json
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from one_source import read

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
# From 3.14 on, Python's parser gets to the end of the nesting, and finds the missing brackets.
TOO_DEEP = "nested too deeply" if sys.version_info < (3, 14) else "Expecting ',' delimiter"
MB = 1 << 20
MODEL = {"models/m.sql": "select 1 as x"}


def packed(megabytes):
    return gzip.compress(b"1\n" * (MB // 2)) * megabytes


def archive_of_packed_files():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in "ab":
            archive.writestr(f"{name}.csv.gz", packed(130))
    return data.getvalue()


def sheet_with_a_stray_cell():
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1048576"] = "id", " "
    book.save(data)
    return data.getvalue()


def wide_parquet():
    data = io.BytesIO()
    pq.write_table(pa.table({f"c{n}": [1] for n in range(20_001)}), data)
    return data.getvalue()


def aliases(first, levels):
    lines = (f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(levels))
    return f"a0: &a0 {first}\n" + "".join(lines)


def records(depth):
    record = '{"name": "x", "type": "RECORD", "fields": ['
    return "[" + record * depth + '{"name": "x", "type": "INT64"}' + "]}" * depth + "]"


def refusal(project, *command):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    project.write({"profiles.yml": "p: {outputs: {dev: {threads: 1, settings: {threads: 2}}}}"})
    process = project.spawn(*command, preexec_fn=cap)
    said = process.communicate()[1]
    assert process.returncode in (1, 2)
    assert "Traceback" not in said
    return said


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("line.csv", lambda: b"x" * 130 * MB, "limit of 64 MB"),
        ("wide.csv", lambda: b"a," * 20_000 + b"a\n", "limit is 20,000"),
        ("padded.csv", lambda: b"a,b\n" + (b"1" + b"," * 30_000 + b"\n") * 3, "limit is 20,000"),
        ("wide.parquet", wide_parquet, "limit is 20,000"),
        ("keys.jsonl", lambda: "".join(f'{{"{n}":1}}\n' for n in range(20_001)), "limit is 20,000"),
        ("long.jsonl", lambda: b'{"a":1}\n{"a":"' + b"x" * 40 * MB + b'"}\n', "limit of 16 MB"),
        ("deep.json", lambda: '[{"a":' + "[" * 10_000 + "1}]", TOO_DEEP),
        ("bomb.csv.gz", lambda: packed(260), "limit of 256 MB"),
        ("bombs.zip", archive_of_packed_files, "limit of 256 MB"),
        ("stray.xlsx", sheet_with_a_stray_cell, "reaches to XFD1048576"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_data(project, name, content, words):
    table = {"name": "t", "path": name} | ({"member": "*"} if name.endswith(".zip") else {})
    sources = {"sources": [{"name": "raw", "tables": [table]}]}
    said = refusal(project.write({name: content(), "models/s.yml": sources}), "build")
    assert f"{name}:" in said
    assert words in said


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("models/p.yml", aliases("1", 12), "more than 5,000,000 values"),
        ("models/p.yml", aliases("x" * 100_000, 6), "more than 5,000,000 values"),
        ("models/p.yml", "models: &a [*a]", "holds itself"),
        ("models/p.yml", "models: " + "[" * 600 + "]" * 600, "more than 100 deep"),
        ("schemas/m.json", records(16), "more than 15 deep"),
        ("schemas/m.json", records(10_000), "more than 15 deep"),
        ("schemas/m.json", records(9).replace('"fields', '"mode": "REPEATED", "fields'), "8 deep"),
        ("models/m.sql", "select 1" + "+1" * 50_000, "more than 1,000 deep"),
    ],
    ids=range(8),
)
def test_projects(project, name, content, words):
    said = refusal(project.write(MODEL | {name: content}), "build")
    assert f"{name}:" in said
    assert words in said


def test_a_query(project):
    assert "more than 1,000 deep" in refusal(project, "query", "select 1" + "+1" * 60_000)


def test_formats_alone_do_not_make_a_sheet_large(project):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "id", 1
    book.active["XFD1048576"].number_format = "0.00"
    book.save(project / "t.xlsx")
    assert project.rows("from 't.xlsx'") == [(1,)]


def test_objects_with_very_many_fields_stay_json(project):
    wide = {f"a{n}": {f"b{m}": 1 for m in range(40)} for n in range(40)}
    project.write({"t.json": [{"id": 1, "wide": wide}]})
    assert project.types("'t.json'") == {"id": "BIGINT", "wide": "JSON"}


def test_records_as_deep_as_the_limit_are_read(project):
    record = '{"X":' * 16 + "7" + "}" * 16
    assert read(project, {"t.jsonl": record}, {"x": json.loads(records(15))[0]}) == [
        ("{'x': " * 15 + "7" + "}" * 15,)
    ]
