"""A replaced file keeps its owner, group and mode."""

import os
import stat
import subprocess
import sys

import duckdb
import pytest
from connecting import exported

from duckflow.core.disk import atomic
from duckflow.engines import locks

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no such modes")
OTHER = (4321, 8765) if os.name == "posix" and os.geteuid() == 0 else (-1, -1)


def restrict(*paths):
    for path in paths:
        os.chown(path, *OTHER)
        path.chmod(0o750 if path.is_dir() else 0o640)
    return {access(path) for path in paths}


def access(path):
    found = path.stat()
    return found.st_uid, found.st_gid, stat.filemode(found.st_mode)


@pytest.mark.parametrize("mode", ["overwrite", "append"])
@pytest.mark.parametrize(
    "settings", [{"path": "out/m.csv"}, {"path": "out/m", "partition_by": "k"}]
)
def test_exports(project, settings, mode):
    def build(count):
        select = f"select range as k, {count} as v from range({count})"
        project.write(exported(select, {**settings, "mode": mode})).build()
        return [top := project / settings["path"], *top.rglob("*")]

    before = restrict(*build(1))
    assert {access(path) for path in build(2)} == before


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.json"])
def test_the_output_of_a_query_also_through_a_link(project, name):
    before = restrict(project.write({name: "old"}) / name)
    (project / f"link-{name}").symlink_to(name)
    project.run("query", "select 1 as n", "-o", f"link-{name}")
    assert ({access(project / name)}, project.rows(f"from '{name}'")) == (before, [(1,)])


def test_a_draft_is_private(tmp_path):
    with atomic.replacing(tmp_path / "secret") as draft:
        draft.write_text("new")
        assert access(draft.parent)[2] == "drwx------"


def test_a_group_that_cannot_be_kept_is_refused(tmp_path, monkeypatch):
    if OTHER == (-1, -1):
        pytest.skip("only root can set this up")
    (path := tmp_path / "secret").write_text("old")
    restrict(path)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    with pytest.raises(PermissionError, match="the same group"):
        atomic.write_atomically(path, b"new")
    assert path.read_text() == "old"


def test_a_build_on_a_copy_whatever_the_clock_says(project):
    project.write(exported("select 1 as v")).build()
    before = restrict(database := project / "warehouse.duckdb")
    os.utime(database, (2**32, 2**32))
    code = f"import duckdb; c = duckdb.connect({str(database)!r}, read_only=True); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as reader:
        reader.stdout.readline()
        assert "on a copy" in project.write(exported("select 2 as v")).build().err
        reader.communicate(b"\n")
    assert ({access(database)}, project.rows("from m")) == (before, [(2,)])


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_copy_that_a_kill_left_is_moved_in_or_reported(project, monkeypatch, is_changed):
    project.write(exported("select 1 as v")).build()
    database = project / "warehouse.duckdb"
    with duckdb.connect(database) as db:  # With a log, the move takes two steps.
        db.execute("pragma disable_checkpoint_on_shutdown; create table logged as select 1")
    copy = locks.WorkingCopy.make(database)
    with duckdb.connect(copy.path) as db:
        db.execute("create table built as select 2")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(locks, "_move_in", sys.exit)
        copy.replace_original()
    if is_changed:
        with duckdb.connect(database) as db:
            db.execute("create table later as select 3")
        assert ".warehouse.duckdb.ready" in project.run("build", code=None).err
        locks.beside(database, "ready").replace(database)
    project.build()
    assert project.rows("from logged, built") == [(1, 2)]
