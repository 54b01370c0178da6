"""Rows from a generator, through a model, to a Python export: against pyarrow alone.

Run: python benchmarks/python_steps.py [ROWS]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
STEPS = f"""
import atexit

seen = [0, 0, 0]

def rows():
    for i in range({ROWS}):
        yield {{"id": i, "name": f"user {{i % 100_000}}", "amount": i % 997 / 4, "paid": i % 3 == 0}}

def take(batch):
    seen[0] += len(batch)
    seen[1] += batch[0]["id"] + len(batch[-1]["name"])
    seen[2] += batch[-1]["amount"] + batch[-1]["paid"]

atexit.register(lambda: open("seen", "w").write(repr(seen)))
"""
PYARROW_ALONE = """
import itertools, pyarrow, steps

rows = steps.rows()
while batch := list(itertools.islice(rows, 1000)):
    steps.take(pyarrow.RecordBatch.from_pylist(batch).to_pylist())
"""
PROJECT = {
    "steps.py": STEPS,
    "profiles.yml": "p: {target: dev, outputs: {dev: {path: p.duckdb, settings: {memory_limit: 256MB}}}}",
    "models/p.yml": """
sources: [{name: raw, tables: [{name: events, python: "steps.py:rows"}]}]
models: [{name: events, exports: [{python: "steps.py:take"}]}]
""",
}
MODELS = {
    "a SQL view": {"models/events.sql": "from raw.events"},
    "a SQL table": {"models/events.sql": "{{ config(materialized='table') }} from raw.events"},
    "a Python model that yields batches": {
        "models/events.py": "def model(dbt, session):\n"
        "    yield from dbt.source('raw', 'events').to_arrow_reader(50_000)"
    },
}


def measured(files, *arguments):
    """Seconds, peak megabytes, and what the last step saw."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stderr=subprocess.PIPE
        ) as child:
            said = child.stderr.read()
            _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, said.decode()
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return time.perf_counter() - start, megabytes, Path(folder, "seen").read_text()


def main():
    theirs, megabytes, expected = measured({"steps.py": STEPS}, "-c", PYARROW_ALONE)
    print(f"| {ROWS:,} rows from a generator to a function, through | time | ratio | peak memory |")
    print("| --- | --- | --- | --- |")
    print(f"| pyarrow alone | {theirs:.1f} s | 1.00x | {megabytes:.0f} MB |", flush=True)
    for label, model in MODELS.items():
        ours, megabytes, seen = measured(PROJECT | model, "-m", "duckflow", "build")
        assert seen == expected, (seen, expected)
        print(f"| {label} | {ours:.1f} s | {ours / theirs:.2f}x | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
