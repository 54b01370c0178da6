"""duckflow against the bare driver, writing and reading Postgres, SQLite and S3.

    python benchmarks/connectors.py [ROWS]

It needs `make services`. Each side is a whole process that goes between the other system and a
table in a DuckDB file, so start-up counts for both.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import servers

ROWS = int(sys.argv[1]) if sys.argv[1:] else 5_000_000
PANDAS_ROWS = min(ROWS, 200_000)  # It is too slow for more; its time is scaled up.
SELECT = (
    "select range as id, (hash(range) % 100000)::bigint as customer, range / 7 as amount, "
    "'product ' || range % 1000 as product from range({})"
)
SUM = "select count(*), sum(hash(id, customer, amount, product)) from {}"
ADBC_WRITE = """
import duckdb, adbc_driver_{kind}.dbapi as driver
rows = duckdb.connect("warehouse.duckdb", read_only=True).sql("from m").to_arrow_reader(32768)
with driver.connect({path!r}) as connection, connection.cursor() as cursor:
    cursor.adbc_ingest("bare", rows)
    connection.commit()
"""
ADBC_READ = """
import duckdb, adbc_driver_{kind}.dbapi as driver
with driver.connect({path!r}) as connection, connection.cursor() as cursor:
    cursor.execute("select * from bare")
    database = duckdb.connect("bare.duckdb")
    database.register("fetched", cursor.fetch_record_batch())
    database.execute("create table t as from fetched; checkpoint")
"""
S3_WRITE = """
import duckdb, s3fs
duckdb.connect("warehouse.duckdb", read_only=True).execute("copy m to 'bare.parquet'")
s3fs.S3FileSystem(**{options!r}).put_file("bare.parquet", "lake/bare.parquet")
"""
S3_READ = """
import duckdb, s3fs
s3fs.S3FileSystem(**{options!r}).get_file("lake/bare.parquet", "bare.parquet")
duckdb.connect("bare.duckdb").execute("create table t as from 'bare.parquet'; checkpoint")
"""
PANDAS = """
import time, duckdb, sqlalchemy
frame = duckdb.sql({select!r}).df()
start = time.perf_counter()
frame.to_sql("by_pandas", sqlalchemy.create_engine({url!r}), index=False)
print(time.perf_counter() - start)
"""


def run(folder, *arguments):
    """Its seconds, and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(errors.decode())
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def project(folder, output, files):
    (folder / "models").mkdir(parents=True, exist_ok=True)
    files = {"profiles.yml": {"bench": {"outputs": {"dev": output}}}, **files}
    for name, content in files.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    time.sleep(0.1)


def total(path, table):
    with duckdb.connect(path, read_only=True) as database:
        return database.execute(SUM.format(table)).fetchall()


def compare(top, name, output, place, bare_write, bare_read):
    writer, reader = top / "writer", top / name
    exports = {"models": [{"name": "m", "exports": [place]}]}
    project(writer, output, {"models/m.yml": exports})
    writes = run(writer, "-c", bare_write), run(writer, "-m", "duckflow", "build")
    source = {"sources": [{"name": "raw", "tables": [{"name": "t", **place}]}]}
    project(reader, output, {"models/sources.yml": source})
    reads = run(reader, "-c", bare_read), run(reader, "-m", "duckflow", "build")
    sent = total(writer / "warehouse.duckdb", "m")
    assert total(reader / "warehouse.duckdb", "raw.t") == total(reader / "bare.duckdb", "t") == sent
    for way, ((bare, bare_memory), (own, memory)) in (("write", writes), ("read", reads)):
        cells = f"{bare:.2f} s | {own:.2f} s | {own / bare:.2f}x | {bare_memory:.0f} | {memory:.0f}"
        print(f"| {name} {way} | {cells} |", flush=True)
    return writes[1][0]


def main(top, postgres, s3):
    model = "{{ config(materialized='table') }}" + SELECT.format(ROWS)
    project(top / "writer", {}, {"models/m.sql": model})
    run(top / "writer", "-m", "duckflow", "build")
    print(f"| {ROWS:,} rows | bare driver | duckflow | ratio | driver MB | duckflow MB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    seconds = {}
    for name, kind, path in (
        ("Postgres", "postgresql", postgres.url),
        ("SQLite", "sqlite", str(top / "other.db")),
    ):
        output = {"attach": [{"alias": "db", "type": name.lower(), "path": path}]}
        bare = (each.format(kind=kind, path=path) for each in (ADBC_WRITE, ADBC_READ))
        seconds[name] = compare(top, name, output, {"table": "db.own"}, *bare)
    s3.files.pipe_file("lake/warm-up", os.urandom(1 << 20))
    bare = (each.format(options=s3.options) for each in (S3_WRITE, S3_READ))
    output = {"filesystems": [{"fs": "s3", **s3.options}]}
    compare(top, "S3", output, {"path": "s3://lake/own.parquet"}, *bare)
    url = postgres.url.replace("postgresql:", "postgresql+psycopg:")
    script = PANDAS.format(select=SELECT.format(PANDAS_ROWS), url=url)
    pandas = float(subprocess.check_output([sys.executable, "-c", script])) * ROWS / PANDAS_ROWS
    assert postgres.sql("select count(*) from by_pandas") == [(PANDAS_ROWS,)]
    print(
        f"\npandas' to_sql, scaled from {PANDAS_ROWS:,} rows: {pandas:.0f} s, "
        f"{pandas / seconds['Postgres']:.1f} times duckflow's Postgres write."
    )


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.start_postgres() as postgres,
        servers.start_s3() as s3,
    ):
        main(Path(folder), postgres, s3)
