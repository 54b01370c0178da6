"""Files that are large enough to be read where they are, or in pieces."""

import csv
import io
import os
import signal
import sys
import time

import duckdb
import pytest
from one_source import lay_out

from duckflow.ingest.column_types import rules
from duckflow.sources import files

ROWS = 100_000
PROSE = 'They said "yes, we can", and left.\n' * 60
LIKE_ROWS = "1,2\n" * 500  # Each line within the quotes could be a row.


def with_quoted_breaks(project, body, last="", **options):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([["id", "body"], *enumerate([body] * ROWS)])
    lay_out(project, text.getvalue() + last, **options)
    settings = {"memory_limit": "200MB", "threads": 2}
    project.write({"profiles.yml": {"p": {"outputs": {"dev": {"settings": settings}}}}})
    model = "select id, length(body) as size, row_number() over () - 1 as place from raw.t"
    project.write({"models/m.sql": "{{ config(materialized='table') }}" + model}).build()
    found = project.rows("select count(*), min(size), max(size), bool_and(id = place) from m")
    assert found == [(ROWS, len(body), len(body), True)]
    assert project.rows("select count(*) from raw.t") == [(ROWS,)]
    [(view,)] = project.rows("select sql from duckdb_views() where view_name = 't'")
    return view


def test_long_texts_need_less_memory_than_their_file_and_no_copy(project):
    assert "t.csv" in with_quoted_breaks(project, PROSE)


def test_texts_that_would_mislead_duckdb_are_copied(project):
    assert "t.csv" not in with_quoted_breaks(project, LIKE_ROWS)


def test_long_texts_with_a_bad_row_need_less_memory_than_their_file(project):
    with_quoted_breaks(project, PROSE, "1,2,3\n", on_bad_rows="quarantine")
    assert project.rows("select line from raw.t__quarantine") == [(ROWS * 61 + 2,)]


def test_a_file_with_bad_values_in_one_column_is_read_where_it_is(project, monkeypatch):
    monkeypatch.setattr(files, "IN_PLACE_BYTES", 0)
    text = 'Prices\r\n\r\nid,name,price\r\n1,a,n/a\r\n2,b,"1,200.50"\r\n3,c,\r\n4,d,1.234\r\n\r\n'
    columns = {"id": "INT64", "name": "STRING", "price": "NUMERIC(9,2)"}
    lay_out(project, text, columns, on_bad_rows="quarantine")
    project.build()
    assert project.texts("raw.t") == [("2", "b", "1200.50"), ("3", "c", None)]
    bad = project.rows("select line, record from raw.t__quarantine")
    assert bad == [(4, "1,a,n/a"), (7, "4,d,1.234")]

    before = (path := project / "data/t.csv").stat()
    path.write_bytes(text.replace("id,name", "name,id").encode())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with (
        duckdb.connect(project / "warehouse.duckdb", read_only=True) as other_client,
        pytest.raises(duckdb.Error, match="has changed since it was checked"),
    ):
        other_client.execute("from raw.t").fetchall()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_checking_of_a_file(project, monkeypatch):
    waits = []

    def slow_layout(*_):
        signal.raise_signal(signal.SIGINT)
        while len(waits) < 3_000:
            waits.append(time.sleep(0.01))

    monkeypatch.setattr(rules, "read_layout", slow_layout)
    lay_out(project, "id\n1\n")
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        project.build(code=130)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert len(waits) < 3_000
