"""check on 500 models, and diff of two 6M-row tables beside one full outer join.

python benchmarks/looking_ahead.py
"""

import json
import subprocess
import tempfile
from pathlib import Path

import workloads
from stopwatch import DUCKFLOW, heading, in_duckdb, row, timed, write

PROFILE = "p: {outputs: {dev: {path: dev.duckdb}, prod: {path: prod.duckdb}}}"
MODEL = (
    "select * replace (price + (order_id % 100 = 0 and '{{ target.name }}' = 'dev')::int as price) "
    "from 'orders/*.csv'"
)

with tempfile.TemporaryDirectory() as scratch:
    models, orders = Path(scratch, "models"), Path(scratch, "orders")
    workloads.many_models(models, 500)
    heading("work", "by hand in DuckDB", "duckflow", "ratio")
    row("check, 500 models, nothing cached", "", timed(models, DUCKFLOW, "check"), "")

    workloads.order_files(orders / "orders", range(60), 100_000)
    write(orders, {"profiles.yml": PROFILE, "models/m.sql": workloads.TABLE + MODEL})
    for target in ("dev", "prod"):
        timed(orders, DUCKFLOW, "build", "--target", target)
    diff = (DUCKFLOW, "diff", "m", "--against", "prod", "--key", "order_id", "--format", "json")
    found = json.loads(subprocess.run(diff, cwd=orders, capture_output=True, check=True).stdout)
    differs = " or ".join(f"a.{name} is distinct from b.{name}" for name in workloads.ORDER_COLUMNS)
    join = (
        "attach 'dev.duckdb' (read_only); attach 'prod.duckdb' (read_only); "
        f"select if(count_if({differs}) = {found['rows_changed']}, 1, error('the results differ')) "
        "from dev.m as a full join prod.m as b on a.order_id = b.order_id"
    )
    theirs, ours = (
        min(in_duckdb(orders, join) for _ in "ab"),
        min(timed(orders, *diff) for _ in "ab"),
    )
    row("diff of two 6M-row tables", theirs, ours, f"{ours.seconds / theirs.seconds:.2f}x")
