"""Every kind of source follows the same rules, and each row keeps the file that it came from."""

import json
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import duckdb
import pytest
from one_source import parquet, workbook

from duckflow.core.columns import Column
from duckflow.core.project import Target
from duckflow.core.settings.reading import ReadOptions
from duckflow.engines.duckdb.read_only import ReadOnlySession
from duckflow.ingest.fast_paths import csv_scans, json_validation
from duckflow.ingest.file_reader import read
from duckflow.ingest.inputs import find_files

VALUES = ["1.5", "n/a", "x", "2"]
SCHEMA = [{"name": "v", "type": "NUMERIC(4,1)"}]
ORIGINS = {
    "csv": {"path": "t.csv"},
    "parquet": {"path": "t.parquet"},
    "python": {"python": "t.py:rows"},
    "table": {"table": "other.t"},
}


@pytest.fixture(params=ORIGINS)
def source(request, project):
    """Writes a source with these settings over the same values."""
    with duckdb.connect(project / "other.duckdb") as db:
        db.execute(f"create table t as select unnest({VALUES}) as v")
    attach = [{"alias": "other", "path": "other.duckdb"}]
    project.write(
        {
            "profiles.yml": {"p": {"outputs": {"dev": {"attach": attach}}}},
            "t.csv": "\n".join(["v", *VALUES]),
            "t.parquet": parquet(v=VALUES),
            "t.py": f"def rows(): return [{{'v': v}} for v in {VALUES}]",
        }
    )

    def write(schema=SCHEMA, **settings):
        table = {"name": "t", **ORIGINS[request.param], **settings}
        sources = {"sources": [{"name": "raw", "tables": [table]}]}
        return project.write({"models/s.yml": sources, "schemas/raw.t.json": schema})

    return write


@pytest.mark.parametrize("settings", [{}, {"on_bad_rows": "fail"}])
def test_a_bad_value_is_named_alike(source, settings):
    error = source(null_values=["n/a"], **settings).build(code=1).err
    assert 'v: "x" is not a NUMERIC(4,1)' in error and "n/a" not in error


def test_null_words_quarantine_and_missing_columns(source):
    schema = [*SCHEMA, {"name": "absent", "type": "DATE"}]
    settings = {"null_values": ["n/a"], "on_bad_rows": "quarantine"}
    assert 'has no column "absent"' in source(schema, **settings).build(code=1).err
    project = source(schema, missing_columns="null", **settings)
    project.build()
    assert project.texts("raw.t") == [("1.5", None), (None, None), ("2.0", None)]
    assert project.rows("select reason from raw.t__quarantine") == [
        ('v: "x" is not a NUMERIC(4,1)',)
    ]
    assert "more than `max_bad_rows`" in source(max_bad_rows=0, **settings).build(code=1).err


def content(kind, number):
    values = [str(number)] * (number + 1)
    if kind == "parquet":
        return parquet(v=values)
    if kind == "xlsx":
        return workbook(data=[["v"], *zip(values)])
    if kind == "jsonl":
        return "\n".join(json.dumps({"v": int(value)}) for value in values).encode()
    more = {"csv": [], "bad.csv": ["x"], "malformed.csv": ["1,2"], "many.csv": []}[kind]
    return "\n".join(["v", *values, *more]).encode()


@pytest.mark.parametrize(
    "kind", ["csv", "bad.csv", "malformed.csv", "many.csv", "jsonl", "parquet", "xlsx"]
)
def test_each_row_keeps_its_file(tmp_path, kind):
    (scratch := tmp_path / "scratch").mkdir()
    for number in range(3):
        (tmp_path / f"{number}.{kind}").write_bytes(content(kind, number))
    options = ReadOptions(on_bad_rows="quarantine")
    with (
        closing(ReadOnlySession(Target(), Path(), print)) as session,
        patch.object(csv_scans, "MOST_IN_PLACE", 1 if kind == "many.csv" else 400),
        patch.object(json_validation, "_WORTH_VALIDATING_BYTES", 0),
    ):
        files = find_files(tmp_path, f"*.{kind}")
        reading = read(session, files, options, [Column("v", "BIGINT")], scratch)
        expected = [(n, f"{n}.{kind}") for n in range(3) for _ in range(n + 1)]
        assert session.rows(reading.select_with_file("file")) == expected
        assert session.rows(reading.select) == [(n,) for n, _ in expected]
    counts = {label: n for part in reading.parts for label, n in part.rows_by_file.items()}
    assert counts == {f"{n}.{kind}": n + 1 for n in range(3)}
