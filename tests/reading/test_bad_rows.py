import pytest
from one_source import lay_out, read, refusal

SCHEMA = {"id": "INTEGER", "name": "STRING"}
MIXED = 'Title\n\nid,name\n1,"A\nnn"\nx,Cy\n\n3,a,b\n2,Bob\n4,"open\n5,Eve\n'


def test_bad_rows_are_listed_with_their_lines_and_counted(project):
    said = refusal(project, MIXED, SCHEMA)
    assert 'data/t.csv:6: id: "x" is not an INTEGER' in said
    assert "data/t.csv:8: has 3 fields, not 2" in said
    assert "data/t.csv:10: a quote is not closed" in said
    assert "3 bad rows" in said


def test_only_the_first_few_are_listed(project):
    said = refusal(project, "id,name\n" + "x,y\n" * 1200, SCHEMA)
    assert said.count("is not an INTEGER") == 5
    assert "1,200 bad rows" in said


def test_the_line_is_right_deep_in_a_large_file(project):
    rows = "".join(f'{n},"two\r\nlines"\r\n' for n in range(80_000))
    assert "t.csv:160002: id" in refusal(project, f"id,name\r\n{rows}1.5,x\r\n{rows}", SCHEMA)


def test_quarantine_keeps_every_record_on_one_side_or_the_other(project):
    assert [row[0] for row in read(project, MIXED, SCHEMA, on_bad_rows="quarantine")] == [
        "1",
        "2",
        "5",
    ]
    assert project.rows("select file, line, record from raw.t__quarantine") == [
        ("data/t.csv", 6, "x,Cy"),
        ("data/t.csv", 8, "3,a,b"),
        ("data/t.csv", 10, '4,"open'),
    ]
    assert project.build().nodes["raw.t"]["notes"] == ["3 bad rows of 6 in raw.t__quarantine"]


def test_a_model_can_read_the_quarantine_and_follows_it(project):
    project.write(
        {"models/bad.sql": "{{ config(materialized='table') }} select line from raw.t__quarantine"}
    )
    read(project, {"a.csv": "id,name\n1,Ann\n"}, SCHEMA, on_bad_rows="quarantine")
    assert project.rows("from bad") == []
    project.write({"data/b.csv": "id,name\n2,Bob\nx,Cy\n"}).build()
    assert project.rows("from bad") == [(3,)]


@pytest.mark.parametrize(("limit", "code"), [(3, 0), (2, 1), ("50%", 0), ("49.9%", 1)])
def test_max_bad_rows(project, limit, code):
    lay_out(project, MIXED, SCHEMA, on_bad_rows="quarantine", max_bad_rows=limit)
    assert ("max_bad_rows" in project.build(code=code).err) == bool(code)


def test_the_limit_counts_the_files_of_earlier_builds(project):
    read(
        project, {"a.csv": "id,name\n1,a\nx,b\n"}, SCHEMA, on_bad_rows="quarantine", max_bad_rows=1
    )
    project.write({"data/b.csv": "id,name\n2,a\ny,b\n"}).build(code=1)


@pytest.mark.parametrize("rows", ["x,a\ny,b\n", "1,a,b\n"])
def test_a_file_of_nothing_but_bad_rows_fails(project, rows):
    files = {"a.csv": "id,name\n1,Ann\n", "b.csv": f"id,name\n{rows}"}
    assert "every row of data/b.csv is bad" in refusal(
        project, files, SCHEMA, on_bad_rows="quarantine"
    )


def test_a_bad_file_leaves_the_last_good_rows(project):
    read(project, "id,name\n1,Ann\n", SCHEMA)
    project.write({"models/m.sql": "{{ config(materialized='table') }} from raw.t"}).build()
    run = project.write({"data/t.csv": "id,name\nx,Ann\n"}).build(code=1)
    assert run.statuses == {"raw.t": "failed", "m": "skipped"}
    assert project.rows("from m") == [(1, "Ann")]
