"""After any fault, each table and export is whole, the cause is named, and the next build is right.

DUCKFLOW_TEST_KILLS sets how many builds are killed.
"""

import os
import random
import shutil
import signal
import sys
import time
from contextlib import chdir

import duckdb
import pytest
from harness import TABLE, Folder

from duckflow.sources import files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and signals")
ROWS = 100  # In each file.
EXPORTS = [
    {"path": "out/all", "partition_by": ["k"]},
    {"path": "out/one.csv"},
    {"path": "out/merged", "mode": "merge", "key": ["id"]},
    {"path": "out/sent", "mode": "append", "key": ["id"]},
    {"table": "mart.sent", "mode": "append", "key": ["id"]},
]
CURRENT = [
    "m", "log", "(from s where dbt_valid_to is null)", "'out/all/*/*.parquet'", "'out/one.csv'",
    "'out/merged/*.parquet'",
]  # fmt: skip
APPENDED = ["'out/sent/*.parquet'", "mart.sent"]


class Shop(Folder):
    """Every row has the same `price`, so a mix of two versions shows."""

    def __init__(self, root):
        super().__init__(root)
        self.files, self.price, self._seen = 0, 1, {}
        tested = {"name": "id", "data_tests": ["unique"]}
        self.write(
            {
                "profiles.yml": "p: {outputs: {dev: {attach: [{alias: mart, path: mart.duckdb}]}}}",
                "models/p.yml": {
                    "models": [{"name": "m", "exports": EXPORTS, "columns": [tested]}]
                },
                "models/log.sql": "{{ config(materialized='incremental', unique_key='id') }} from m",
                "snapshots/s.sql": "{{ config(unique_key='id', strategy='check', check_cols='all') }} from m",
            }
        ).change(reprice=True)

    def change(self, reprice=False):
        ids = range(self.files * ROWS, (self.files + 1) * ROWS)
        self.files, self.price = self.files + 1, self.price + reprice
        select = f"select id, id % 20 as k, {self.price} as price from 'data'"
        self.write({f"data/{self.files:03}.csv": "id\n" + "".join(f"{n}\n" for n in ids)})
        return self.write({"models/m.sql": TABLE + select})

    def assert_whole(self):
        """As another program finds it: all of some version, and of none older than before."""
        with chdir(self.root), duckdb.connect("warehouse.duckdb", read_only=True) as db:
            db.execute("attach 'mart.duckdb' (read_only)")
            for place in CURRENT + APPENDED:
                [(rows, ids, last, low, high)] = db.execute(
                    f"select count(*), count(distinct id), max(id), min(price), max(price) from {place}"
                ).fetchall()
                assert (rows % ROWS, ids, last + 1) == (0, rows, rows), place
                assert low == high or place in APPENDED, place
                assert (rows, high) >= self._seen.get(place, (0, 0)), place
                self._seen[place] = rows, high

    def assert_recovers(self):
        self.assert_whole()
        self.build()
        self.assert_whole()
        assert {self._seen[place] for place in CURRENT} == {(self.files * ROWS, self.price)}
        assert {self._seen[place][0] for place in APPENDED} == {self.files * ROWS}
        assert self.build().ran == {}

    def failing(self, **options):
        process = self.spawn("build", **options)
        said = process.communicate()[1]
        assert process.returncode == 1, said
        assert "Traceback" not in said
        return said


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.build()
    return shop


def test_kills_at_random_moments(shop):
    rng = random.Random(1)
    for _ in range(int(os.environ.get("DUCKFLOW_TEST_KILLS", 12))):
        with shop.change(reprice=rng.random() < 0.4).spawn("build") as build:
            for _ in range(rng.randint(1, 10)):  # Each line is a node that has just ended.
                build.stderr.readline()
            time.sleep(rng.random() / 30)
            build.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
            build.communicate()
        shop.assert_whole()
    shop.assert_recovers()


def test_builds_at_once(shop):
    builds = [shop.change(reprice=True).spawn("build")]
    builds += [shop.spawn("build") for _ in range(2)]
    for build in builds:
        said = build.communicate()[1]
        assert build.returncode == 0 or "is using warehouse.duckdb" in said
    shop.assert_recovers()


@pytest.mark.parametrize("room", [0, 3_000, 20_000, 500_000])
def test_a_full_disk(shop, room):
    """No file may grow past `room` bytes."""
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    said = shop.change(reprice=True).failing(preexec_fn=limit)
    assert "File too large" in said
    assert "exception_type" not in said
    shop.assert_recovers()


def without_privileges():
    """Root, too, is then bound by what a file permits."""
    import ctypes

    drop_from_bounding_set, overriding_permissions = 24, (1, 2)
    for capability in overriding_permissions:
        ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0)


@pytest.mark.parametrize(
    ("name", "mode"),
    [(".", 0o555), ("out", 0o555), ("out/all", 0o555), ("mart.duckdb", 0o444), ("data/new", 0)],
)
def test_what_may_not_be_written_or_read(shop, name, mode):
    shop.change()
    os.renames(shop / "data/002.csv", shop / "data/new/002.csv")
    (shop / name).chmod(mode)
    said = shop.failing(preexec_fn=without_privileges)
    (shop / name).chmod(0o755)
    assert "Permission denied" in said
    shop.assert_whole()
    with shop.spawn("build", preexec_fn=without_privileges) as build:
        assert "Done" in build.stderr.read()
    shop.assert_recovers()


def test_a_link_to_data_that_is_gone(shop):
    (shop / "data/older").symlink_to("unmounted")
    assert "data/older: No such file" in shop.build(code=1).err
    (shop / "data/older").unlink()
    shop.assert_recovers()


@pytest.mark.parametrize("in_place", [0, files.IN_PLACE_BYTES])
@pytest.mark.parametrize("command", [["build"], ["query", "from 'data'"]])
def test_a_file_that_changes_while_it_is_read(shop, monkeypatch, in_place, command):
    """It keeps its size and time, and changes after its values have been checked."""
    from duckflow.ingest.pipeline import Pipeline

    path, read = shop.change() / "data/002.csv", Pipeline.run
    content, before = path.read_text(), path.stat()

    def read_then_change(*arguments):
        reading = read(*arguments)
        time.sleep(0.02)  # A tick of the file system's clock.
        path.write_text(content.replace("150", "1.5"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return reading

    with monkeypatch.context() as patch:
        patch.setattr(files, "IN_PLACE_BYTES", in_place)
        patch.setattr(Pipeline, "run", read_then_change)
        assert "data/002.csv: changed while it was being read" in shop.run(*command, code=1).err
    path.write_text(content)
    shop.assert_recovers()


def test_a_damaged_marker_is_named(shop):
    shop.change().write({"out/.all.duckflow/marker": "{"})
    assert "marker: is damaged" in shop.build(code=1).err
    shutil.rmtree(shop / "out/all")
    shutil.rmtree(shop / "out/.all.duckflow")
    shop.build()
    shop.assert_recovers()


def limited_to(project, memory):
    settings = {"memory_limit": memory, "threads": 1}
    return project.write({"profiles.yml": {"p": {"outputs": {"dev": {"settings": settings}}}}})


def test_data_four_times_the_memory_limit(project):
    rows = "select range as id, repeat(md5(range::varchar), 8) as text from range(1_600_000)"
    duckdb.execute(f"copy ({rows}) to '{project / 'd.csv'}'").fetchall()
    assert (project / "d.csv").stat().st_size > 4 * 100_000_000
    model = {"name": "m", "exports": [{"path": "out/m"}]}
    model["columns"] = [{"name": "id", "data_tests": ["unique"]}]
    project.write({"models/m.sql": TABLE + "from 'd.csv'", "models/p.yml": {"models": [model]}})
    limited_to(project, "100MB").build()
    (project / "d.csv").unlink()
    assert project.rows("select count(*), max(id) from 'out/m'") == [(1_600_000, 1_599_999)]


def test_too_little_memory_is_named(project):
    limited_to(project, "20MB").write({"models/m.sql": TABLE + "select 1 as n"}).build()
    greedy = "select len(list(md5(range::varchar))) as n from range(5_000_000)"
    said = project.write({"models/m.sql": TABLE + greedy}).build(code=1).err
    assert "ran out of memory" in said
    assert "`memory_limit`" in said
    assert project.rows("from m") == [(1,)]


def test_models_that_fit_in_memory_only_one_at_a_time(project):
    greedy = "select len(string_agg(md5(range::varchar))) as n from range(1_000_000)"
    models = {f"models/{name}.sql": TABLE + greedy for name in "abc"}
    limited_to(project, "150MB").write(models).build("--threads", "3")
    assert project.rows("select count(*) from a natural join b natural join c") == [(1,)]
