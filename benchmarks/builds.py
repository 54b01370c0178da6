"""duckflow beside dbt-duckdb, whole process, on many small models and on daily files.

    python benchmarks/builds.py PATH_TO_DBT [--scaling]

dbt-duckdb belongs in an environment of its own: pip install "dbt-core<1.12" dbt-duckdb
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import workloads
from stopwatch import DUCKFLOW, heading, row, timed

# Fails unless each of duckflow's relations, and its export, holds just the rows of dbt's.
COMPARE = """if 1:
    import duckdb, os
    db = duckdb.connect()
    db.execute("attach 'ours/bench.duckdb' as ours (read_only); attach 'theirs/bench.duckdb' (read_only)")
    names = "select table_name from information_schema.tables where table_catalog = 'ours' and table_schema = 'main'"
    pairs = [(f"ours.{name}", f"bench.{name}") for (name,) in db.execute(names).fetchall()]
    pairs += [("'ours/out/*/*'", "'theirs/out/*/*'")] * os.path.exists("ours/out")
    assert pairs
    for pair in pairs:
        if "*" in pair[0]:
            pair = [f"read_parquet({files})" for files in pair]
        ours, theirs = (db.execute(f"select count(*), sum(hash(t::varchar)) from {name} t").fetchall() for name in pair)
        assert ours == theirs, pair
"""


def side_by_side(root: Path, dbt: Path, work: str, ours=("build",), theirs=("build",)) -> None:
    mine, peer = timed(root / "ours", DUCKFLOW, *ours), timed(root / "theirs", dbt, *theirs)
    timed(root, sys.executable, "-c", COMPARE)
    row(work, peer, mine, f"{peer.seconds / mine.seconds:.1f}x")


def many_models(root: Path, dbt: Path) -> None:
    for side in ("ours", "theirs"):
        workloads.many_models(root / side, 500)
    timed(root / "theirs", dbt, "--version")  # So that its bytecode is compiled too.
    side_by_side(root, dbt, "500 models, cold")
    side_by_side(root, dbt, "nothing changed")
    for side in ("ours", "theirs"):
        with (root / side / "models/l9/l9_0.sql").open("a") as model:
            model.write("where s.id > 3\n")
    side_by_side(root, dbt, "one last-layer model edited")
    sql = "select count(*) from {{ ref('l9_0') }}"
    side_by_side(root, dbt, "one ad hoc query", ("query", sql), ("show", "--inline", sql))


def daily_files(root: Path, dbt: Path) -> None:
    workloads.order_files(root / "orders", range(60), 100_000)
    for side in ("ours", "theirs"):
        workloads.daily_files(root / side, for_dbt=side == "theirs")
    side_by_side(root, dbt, "60 daily files, 6M rows, cold")
    workloads.order_files(root / "orders", range(60, 61), 100_000)
    side_by_side(root, dbt, "one more daily file")


def scaling(root: Path) -> None:
    heading("size", "cold", "nothing changed", "one edit, or one more file")
    for count in (500, 5000):
        workloads.many_models(project := root / f"models{count}", count)
        cold, same = timed(project, DUCKFLOW, "build"), timed(project, DUCKFLOW, "build")
        (project / "models/l9/l9_0.sql").write_text(workloads.TABLE + "select 1 as id")
        row(f"{count:,} models", cold, same, timed(project, DUCKFLOW, "build"))
    for count in (300, 3000):
        workloads.order_files(orders := root / f"files{count}/orders", range(count), 1000)
        workloads.daily_files(project := orders.with_name("project"), for_dbt=False)
        cold, same = timed(project, DUCKFLOW, "build"), timed(project, DUCKFLOW, "build")
        workloads.order_files(orders, range(count, count + 1), 1000)
        row(f"{count:,} files and partitions", cold, same, timed(project, DUCKFLOW, "build"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dbt", nargs="?", default=shutil.which("dbt"))
    parser.add_argument("--scaling", action="store_true", help="time duckflow alone at two sizes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.scaling:
            scaling(Path(scratch))
        elif not arguments.dbt:
            parser.error("give the path of dbt")
        else:
            heading("work", "dbt-duckdb", "duckflow", "faster by")
            for workload in (many_models, daily_files):
                workload(Path(scratch, workload.__name__), Path(arguments.dbt).absolute())
