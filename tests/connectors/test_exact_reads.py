"""What a server's own settings, or its quicker interface, would round or leave out."""

from decimal import Decimal

import pyarrow as pa
import pytest
from connecting import sources
from servers import HOST, driver

from duckflow.connectors.registry import open_connector
from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.settings.targets import Attachment


def on(*kinds):
    return pytest.mark.parametrize("db", kinds, indirect=True)


def set_default(db, setting):
    db.sql(f"alter database {db.sql('select current_database()')[0][0]} set {setting}")


@on("postgres", "sqlalchemy", "redshift")
def test_floats_keep_their_digits(db):
    set_default(db, "extra_float_digits = 0")
    db.sql("create table t as select 1234567890.1234567::float8 as d, 12345.67::real as r")
    assert db.reader.texts("(select d, r::float from db.t)") == [("1234567890.1234567", "12345.67")]


@on("postgres", "sqlalchemy", "redshift")
def test_a_cursor_skips_no_rows_on_a_server_west_of_utc(db):
    set_default(db, "timezone = 'America/New_York'")
    db.sql("create table t as select 1 as id, timestamptz '2026-01-05 10:00+00' as at")
    db.reader.write(sources(t={"table": "db.t", "cursor": "at"})).build()
    db.sql("insert into t values (2, '2026-01-05 11:00+00')")
    db.reader.build()
    assert db.reader.rows("select id from raw.t order by id") == [(1,), (2,)]


@on("mysql")
def test_a_mysql_query_gives_floats_and_bits_as_its_table_does(db):
    db.sql("create table t (f float, b bit(8), s text)")
    db.sql("insert into t values (12345.67, 5, 'x')")
    queries = {"q": "select * from t", "shown": "show tables"}
    db.reader.write(sources(**{n: {"query": q, "connection": "db"} for n, q in queries.items()}))
    db.reader.build()
    assert db.reader.texts("raw.q") == [("12345.67", "5", "x")]
    assert db.reader.texts("raw.shown") == [("t",)]


@on("bigquery")
def test_bigquery_is_queried_when_its_listing_lacks_rows(db, monkeypatch):
    """The emulator has no streaming buffer, so the listing is cut short here."""
    client = driver("google.cloud.bigquery").Client
    db.export("select range as id from range(3)")
    listing = client.list_rows
    monkeypatch.setattr(client, "list_rows", lambda *given: listing(*given, max_results=2))
    assert db.rows() == [(0,), (1,), (2,)]


@on("bigquery")
def test_bigquery_keeps_wide_numbers_within_lists_and_structs(db, monkeypatch):
    """The emulator has no number this wide, so the client's answer is replaced."""
    bigquery = driver("google.cloud.bigquery")
    db.export("select 1 as id")
    text, wide = "12345678901234567890.123456789", pa.decimal256(76, 38)

    class Rows:
        num_results = 1
        schema = (
            bigquery.SchemaField("l", "BIGNUMERIC", "REPEATED"),
            bigquery.SchemaField("s", "RECORD", fields=[bigquery.SchemaField("n", "BIGNUMERIC")]),
        )

        def to_arrow_iterable(self):
            numbers = pa.array([[Decimal(text), Decimal(100), Decimal(0)]], pa.list_(wide))
            record = pa.array([{"n": Decimal(text)}], pa.struct([("n", wide)]))
            return [pa.record_batch([numbers, record], ["l", "s"])]

    monkeypatch.setattr(bigquery.Client, "list_rows", lambda *_: Rows())
    assert db.rows() == [([text, "100", "0"], {"n": text})]


@pytest.mark.parametrize(
    ("kind", "since", "bound"),
    [
        ("DATE", "2026-02-03", "cast('2026-02-02T23:59:59' as datetime2)"),
        ("TIMESTAMP", "2026-02-03 10:00:00.007", "cast('2026-02-03T09:59:59' as datetime2)"),
        (TIMESTAMPTZ, "2026-02-03 10:00:00+00", "cast('2026-02-03T09:59:59+00:00' as datetimeoffset)"),
    ],
)  # fmt: skip
def test_sql_server_gets_dates_that_no_dateformat_affects(kind, since, bound):
    driver("pymssql")
    entry = {"alias": "db", "type": "sqlserver", "path": f"mssql://tester@{HOST}:1/shop"}
    assert open_connector(Attachment(**entry), None).bound(Column("at", kind), since) == bound
