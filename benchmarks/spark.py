"""TPC-H on both engines, and on Spark beside the same work sent by hand.

    python benchmarks/spark.py [--remote sc://HOST:PORT] [SCALE ...]

It needs `make services`. Without --remote it starts Apache Spark on this machine.
"""

import argparse
import json
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from stopwatch import DUCKFLOW, heading, row, timed, write

import duckflow

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from spark_servers import profiles, start_spark_connect, write_tpch

# Reads the tables as duckflow does, with their schemas known, and writes each query as Parquet.
BY_HAND = """
import json, sys
from pyspark.sql.connect.session import SparkSession
job = json.load(open(sys.argv[2]))
spark = SparkSession(sys.argv[1])
for key, value in job["settings"].items():
    spark.conf.set(key, value)
for view, path, schema, names in job["views"]:
    spark.read.schema(schema).parquet(path).toDF(*names).createOrReplaceTempView(view)
for path, sql in job["queries"].items():
    spark.sql(sql).write.mode("overwrite").parquet(path)
spark.stop()
"""
CSV_BY_HAND = """
import sys
from pyspark.sql.connect.session import SparkSession
spark = SparkSession(sys.argv[1])
spark.read.csv(sys.argv[2], schema=sys.argv[3], header=True, mode="FAILFAST").write.mode("overwrite").parquet(sys.argv[4])
spark.stop()
"""


def by_hand(root: Path) -> dict[str, dict]:
    """The statements that duckflow sends, and the queries as their authors wrote them."""
    from duckflow.core.project import Target
    from duckflow.engines.spark.connection import SETTINGS
    from duckflow.engines.spark.datasets import Datasets
    from duckflow.engines.spark.translation.terms import spark_type
    from duckflow.engines.spark.warehouse import Warehouse

    entries = Warehouse(Target(warehouse=str(root / "lake"))).entries.values()
    same, plain = ({"settings": SETTINGS, "views": [], "queries": {}} for _ in range(2))
    for dataset in (entry.dataset for entry in entries if entry.dataset):
        [path], names = dataset.paths, [column.name for column in dataset.columns]
        schema = ", ".join(f"{column.name} {spark_type(column)}" for column in dataset.columns)
        same["views"].append(
            [Datasets.view_of(dataset), path, schema, [f"c{n}" for n in range(len(names))]]
        )
        plain["views"].append([Path(path).stem, path, schema, names])
    with duckflow.Project(root, "spark") as project:
        for model in sorted((root / "models").glob("q*.sql")):
            sql, out = model.read_text().partition("\n")[2], str(root / "hand" / model.stem)
            same["queries"][out] = "\n".join(line for (line,) in project.query(f"explain {sql}"))
            plain["queries"][out] = sql.rstrip().rstrip(";")
    return {"same": same, "plain": plain}


def build(root: Path, target: str) -> float:
    shutil.rmtree(root / "lake", ignore_errors=True)
    (root / "warehouse.duckdb").unlink(missing_ok=True)
    return timed(root, DUCKFLOW, "build", "--target", target, "--threads", 1).seconds


def compare(root: Path, label: str, *by_hand: float | None) -> None:
    """Build on both engines, and print their row with the times of the jobs written by hand."""
    duckdb, spark = build(root, "duckdb"), build(root, "spark")
    unchanged = timed(root, DUCKFLOW, "build", "--target", "spark").seconds
    others = (f"{each:.1f} s ({spark / each:.2f}x)" if each else "" for each in by_hand)
    row(label, f"{duckdb:.1f} s", f"{spark:.1f} s", *others, f"{unchanged:.2f} s")


def queries(root: Path, remote: str, scale: float) -> None:
    write_tpch(root, scale)
    write(root, {"profiles.yml": json.dumps(profiles(remote))})
    build(root, "spark")  # Java compiles what it runs often.
    write(root, {f"{name}.json": json.dumps(job) for name, job in by_hand(root).items()})
    same, plain = (
        timed(root, sys.executable, "-c", BY_HAND, remote, f"{name}.json").seconds
        for name in ("same", "plain")
    )
    compare(root, f"22 queries at scale {scale:g}", same, plain)


def load(root: Path, remote: str, scale: float) -> None:
    import duckdb

    from duckflow.core.columns import Column
    from duckflow.engines.spark.translation.terms import spark_type

    orders = duckdb.read_parquet(str(root / "data/orders.parquet"))
    schema = ", ".join(
        f"{n} {spark_type(Column(n, str(t)))}"
        for n, t in zip(orders.columns, orders.types, strict=True)
    )
    own = root / "load"
    source = {"sources": [{"name": "raw", "tables": [{"name": "orders", "path": "orders.csv"}]}]}
    write(own, {"profiles.yml": json.dumps(profiles(remote)), "models/s.yml": json.dumps(source)})
    orders.write_csv(str(own / "orders.csv"))
    build(own, "spark")
    plain = min(
        timed(
            own, sys.executable, "-c", CSV_BY_HAND, remote, own / "orders.csv", schema, own / "hand"
        ).seconds
        for _ in range(2)
    )
    compare(own, f"{1_500_000 * scale:,.0f} rows of CSV", None, plain)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--remote")
    parser.add_argument("scales", nargs="*", type=float, default=[0.1, 1])
    given = parser.parse_args()
    heading(
        "job",
        "DuckDB",
        "Spark",
        "the same statements by hand",
        "plain Spark by hand",
        "no change, on Spark",
    )
    with nullcontext(given.remote) if given.remote else start_spark_connect("8g") as remote:
        for scale in given.scales:
            with tempfile.TemporaryDirectory() as folder:
                queries(Path(folder), remote, scale)
                load(Path(folder), remote, scale)


if __name__ == "__main__":
    main()
