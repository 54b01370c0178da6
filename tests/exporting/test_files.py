import json
import os
import shutil

import duckdb
import pandas
import polars
import pyarrow.parquet as pq
import pytest
from harness import TABLE, Folder

from duckflow.core.disk import atomic
from duckflow.exports.destinations.files import folder, partitions


@pytest.fixture(
    autouse=True, params=[0, partitions.LARGE_PARTITION_ROWS], ids=["each by itself", "in one copy"]
)
def either_way_of_writing_partitions(request, monkeypatch):
    monkeypatch.setattr(partitions, "LARGE_PARTITION_ROWS", request.param)


ROWS = [(1, "a", "x"), (2, "b", "y"), (3, "b", None)]


def export(project, rows=ROWS, code=0, args=(), **settings):
    values = ", ".join(str(row).replace("None", "null") for row in rows or ROWS)
    project.write(
        {
            "models/m.sql": TABLE
            + f"select id, k, v::varchar as v from (values {values}) t(id, k, v) where {bool(rows)}",
            "models/p.yml": {
                "models": [{"name": "m", "exports": [{"name": "e", "path": "out/m", **settings}]}]
            },
        }
    )
    return project.build(*args, code=code)


def published(project, path="out/m"):
    return project.rows(f"select id, k, v from '{path}' order by all")


def listing(project):
    return sorted(
        path.relative_to(project / "out/m").as_posix() for path in (project / "out/m").rglob("*.*")
    )


READERS = {
    "duckdb": lambda path: duckdb.execute(f"from '{path}/**/*.parquet'").df(),
    "pyarrow": lambda path: pq.read_table(path).to_pandas(),
    "polars": lambda path: polars.read_parquet(path).to_pandas(),
    "pandas": pandas.read_parquet,
}


@pytest.mark.parametrize("keys", [[], ["k"], ["k", "id"]])
def test_every_reader_gets_the_rows_and_an_empty_export_has_its_columns(project, keys):
    export(project, [(1, "a/b c", "x"), (2, "é%=", "y")], partition_by=keys)
    for read in READERS.values():
        assert sorted(read(project / "out/m")[["id", "k", "v"]].values.tolist()) == [
            [1, "a/b c", "x"],
            [2, "é%=", "y"],
        ]
    export(project, [], partition_by=keys)
    for read in READERS.values():
        frame = read(project / "out/m")
        assert (list(frame.columns), len(frame)) == (["id", "k", "v"], 0)


@pytest.mark.parametrize(
    "name", ["m.parquet", "m.csv", "m.tsv", "m.json", "m.jsonl", "m.csv.gz", "m.jsonl.zst"]
)
@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("overwrite", [(2, "c", "z"), (3, "b", None)]),
        ("merge", [(1, "a", "x"), (2, "c", "z"), (3, "b", None)]),
        ("append", [(1, "a", "x"), (2, "b", "y"), (2, "c", "z"), (3, "b", None)]),
    ],
)
def test_formats_and_modes_of_one_file(project, name, mode, expected):
    settings = {"path": f"out/{name}", "mode": mode, **({"key": "id"} if mode == "merge" else {})}
    export(project, **settings)
    export(project, [(2, "c", "z"), (3, "b", None)], **settings)
    assert published(project, f"out/{name}") == expected


def test_only_changed_partitions_are_written_and_under_new_names(project):
    export(project, [*ROWS, (4, "gone", "x"), (5, None, "x")], partition_by=["k"])
    before = listing(project)
    run = export(project, [(1, "a", "x"), (2, "b", "changed"), (5, None, "y")], partition_by=["k"])
    assert run.nodes["e"]["rows"] == 2
    assert [name.split("/")[0] for name in set(before) & set(listing(project))] == ["k=a"]
    assert not (project / "out/m/k=gone").exists()
    assert published(project) == [(1, "a", "x"), (2, "b", "changed"), (5, None, "y")]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_merge_moves_a_row_between_partitions(project, format):
    settings = {"mode": "merge", "key": ["id"], "partition_by": ["k"], "format": format}
    export(project, **settings)
    export(project, [(1, "c", "z")], **settings)
    assert published(project) == [(1, "c", "z"), *ROWS[1:]]
    assert (
        "several rows have the key"
        in export(project, [(1, "c", "y"), (1, "c", "z")], code=1, **settings).err
    )


def test_append_counts_equal_rows_and_remembers_what_readers_took_away(project):
    export(project, ROWS[:2], mode="append", partition_by=["k"])
    shutil.rmtree(project / "out/m/k=a")
    (project / "warehouse.duckdb").unlink()
    run = export(project, [*ROWS, ROWS[1]], mode="append", partition_by=["k"])
    assert (run.nodes["e"]["status"], run.nodes["e"]["rows"]) == ("appended", 2)
    assert published(project) == [ROWS[1], ROWS[1], ROWS[2]]
    assert (
        export(project, mode="append", partition_by=["k"], args=["--full-refresh"]).statuses["e"]
        == "unchanged"
    )


def test_append_does_not_send_again_after_the_folder_was_emptied(project):
    export(project, ROWS[:1], mode="append")
    for path in (project / "out/m").iterdir():
        path.unlink()
    export(project, mode="append")
    assert published(project) == ROWS[1:]


def test_error_ignore_where_and_protect_from_empty(project):
    export(project, mode="error", where="k = 'b'")
    assert project.build().ran == {}
    export(project, ROWS[:2], mode="error", code=1)
    assert export(project, ROWS[:1], mode="ignore").statuses["e"] == "unchanged"
    assert "protect_from_empty" in export(project, [], protect_from_empty=True, code=1).err
    assert published(project) == ROWS[1:]


@pytest.mark.parametrize("key", ["007", "1.50", "1e3", "2026-1-5", "01/02/2026", "TRUE"])
def test_a_key_that_readers_would_retype_is_refused(project, key):
    assert (
        f'k has the value "{key}"' in export(project, [(1, key, "x")], partition_by="k", code=1).err
    )
    assert not (project / "out/m").exists()
    export(project, [(1, key, "x")], partition_by="k", ambiguous_keys="allow")


def test_a_sum_of_integers_is_not_written_as_a_float(project):
    config = "{{ config(exports=[{'path': 'n.parquet'}]) }}"
    project.write(
        {"models/m.sql": config + "select sum(9007199254740993) as n, [sum(1)] as l"}
    ).build()
    assert pq.read_table(project / "n.parquet").to_pylist() == [{"n": 9007199254740993, "l": [1]}]


@pytest.mark.parametrize("path", ["out/m", "out/m/mine.csv"])
def test_files_that_it_did_not_write_are_never_replaced(project, path):
    project.write({"out/m/mine.csv": "mine"})
    assert "did not write it" in export(project, path=path, code=1).err
    assert listing(project) == ["mine.csv"]


def test_files_put_beside_its_own_stay(project, tmp_path):
    export(project, partition_by=["k"])
    project.write({"out/m/k=a/README.md": "mine"})
    (project / "out/m/link").symlink_to(tmp_path)
    export(project, ROWS[1:], partition_by=["k"])
    assert (project / "out/m/k=a/README.md").read_text() == "mine"
    assert os.readlink(project / "out/m/link") == str(tmp_path)


def test_one_target_or_project_cannot_overwrite_anothers(project, tmp_path):
    project.write(
        {"profiles.yml": "p: {outputs: {dev: {path: dev.duckdb}, prod: {path: prod.duckdb}}}"}
    )
    export(project, args=["--target", "prod"])
    assert 'written by the target "prod"' in export(project, ROWS[:1], code=1).err
    other = Folder(tmp_path / "other").write({"profiles.yml": "q: {outputs: {prod: {}}}"})
    assert "of the project" in export(other, path=str(project / "out/m"), code=1).err
    assert published(project) == ROWS


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_a_removed_or_altered_file_is_written_again(project, damage):
    export(project, partition_by=["k"])
    damage(next((project / "out/m/k=b").iterdir()))
    assert project.build().ran == {"e": "built"}
    assert published(project) == ROWS
    assert project.build().ran == {}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("can_exchange", [True, False])
@pytest.mark.parametrize("after_the_swap", [False, True])
@pytest.mark.parametrize(
    ("mode", "path"), [("overwrite", "out/m"), ("append", "out/m"), ("append", "out/m.csv")]
)
def test_a_stop_on_either_side_of_the_swap(
    project, monkeypatch, mode, path, after_the_swap, can_exchange
):
    if not can_exchange:
        monkeypatch.setattr(atomic, "exchange", lambda one, other: False)
    export(project, ROWS[:1], mode=mode, path=path)
    write = folder.write_atomically

    def stop(file, data, **options):
        is_announcement = len(json.loads(data)["generations"]) == 2
        if is_announcement:
            write(file, data, **options)
        if is_announcement != after_the_swap:
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(folder, "write_atomically", stop)
        export(project, mode=mode, path=path)
    assert published(project, path) == (ROWS if after_the_swap else ROWS[:1])
    project.build()
    assert published(project, path) == ROWS
