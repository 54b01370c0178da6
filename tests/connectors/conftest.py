from contextlib import ExitStack, closing

import pytest
from connecting import Attached, Line
from servers import HOST, driver, fresh_name

from duckflow.connectors import faults


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0.01, 0.01))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def line():
    """Opens a line to a port."""
    with ExitStack() as lines:
        yield lambda port: lines.enter_context(closing(Line(port)))


@pytest.fixture
def db(request, project, tmp_path):
    """The kind of database that the test is parametrized with."""
    kind = request.param
    if kind in ("sqlite", "delta"):
        driver("deltalake" if kind == "delta" else "adbc_driver_sqlite")
        return Attached(project, {"type": kind, "path": str(tmp_path / "other")})
    if kind == "bigquery":
        port = request.getfixturevalue("bigquery_port")
        options = {"endpoint": f"http://{HOST}:{port}", "anonymous": True}
        entry = {"type": kind, "path": "test-project", "options": options}
        return Attached(project, entry, fresh_name(), port)
    server = request.getfixturevalue("mysql" if kind == "mysql" else "postgres")
    url = server.url
    if kind == "sqlalchemy":
        driver("sqlalchemy")
        url = url.replace("postgresql:", "postgresql+psycopg:")
    if kind == "redshift":  # Postgres stands in, with Redshift's names for two functions.
        server.sql("create function from_hex(text) returns bytea return decode($1, 'hex')")
        server.sql("create function to_hex(bytea) returns text return encode($1, 'hex')")
    attached = Attached(project, {"type": kind, "path": url}, port=server.port)
    attached.sql = server.sql
    return attached
