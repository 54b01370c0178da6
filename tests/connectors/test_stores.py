"""What every object store does."""

import io
import shutil
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from connecting import assert_no_secret, export_of, exported, pairs, profile, sources
from harness import Folder
from servers import AZURE_KEY, HOST, fresh_name

from duckflow.core.settings.targets import TargetSettings

every = pytest.mark.parametrize("lake", ["s3", "azure", "gcs"], indirect=True)
on_s3 = pytest.mark.parametrize("lake", ["s3"], indirect=True)


class Lake:
    """A folder in a store, which the project reaches over a line."""

    def __init__(self, project, store, line):
        self.project, self.store, self.files = project, store, store.files
        self.key, self.line = f"lake/{fresh_name()}", line(store.port)
        self.url = f"{store.kind}://{self.key}"
        self.connect(**replace(store, port=self.line.port).options)

    def connect(self, target="dev", **options):
        self.project.write(profile(target, filesystems=[{"fs": self.store.kind, **options}]))

    def put(self, name, data):
        self.files.pipe_file(f"{self.key}/{name}", data)

    def names(self, folder="out"):
        top = f"{self.key}/{folder}/"
        return sorted(name.removeprefix(top) for name in self.files.find(top))

    def export(self, select, code=0, name="out", **settings):
        self.project.write(exported(select, {"path": f"{self.url}/{name}", **settings}))
        return self.project.build(code=code)

    def rows(self, name="out"):
        return self.project.rows(f"select id, v from '{self.url}/{name}' order by all")


@pytest.fixture
def lake(request, project, line):
    return Lake(project, request.getfixturevalue(request.param), line)


def parquet(table, **options):
    pq.write_table(table, out := io.BytesIO(), **options)
    return out.getvalue()


@every
def test_only_changed_objects_are_fetched(lake):
    project = lake.project.write(sources(t={"path": f"{lake.url}/in/**/*.csv"}))
    lake.put("in/day=1/a [1].csv", b"id\n" + b"1\n" * 100_000)
    lake.put("in/README.md", b"no data")
    lake.line.cut_an_answer(after=100_000)
    project.build()
    assert (lake.line.cuts, project.rows("select count(*) from raw.t")) == (1, [(100_000,)])
    lake.line.received = 0
    assert project.build().ran == {}
    lake.put("in/day=2/b.csv", b"id\n2\n")
    assert project.build().ran == {"raw.t": "appended"}
    lake.put("in/day=2/b.csv", b"id\n3\n")
    project.build()
    assert lake.line.received < 100_000
    assert project.rows("select distinct id, day from raw.t order by 1") == [(1, 1), (3, 2)]
    lake.put("in/day=2/b.csv", b"id\n3,4\n")
    assert f"{lake.url}/in/day=2/b.csv:2" in project.build(code=1).err
    assert project.rows(f"select count(*) from '{lake.url}/in/day=1/a*.csv'") == [(100_000,)]
    assert "no object matches" in project.run("query", f"from '{lake.url}/no.csv'", code=1).err


@every
def test_a_partitioned_export_uploads_what_changed_and_repairs_what_was_removed(lake):
    lake.export(pairs((1, "a"), (2, "b/c d")), partition_by=["v"])
    before = lake.names()
    assert lake.project.build().ran == {}
    lake.put("out/notes.txt", b"not duckflow's")
    assert export_of(lake.export(pairs((1, "a"), (3, "e")), partition_by=["v"])) == ("built", 1)
    assert lake.names()[:2] == ["notes.txt", before[0]]
    assert len(lake.names()) == 3
    lake.files.rm_file(f"{lake.key}/out/{before[0]}")
    lake.project.build()
    assert lake.rows() == [(1, "a"), (3, "e")]
    assert "ok     " + lake.url.rpartition("/")[0] in lake.project.run("debug").out


@every
@pytest.mark.parametrize(("mode", "name"), [("append", "out"), ("merge", "out.csv")])
def test_append_and_merge(lake, mode, name):
    lake.export(pairs((1, "a"), (2, "b")), name=name, mode=mode, key=["id"])
    shutil.rmtree(lake.project / "target")
    lake.export(pairs((2, "c"), (3, "d")), name=name, mode=mode, key=["id"])
    assert lake.rows(name) == [(1, "a"), (2, "b" if mode == "append" else "c"), (3, "d")]
    assert lake.project.build().ran == {}


@on_s3
@pytest.mark.parametrize("name", ["out", "out.parquet"])
def test_a_cut_upload_loses_nothing(lake, name, monkeypatch):
    import s3fs

    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    lake.connect(
        **replace(lake.store, port=lake.line.port).options,
        config_kwargs={"retries": {"total_max_attempts": 1}},
    )
    lake.export(pairs((-1, "old")), name=name)
    lake.line.cut(after=200_000)
    failed = lake.export("select range as id, uuid()::varchar as v from range(20000)", 1, name)
    assert "tried 3 times" in failed.err
    lake.line.mend()
    assert lake.rows(name) == [(-1, "old")]
    lake.project.build()
    assert len(lake.rows(name)) == 20_000
    assert_no_secret(lake.project, failed)


@on_s3
@pytest.mark.parametrize("name", ["out", "out.parquet"])
@pytest.mark.parametrize("mode", ["overwrite", "append"])
@pytest.mark.parametrize("step", [2, 3])
def test_the_build_after_one_that_ended_between_two_steps_repairs_it(
    lake, monkeypatch, name, mode, step
):
    """The marker is written before the upload, to commit it, and after the old files have gone."""
    from duckflow.connectors.conditional_writes import ConditionalStore

    lake.export(pairs((1, "a")), name=name, mode=mode)
    write, writes = ConditionalStore.replace, []

    def die(*arguments):
        writes.extend(url for url in arguments[1:2] if url.endswith("/marker"))
        if len(writes) >= step:
            raise OSError("killed")
        return write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(ConditionalStore, "replace", die)
        lake.export(pairs((1, "a"), (2, "b")), 1, name, mode=mode)
    assert lake.rows(name) == [(1, "a"), (2, "b")][: 1 if (name, step) == ("out", 2) else 2]
    lake.project.build()
    stored = pq.read_table(f"{lake.key}/{name}", filesystem=lake.files)
    assert sorted(stored["id"].to_pylist()) == [1, 2]
    assert lake.project.build().ran == {}


@on_s3
def test_objects_of_others_are_not_replaced(lake):
    lake.put("out/theirs.parquet", b"theirs")
    assert "duckflow did not write it" in lake.export(pairs((1, "a")), code=1).err
    lake.export(pairs((1, "a")), name="ours.csv")
    lake.connect("prod", **lake.store.options)
    assert 'written by the target "dev"' in lake.export(pairs((2, "b")), 1, "ours.csv").err
    assert (lake.names(), lake.rows("ours.csv")) == (["theirs.parquet"], [(1, "a")])


@on_s3
def test_relative_paths_follow_an_external_root_in_a_store(lake):
    entries = [{"fs": "s3", **lake.store.options}]
    lake.project.write(profile(external_root=lake.url, filesystems=entries))
    lake.project.write(exported(pairs((1, "a")), {"path": "out"})).build()
    assert lake.rows() == [(1, "a")]


@every
def test_without_the_cache_only_the_needed_parts_are_read(lake):
    ids = range(200_000)
    table = pa.table({"id": ids, "v": [str(n * 7919) for n in ids]})
    data = parquet(table, row_group_size=10_000, compression="none")
    lake.put("big/day=7/a.parquet", data)
    project = lake.project.write(sources(t={"path": f"{lake.url}/big", "cache": False}))
    project.write(exported("select v, day from raw.t where id = 100000")).build()
    assert project.rows("from m") == [("791900000", 7)]
    assert lake.line.received < len(data) / 5
    assert project.build().ran == {}
    right = "select count(*) from raw.t where v = (id * 7919)::varchar"
    assert project.rows(right) == [(200_000,)]
    lake.put("big/day=7/a.parquet", parquet(pa.table({"id": [100_000], "v": ["new"]})))
    assert "has changed since" in project.run("query", "from raw.t", code=1).err
    project.build()
    assert project.rows("from m") == [("new", 7)]


@on_s3
def test_without_the_cache_int96_is_refused_only_if_it_has_nanoseconds(lake):
    project = lake.project.write(sources(t={"path": f"{lake.url}/old", "cache": False}))
    for nanoseconds in 1000, 1001:
        table = pa.table({"at": pa.array([nanoseconds], pa.timestamp("ns"))})
        lake.put("old/a.parquet", parquet(table, use_deprecated_int96_timestamps=True))
        run = project.build(code=nanoseconds % 1000)
    assert "at: its nanoseconds would be cut" in run.err


@on_s3
def test_wrong_credentials_are_final_and_a_scope_picks_the_right_ones(lake):
    lake.put("a.csv", b"id,v\n1,a\n")
    lake.files.makedirs("public", exist_ok=True)
    lake.files.pipe_file(f"public/{lake.key}.csv", b"id\n7\n")
    wrong = {**lake.store.options, "secret": "wrong-s3cret"}
    lake.connect(**wrong)
    lake.project.write(exported(f"from '{lake.url}/a.csv'"))
    runs = lake.project.build(code=1), lake.project.run("debug", code=1)
    assert "`filesystems`" in runs[0].err
    assert "tried" not in runs[0].err
    assert_no_secret(lake.project, *runs, secret="wrong-s3cret")
    anonymous = {"scope": "s3://public", "anon": True, "endpoint_url": wrong["endpoint_url"]}
    entries = [wrong, {"scope": lake.url, **lake.store.options}, anonymous]
    lake.project.write(profile(filesystems=[{"fs": "s3", **each} for each in entries])).build()
    assert lake.project.rows(f"from 's3://public/{lake.key}.csv'") == [(7,)]
    assert f"ok     {lake.url} (s3)" in lake.project.run("debug", code=1).out


@pytest.mark.parametrize("lake", ["azure"], indirect=True)
def test_azure_with_a_shared_access_signature(lake):
    from azure.storage.blob import generate_container_sas

    expiry = datetime.now(UTC) + timedelta(hours=1)
    token = generate_container_sas("tester", "lake", AZURE_KEY, permission="rwdl", expiry=expiry)
    endpoint = f"http://{HOST}:{lake.store.port}/tester"
    lake.connect(connection_string=f"BlobEndpoint={endpoint};SharedAccessSignature={token}")
    lake.export(pairs((2, "b")))
    run = lake.export(pairs((1, "a")))
    assert lake.rows() == [(1, "a")]
    assert_no_secret(lake.project, run, secret=token.rpartition("sig=")[2])


@on_s3
@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_other_readers_get_the_old_rows_the_new_or_an_error(lake, monkeypatch, format):
    from duckflow.connectors.stores import Store

    def with_arrow():

        found = pyarrow.dataset.dataset(f"{lake.key}/out", filesystem=lake.files, format=format)
        return found.to_table(columns=["id"])["id"].to_pylist()

    def with_duckdb():
        with duckdb.connect() as db:
            db.register_filesystem(lake.files)
            return [
                n for (n,) in db.sql(f"select id from '{lake.url}/out/*/*.{format}'").fetchall()
            ]

    seen, turn = set(), threading.RLock()

    def watched(change):
        def call(*arguments):
            with turn:
                change(*arguments)
                for read in (with_arrow, with_duckdb):
                    lake.files.invalidate_cache()
                    try:
                        seen.add(tuple(sorted(read())))
                    except (OSError, UnicodeError, pa.ArrowException, duckdb.Error):
                        seen.add("error")

        return call

    remove = Store.remove
    monkeypatch.setattr(Store, "remove", lambda s, urls: [watched(remove)(s, [u]) for u in urls])
    for name in ("write", "upload", "copy"):
        monkeypatch.setattr(Store, name, watched(getattr(Store, name)))
    for rows in ([(1, "a"), (2, "b")], [(3, "a"), (4, "c")]):
        lake.export(pairs(*rows), partition_by=["v"], format=format)
    assert seen == {(1, 2), (3, 4), "error"}
    assert (len(lake.names()), lake.names(".out.duckflow")) == (2, ["marker"])


@every
@pytest.mark.parametrize(
    ("name", "mode", "step"),
    [("out", "overwrite", "upload"), ("out", "overwrite", "copy"), ("out", "append", "upload"),
     ("out.csv", "append", "replace")],
)  # fmt: skip
def test_of_two_machines_that_overlap_one_loses(lake, tmp_path, monkeypatch, name, mode, step):
    """The other builds from start to end, just before one of this machine's requests."""
    from duckflow.connectors.conditional_writes import ConditionalStore

    other = Folder(tmp_path / "other" / "project")
    other.write(profile(filesystems=[{"fs": lake.store.kind, **lake.store.options}]))
    other.write(exported(pairs((1, "a"), (3, "c")), {"path": f"{lake.url}/{name}", "mode": mode}))
    lake.export(pairs((1, "a")), name=name, mode=mode)
    request, once = getattr(ConditionalStore, step), iter([True])

    def overtaken(store, *arguments):
        is_data = not any(
            str(given).endswith("marker") or "sent-" in str(given) for given in arguments
        )
        if is_data and next(once, False):
            winner = other.spawn("build")
            assert (winner.communicate(), winner.returncode)[1] == 0
        return request(store, *arguments)

    monkeypatch.setattr(ConditionalStore, step, overtaken)
    assert "another build" in lake.export(pairs((1, "a"), (2, "b")), 1, name, mode=mode).err
    assert lake.rows(name) == [(1, "a"), (3, "c")]
    if name == "out":
        assert pq.read_table(f"{lake.key}/out", filesystem=lake.files).num_rows == 2
    lake.project.build()
    assert lake.rows(name) == [(1, "a"), (2, "b"), (3, "c")][: 3 if mode == "append" else 2]


@pytest.mark.parametrize("lake", ["s3", "azure"], indirect=True)
@pytest.mark.parametrize("size", [1, 6 << 20], ids=["whole", "in parts"])
def test_the_store_itself_checks_the_version(lake, tmp_path, monkeypatch, size):
    """The emulator of GCS ignores conditions."""
    from duckflow.connectors import conditional_writes
    from duckflow.core.project import Target

    monkeypatch.setattr(conditional_writes, "_PART_BYTES", 5 << 20)
    target = Target(
        options=TargetSettings(filesystems=({"fs": lake.store.kind, **lake.store.options},))
    )
    store, url = conditional_writes.ConditionalStore(lake.url, target), f"{lake.url}/object"
    assert store.replace(url, b"first", None)
    first = store.version(url)
    assert store.replace(url, b"2" * size, first)
    for stale in (first, None):  # As if it had changed just after it was looked at.
        answers = iter([stale, "newer"])
        monkeypatch.setattr(store, "version", lambda url, answers=answers: next(answers))
        assert not store.replace(url, b"3" * size, stale)
    assert store.read(url) == b"2" * size


@on_s3
def test_a_lost_marker_and_a_delta_table(lake):
    lake.export(pairs((1, "a")), mode="append")
    lake.files.rm(f"{lake.key}/.out.duckflow", recursive=True)
    lake.export(pairs((1, "a"), (2, "b")), mode="append")
    assert lake.rows() == [(1, "a"), (2, "b")]
    lake.put(f"t/_delta_log/{0:020}.json", b"{}")
    lake.put("t/k=1/part-0.parquet", parquet(pa.table({"id": [1]})))
    for path in ("t", "t/k=1", "t/k*/*.parquet"):
        refused = lake.project.run("query", f"from '{lake.url}/{path}'", code=1)
        assert "is a table of Delta Lake" in refused.err
