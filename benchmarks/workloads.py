"""The projects and files that the benchmarks run on."""

import json
import random
import sys
from pathlib import Path

from stopwatch import timed, write

TABLE = "{{ config(materialized='table') }}\n"
SETTINGS = {
    "dbt_project.yml": "name: bench\nprofile: bench\n",
    "profiles.yml": "bench: {target: dev, outputs: {dev: {type: duckdb, path: bench.duckdb, threads: 2}}}",
}
# For each column of the order files: its type in a schema, its type in DuckDB, and row i's value.
ORDER_COLUMNS = {
    "order_id": ("INTEGER", "BIGINT", "i"),
    "customer_id": ("INTEGER", "BIGINT", "hash(i, 'c') % 50000"),
    "ordered_at": ("TIMESTAMP", "TIMESTAMPTZ", "strftime(day + to_seconds(i * 7919 % 86400), '%xT%XZ')"),
    "zip": ("STRING", "VARCHAR", "printf('%05d', hash(i, 'z') % 99999)"),
    "status": ("STRING", "VARCHAR", "['placed', 'shipped', 'returned'][(hash(i) % 3)::int + 1]"),
    "quantity": ("INTEGER", "BIGINT", "hash(i, 'q') % 9 + 1"),
    "price": ("NUMERIC(12,2)", "DECIMAL(12,2)", "(hash(i, 'p') % 50000)::decimal(10) * 0.01"),
    "gift": ("BOOLEAN", "BOOLEAN", "hash(i, 'g') % 10 = 0"),
    "note": ("STRING", "VARCHAR", "if(hash(i, 'n') % 4 = 0, 'leave it at gate ' || i % 97 || ', thanks', null)"),
}  # fmt: skip
ORDER_SCHEMA = json.dumps([{"name": name, "type": c[0]} for name, c in ORDER_COLUMNS.items()])
ORDER_TYPES = {name: column[1] for name, column in ORDER_COLUMNS.items()}


def order_files(folder: Path, days: range, rows: int) -> None:
    """In a process of its own: a child's peak memory would otherwise count this one's."""
    folder.mkdir(parents=True, exist_ok=True)
    items = ", ".join(f"{column[2]} as {name}" for name, column in ORDER_COLUMNS.items())
    program = f"""if 1:
        import duckdb
        for n in {days!r}:
            rows = f"range({{n * {rows}}}, {{(n + 1) * {rows}}}) t(i), (select date '2026-01-01' + {{n}} as day)"
            duckdb.execute(f"copy (select {items} from {{rows}}) to '{{n:05}}.csv'")
    """
    timed(folder, sys.executable, "-c", program)


def many_models(root: Path, count: int) -> None:
    """Ten layers of small models, views and tables in turn, with two tests on each table."""
    rng, width = random.Random(1), count // 10
    seed = "id,team,score\n" + "".join(f"{n},{n % 7},{rng.randrange(999)}\n" for n in range(200))
    files, tested = {**SETTINGS, "seeds/scores.csv": seed}, []
    for layer in range(10):
        for index in range(width):
            name, bonus = f"l{layer}_{index}", rng.randrange(1, 50)
            left, right = (f"{{{{ ref('l{layer - 1}_{rng.randrange(width)}') }}}}" for _ in "ab")
            sql = (
                f"with best as (select team, max(score) as score from {right} group by team)\n"
                f"select s.id, s.team, if(s.score * 2 > best.score, s.score - {bonus}, s.score + 1) as score\n"
                f"from {left} as s left join best on s.team = best.team\n"
            )
            first = f"select id, team, score + {bonus} as score from {{{{ ref('scores') }}}}\n"
            files[f"models/l{layer}/{name}.sql"] = TABLE * (layer % 2) + (sql if layer else first)
            if layer % 2:
                tested.append(
                    {
                        "name": name,
                        "columns": [{"name": "id", "data_tests": ["unique", "not_null"]}],
                    }
                )
    write(root, {**files, "models/tests.yml": json.dumps({"version": 2, "models": tested})})


def daily_files(root: Path, for_dbt: bool) -> None:
    """../orders/*.csv joined, tested, summed up twice and written as Parquet partitioned by day."""
    tests = {
        "order_id": ["unique", "not_null"],
        "amount": ["not_null"],
        "customer_id": ["not_null", {"relationships": {"arguments": {"to": "source('raw', 'customers')", "field": "customer_id"}}}],
        "status": [{"accepted_values": {"arguments": {"values": ["placed", "shipped", "returned"]}}}],
    }  # fmt: skip
    orders = {"name": "orders", "columns": [{"name": n, "data_tests": t} for n, t in tests.items()]}
    files = {
        **SETTINGS,
        "customers.csv": "customer_id,region\n" + "".join(f"{n},region {n % 12}\n" for n in range(50_000)),
        "models/orders.sql": TABLE + "select o.* exclude (quantity, price), c.region, quantity * price as amount,\n"
        "(ordered_at at time zone 'UTC')::date as day\n"
        "from {{ source('raw', 'orders') }} as o join {{ source('raw', 'customers') }} as c using (customer_id)",
        "models/revenue.sql": TABLE + "select day, region, sum(amount) as revenue, count(*) as orders\n"
        "from {{ ref('orders') }} where status <> 'returned' group by all",
        "models/spending.sql": TABLE + "select customer_id, sum(amount) as spent, max(ordered_at) as latest\n"
        "from {{ ref('orders') }} group by all",
    }  # fmt: skip
    if for_dbt:
        read = f"read_csv('../orders/*.csv', header=true, columns={ORDER_TYPES})"
        tables = [
            {"name": "orders", "meta": {"external_location": read, "formatter": "oldstyle"}},
            {"name": "customers", "meta": {"external_location": "customers.csv"}},
        ]
        options = "options={'partition_by': 'day', 'overwrite': true}"
        files["models/export.sql"] = (
            f"{{{{ config(materialized='external', location='out', {options}) }}}}\n"
            "select * from {{ ref('orders') }}"
        )
    else:
        tables = [
            {"name": "orders", "path": "../orders/*.csv"},
            {"name": "customers", "path": "customers.csv"},
        ]
        orders["exports"] = [{"path": "out", "partition_by": ["day"]}]
        files["schemas/raw.orders.json"] = ORDER_SCHEMA
    properties = {"version": 2, "sources": [{"name": "raw", "tables": tables}], "models": [orders]}
    write(root, {**files, "models/properties.yml": json.dumps(properties)})
