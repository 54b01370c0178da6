"""Exact reading beside DuckDB's unguarded read, whole process.

python benchmarks/reading.py [MILLIONS_OF_ROWS]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import workloads
from stopwatch import DUCKFLOW, Cost, heading, in_duckdb, row, timed, write

SOURCE = "sources: [{name: raw, tables: [{name: orders, path: ../%s}]}]"
SUMMARY = "select count(*), max(columns(*)) from"


def build(root: Path, file: str, typed: bool, model: str) -> Cost:
    project = root / "project"
    shutil.rmtree(project, ignore_errors=True)
    write(
        project,
        {"models/s.yml": SOURCE % file, "models/m.sql": f"{workloads.TABLE}{model} raw.orders"},
    )
    if typed:
        write(project, {"schemas/raw.orders.json": workloads.ORDER_SCHEMA})
    return timed(project, DUCKFLOW, "build")


def compare(root: Path, work: str, file: str, read: str, typed: bool, model: str) -> None:
    def plain() -> Cost:
        (root / "plain.duckdb").unlink(missing_ok=True)
        return in_duckdb(root, f"attach 'plain.duckdb'; create table plain.m as {model} {read}")

    theirs, ours = map(
        min, zip(*[(plain(), build(root, file, typed, model)) for _ in "ab"], strict=True)
    )
    digests = (
        f"(select sum(hash(t::varchar)) from (select * from {db}.m) t)"
        for db in ("plain", "warehouse")
    )
    in_duckdb(root, "attach 'plain.duckdb'; attach 'project/warehouse.duckdb'; "
              f"select if({' = '.join(digests)}, 1, error('the results differ'))")  # fmt: skip
    row(work, theirs, ours, f"{ours.seconds / theirs.seconds:.2f}x")


def main(root: Path, rows: int) -> None:
    workloads.order_files(root, range(1), rows)
    size = (root / "00000.csv").stat().st_size >> 20
    read = f"read_csv('00000.csv', header=true, auto_detect=false, columns={workloads.ORDER_TYPES})"
    heading(f"{rows:,} rows, {size:,} MB of CSV", "DuckDB, unguarded", "duckflow build", "ratio")
    for typed, schema in (True, "with a schema"), (False, "without a schema"):
        compare(root, f"summed up, {schema}", "00000.csv", read, typed, SUMMARY)
        compare(root, f"into a table, {schema}", "00000.csv", read, typed, "select * from")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(float(sys.argv[1]) * 1e6) if sys.argv[1:] else 6_000_000)
