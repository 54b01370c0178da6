"""Objects with a Content-Encoding, sources that share objects, and Azure's accounts."""

import gzip

import pytest
from connecting import profile, sources
from servers import HOST, driver, fresh_name

MANY = b"id\n" + b"".join(b"%d\n" % n for n in range(3000))


def put_encoded(store, key, data):
    if store.kind == "az":
        settings = driver("azure.storage.blob").ContentSettings(content_encoding="gzip")
        store.files.pipe_file(key, data, content_settings=settings)
    elif store.kind == "s3":
        store.files.pipe_file(key, data, ContentEncoding="gzip")
    else:
        store.files.pipe_file(key, data, fixed_key_metadata={"content_encoding": "gzip"})


@pytest.mark.parametrize("kind", ["s3", "azure", "gcs"])
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_an_encoded_object_is_read_whole_or_not_at_all(project, request, kind, name):
    store, key = request.getfixturevalue(kind), f"lake/{fresh_name()}/{name}"
    project.write(profile(filesystems=[{"fs": store.kind, **store.options}]))
    query = f"select count(*) from '{store.kind}://{key}'"
    data = gzip.compress(MANY[:50]) + gzip.compress(MANY[50:])
    put_encoded(store, key, data)
    assert project.rows(query) == [(3000,)]
    put_encoded(store, key, data[: len(data) // 2])
    assert "is cut off" in project.run("query", query, code=1).err


def test_sources_share_a_folder(project, s3):
    folder = f"lake/{fresh_name()}"
    s3.files.pipe({f"{folder}/a.csv": b"id\n1\n", f"{folder}/b.json": b'[{"id": 2}]'})
    formats = {"a": "csv", "b": "json", "c": "csv", "d": "json"}
    project.write(profile(filesystems=[{"fs": "s3", **s3.options}]))
    project.write(
        sources(**{n: {"path": f"s3://{folder}/", "format": f} for n, f in formats.items()})
    )
    project.build("--threads", "4")
    assert project.rows("from raw.a, raw.b, raw.c, raw.d") == [(1, 2, 1, 2)]


def test_the_account_in_a_url_chooses_the_entry(project, azure):
    name = f"{fresh_name()}.csv"
    azure.files.pipe_file(f"lake/{name}", b"id\n1\n")
    other = azure.options["connection_string"].replace("tester", "other")
    entries = [{"fs": "azure", "connection_string": other}, {"fs": "azure", **azure.options}]
    assert HOST in other
    query = f"from 'abfss://lake@tester.dfs.invalid/{name}'"
    assert project.write(profile(filesystems=entries)).rows(query) == [(1,)]
    project.write(profile(filesystems=entries[:1]))
    assert 'the account "tester"' in project.run("query", query, code=2).err
