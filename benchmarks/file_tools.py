"""The file tools beside plain DuckDB and pandas, as whole processes.

python benchmarks/file_tools.py            10M rows, plain and with every field quoted
python benchmarks/file_tools.py --scale    duckflow's time and memory at 10M and at 100M rows
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORDS = "['apple', 'pear', 'fig', 'melon', 'grape', 'kiwi', 'banana', 'cherry']"
ROWS = f"""
    select translate(md5(i::varchar)[:8], '0123456789', 'ghijklmnop') as id,
        {WORDS}[1 + (hash(i) % 8)::int] as name, (hash(i, 1) % 1000)::int as price,
        hash(i, 2) % 2 = 0 as in_stock
    from range({{rows}}) as numbers(i)
"""
TYPES = "{id: 'varchar', name: 'varchar', price: 'bigint', in_stock: 'boolean'}"
HOLDS_ABC = " or ".join(f"contains({name}, 'abc')" for name in ("id", "name", "price", "in_stock"))
COPY = "copy (from 'in.csv') to 'duckdb/rows.{}'"
TRANSFORM = "transform in.csv --output-dir duckflow --transform-type {}"
# For each work: duckflow's call, DuckDB's statement, pandas' code, and the most that duckflow may
# take of DuckDB's time. For partition, DuckDB copies the file and pandas reads it in chunks.
WORK = {
    "partition": (
        "partition in.csv --partition-dir duckflow",
        COPY.format("csv"),
        "sum(map(len, pd.read_csv('in.csv', chunksize=100_000)))",
        0.15,
    ),
    "search": (
        "search in.csv --pattern abc --output duckflow/rows.csv",
        f"copy (from read_csv('in.csv', all_varchar=true) where {HOLDS_ABC}) to 'duckdb/rows.csv'",
        "rows = pd.read_csv('in.csv', dtype=str); "
        "found = rows.apply(lambda column: column.str.contains('abc', regex=False)); "
        "rows[found.any(axis=1)].to_csv('pandas/rows.csv', index=False)",
        0.45,
    ),
    "transform to CSV": (
        TRANSFORM.format("csv"),
        COPY.format("csv"),
        "pd.read_csv('in.csv').to_csv('pandas/rows.csv', index=False)",
        0.55,
    ),
    "transform to JSON": (
        TRANSFORM.format("json"),
        COPY.format("json") + " (array true)",
        "pd.read_csv('in.csv').to_json('pandas/rows.json', orient='records')",
        1.35,
    ),
    "transform to Parquet": (
        TRANSFORM.format("parquet"),
        COPY.format("parquet"),
        "pd.read_csv('in.csv').to_parquet('pandas/rows.parquet')",
        1.35,
    ),
}
QUOTED_TARGET = 1.5
CONNECT = "import duckdb; db = duckdb.connect(); db.execute('set enable_progress_bar = false')"
READERS = {
    ".csv": f"read_csv({{}}, header=true, columns={{{TYPES}}})",
    ".json": f"read_json({{}}, format='array', columns={{{TYPES}}})",
    ".parquet": "read_parquet({})",
}


def sql(statement):
    """In a process of its own: a child's peak of memory starts from its parent's."""
    code = f"{CONNECT}; print(db.execute({statement!r}).fetchall())"
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout


def make_file(rows, quoted=False):
    sql(f"copy ({ROWS.format(rows=rows)}) to 'in.csv' (header{', force_quote *' * quoted})")


def timed(tool, task):
    """Seconds, and the peak of memory in MB. The tool writes into an empty folder of its name."""
    shutil.rmtree(tool, ignore_errors=True)
    os.mkdir(tool)
    arguments = {
        "duckflow": ["-m", "duckflow", *task.split()],
        "duckdb": ["-c", f"{CONNECT}; db.execute({task!r})"],
        "pandas": ["-c", f"import pandas as pd; {task}"],
    }[tool]
    with open("log", "wb") as log:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{tool} failed: {Path('log').read_text()}")
    return seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def contents(tool):
    """The count of the rows that the tool wrote, and a sum that depends on their order."""
    files = sorted(Path(tool).rglob("*.*"))
    rows = READERS[files[0].suffix].format([str(file) for file in files])
    numbered = f"select hash(row_number() over (), id, name, price, in_stock) as h from {rows}"
    return sql(f"select count(*), sum(h) from ({numbered})")


def check(work, rows, tools):
    if work == "partition":
        [manifest] = Path("duckflow").iterdir()
        agree = json.loads(manifest.read_text())["total_rows"] == rows
    else:
        agree = len(set(map(contents, tools))) == 1
    if not agree:
        sys.exit(f"{work}: the results differ")


def compare(rows, runs):
    print("| work | file | duckflow | DuckDB | of DuckDB | at most | pandas | of pandas |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    for quoted in (False, True):
        make_file(rows, quoted)
        for work, (call, statement, code, target) in WORK.items():
            pairs = [(timed("duckflow", call), timed("duckdb", statement)) for _ in range(runs)]
            ours, theirs = (min(times)[0] for times in zip(*pairs, strict=True))
            pandas = None if quoted else timed("pandas", code)[0]
            check(work, rows, ["duckflow", "duckdb"])
            cells = [
                work, "quoted" if quoted else "plain", f"{ours:.2f} s", f"{theirs:.2f} s",
                f"{ours / theirs:.2f}", str(QUOTED_TARGET if quoted else target),
                *([f"{pandas:.1f} s", f"{ours / pandas:.2f}"] if pandas else ["", ""]),
            ]  # fmt: skip
            print(f"| {' | '.join(cells)} |", flush=True)


def scale(rows):
    measured = []
    for count in (rows, 10 * rows):
        make_file(count)
        measured.append({work: timed("duckflow", call) for work, (call, *_) in WORK.items()})
    print(f"| work | {rows:,} rows | {10 * rows:,} rows | ratio | peak memory |")
    print("| --- | --- | --- | --- | --- |")
    for work in WORK:
        (small, small_peak), (large, peak) = (each[work] for each in measured)
        times = f"{small:.2f} s | {large:.2f} s | {large / small:.1f}"
        print(f"| {work} | {times} | {small_peak:.0f} MB, then {peak:.0f} MB |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=2, help="the best of this many counts")
    parser.add_argument("--scale", action="store_true", help="needs 9 GB of disk")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="duckflow-benchmark-") as folder:
        os.chdir(folder)
        if options.scale:
            scale(options.rows)
        else:
            compare(options.rows, options.runs)


if __name__ == "__main__":
    main()
