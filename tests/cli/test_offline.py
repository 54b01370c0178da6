"""The commands that need no rows open no connection, and look up no credentials."""

import socket
from contextlib import chdir

import pytest
from click.shell_completion import ShellComplete
from connecting import exported, profile, sources
from one_source import parquet
from servers import HOST, driver, fresh_name

import duckflow
from duckflow.app.cli.app import cli
from duckflow.connectors.base import Connector
from duckflow.connectors.stores import Store
from duckflow.engines.duckdb import extensions

NOWHERE = f"{HOST}:1"
AZURE = f"AccountName=a;AccountKey=ZHVtbXk=;BlobEndpoint=http://{NOWHERE}/a;"
FILESYSTEMS = [
    {"fs": "s3", "endpoint_url": f"http://{NOWHERE}", "key": "dummy", "secret": "dummy"},
    {"fs": "gcs", "endpoint_url": f"http://{NOWHERE}", "token": "anon", "project": "test"},
    {"fs": "azure", "connection_string": AZURE},
]
AWS = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
DATABASES = {
    "postgres": {"path": f"postgresql://u@{NOWHERE}/d"},
    "redshift": {"path": f"postgresql://u@{NOWHERE}/d", "bucket": "s3://lake/stage"},
    "mysql": {"path": f"mysql://u@{NOWHERE}/d"},
    "sqlserver": {"path": f"mssql://u@{NOWHERE}/d"},
    "sqlalchemy": {"path": f"postgresql+psycopg://u@{NOWHERE}/d"},
    "sqlite": {"path": "other.db"},
    "bigquery": {"path": "p", "options": {"endpoint": f"http://{NOWHERE}", "anonymous": True}},
    "dynamodb": {"path": "eu-west-1", "options": {"endpoint_url": f"http://{NOWHERE}", **AWS}},
    "delta": {"path": "s3://lake/d", "options": {"aws_endpoint_url": f"http://{NOWHERE}", **AWS}},
    "kafka": {"path": NOWHERE},
}
CLIENTS = [
    ("s3fs", "S3FileSystem"), ("gcsfs.core", "GCSFileSystem"), ("adlfs", "AzureBlobFileSystem"),
    ("httpx", "Client"),
]  # fmt: skip
COMMANDS = [["parse"], ["ls"], ["check"], ["docs"], ["compile"], ["lineage", "m.id"]]


@pytest.fixture
def forbid(monkeypatch):
    """From the call on, every way out is a stub. It gives the list of those that were tried."""

    def start():
        tried = []

        def stub(owner, name):
            def refuse(*_, **__):
                tried.append(f"{owner.__name__}.{name}")
                raise AssertionError(tried[-1])

            monkeypatch.setattr(owner, name, refuse)

        for name in ("connect", "connect_ex", "sendto"):
            stub(socket.socket, name)
        stub(socket, "getaddrinfo")
        for module, name in CLIENTS:
            stub(getattr(driver(module), name), "__init__")
        stub(Connector, "__init__")  # Some drivers have sockets of their own.
        stub(Store, "_client")
        stub(extensions, "create_secrets")
        stub(driver("duckflow.sources.git")._Clone, "check_out")
        return tried

    return start


@pytest.mark.parametrize("filesystems", [FILESYSTEMS, []], ids=["entries", "defaults"])
def test_nothing_is_reached_for_any_source_or_export(project, forbid, filesystems):
    tried = forbid()
    attach = [{"alias": kind, "type": kind, **entry} for kind, entry in DATABASES.items()]
    project.write(
        profile(
            attach=attach, filesystems=filesystems,
            secrets=[{"type": "s3", "key_id": "dummy", "secret": "dummy", "endpoint": NOWHERE}],
            extensions=[{"name": "absent", "repo": f"http://{NOWHERE}"}],
        )
    )  # fmt: skip
    urls = {scheme: f"{scheme}://lake/in/t.parquet" for scheme in ("s3", "gs", "az")}
    project.write(
        sources(
            **{name: {"path": url} for name, url in urls.items()},
            **{f"{name}_in_place": {"path": url, "cache": False} for name, url in urls.items()},
            **{kind: {"table": f"{kind}.s.t"} for kind in DATABASES},
            web={"path": f"http://{NOWHERE}/t.csv"},
            repository={"git": f"http://{NOWHERE}/r.git"},
            asked={"connection": "postgres", "query": "select 1"},
            function={"python": "steps/s.py:rows"},
        )
    )
    tables = [{"table": f"{kind}.s.out"} for kind in DATABASES]
    paths = [{"path": f"{scheme}://lake/out"} for scheme in urls]
    project.write(exported("select 1 as id", *tables, *paths))
    project.write(
        {
            "steps/s.py": "def rows():\n    raise SystemExit(9)\n",
            "models/quoted.sql": "from 'gs://lake/a.csv', postgres.s.other",
            "models/own.sql": f"from read_csv('http://{NOWHERE}/t.csv')",
        }
    )
    for command in COMMANDS:
        project.run(*command)
    duckflow.Project(project.root).close()
    with chdir(project.root):
        completer = ShellComplete(cli, {}, "duckflow", "_DUCKFLOW_COMPLETE")
        assert "quoted" in [item.value for item in completer.get_completions(["ls", "-s"], "q")]
    assert tried == []


def test_a_spark_warehouse_in_a_bucket_is_not_reached(project, forbid):
    driver("pyspark")
    tried = forbid()
    target = {"type": "spark", "remote": f"sc://{NOWHERE}", "warehouse": "s3://lake/w"}
    project.write(profile(filesystems=FILESYSTEMS, **target))
    project.write(exported("select 1 as id", {"path": "gs://lake/out"}))
    for command in COMMANDS:
        project.run(*command)
    assert tried == []


def test_a_built_view_of_a_store_is_checked_by_its_stored_columns(project, s3, forbid):
    key = f"lake/{fresh_name()}.parquet"
    s3.files.pipe_file(key, parquet(id=[1]))
    project.write(profile(filesystems=[{"fs": "s3", **s3.options}]))
    project.write(sources(t={"path": f"s3://{key}", "cache": False}))
    project.write({"models/m.sql": "select id from raw.t"}).build()
    tried = forbid()
    for command in COMMANDS:
        project.run(*command)
    project.write({"models/m.sql": "select idd from raw.t"})
    failed = project.run("check", code=None)
    assert 'did you mean "id"' in failed.out + failed.err
    assert tried == []
