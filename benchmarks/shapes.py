"""Jobs of unusual shapes. Each function writes its input into a folder, and describes the work."""

import json
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

import workloads
from stopwatch import in_duckdb, timed

_PRICE = "hash(i, n) % 50000 / 100"


@dataclass
class Job:
    """Every tool runs in a folder beside the input. Only its peers are told the types."""

    # By name: duckflow's keys, and how DuckDB is told to read the same rows.
    sources: dict[str, tuple[dict, str]] = field(default_factory=dict)
    # By name: table or view, and SQL in which `<name>` stands for a source or a model.
    models: dict[str, tuple[str, str]] = field(default_factory=dict)
    partition_by: str = ""  # The last model is exported by this column.
    files: dict[str, str] = field(default_factory=dict)  # More of the project.
    in_plain_sql: bool = True


def _copy_of(keys: dict, read: str) -> Job:
    return Job({"input": (keys, read)}, {"loaded": ("table", "select * from <input>")})


def _csv(path: str, types: dict[str, str], more: str = "") -> str:
    return f"read_csv('{path}', header=true, auto_detect=false, columns={types}{more})"


def _orders(rows: int) -> str:
    items = ", ".join(f"{c[2]} as {name}" for name, c in workloads.ORDER_COLUMNS.items())
    return f"select {items} from range({rows}) t(i), lateral (select date '2026-01-01' + (i % 2000)::int as day)"


def columns(root: Path, count: int) -> Job:
    kinds = [
        ("BIGINT", "hash(i, {}) % 100000"),
        ("DECIMAL(18,2)", "(hash(i, {}) % 50000)::decimal(10) * 0.01"),
        ("VARCHAR", "'word ' || hash(i, {}) % 100"),
        ("DATE", "date '2020-01-01' + (hash(i, {}) % 2000)::int"),
    ]
    chosen = {f"c{n}": (kinds[n % 4][0], kinds[n % 4][1].format(n)) for n in range(count)}
    items = ", ".join(f"{value} as {name}" for name, (_, value) in chosen.items())
    in_duckdb(root, f"copy (select {items} from range(20000) t(i)) to 'in.csv'")
    types = {name: kind for name, (kind, _) in chosen.items()}
    return _copy_of({"path": "../in.csv"}, _csv("../in.csv", types))


def small_files(root: Path, count: int) -> Job:
    workloads.order_files(root / "in", range(count), 100)
    return _copy_of({"path": "../in/*.csv"}, _csv("../in/*.csv", workloads.ORDER_TYPES))


def partitions(root: Path, count: int) -> Job:
    rows = f"select *, (order_id % {count})::int as shop from ({_orders(count * 500)})"
    in_duckdb(root, f"copy ({rows}) to 'in.parquet'")
    job = _copy_of({"path": "../in.parquet"}, "read_parquet('../in.parquet')")
    job.partition_by = "shop"
    return job


def long_text(root: Path, rows: int) -> Job:
    sentence = """md5(i::varchar) || ' said "yes, we can", and left.' || chr(10)"""
    items = f"i as id, repeat({sentence}, (hash(i) % 60)::int + 1) as body, i % 5 as stars"
    in_duckdb(root, f"copy (select {items} from range({rows}) t(i)) to 'in.csv'")
    types = {"id": "BIGINT", "body": "VARCHAR", "stars": "BIGINT"}
    return _copy_of({"path": "../in.csv"}, _csv("../in.csv", types))


def decimal_commas(root: Path, rows: int) -> Job:
    price = "replace(price::varchar, '.', ',') as price"
    in_duckdb(root, f"copy (select * replace ({price}) from ({_orders(rows)})) to 'in.csv' (delimiter ';')")  # fmt: skip
    read = _csv("../in.csv", workloads.ORDER_TYPES, ", delim=';', decimal_separator=','")
    return _copy_of({"path": "../in.csv"}, read)


def local_dates(root: Path, rows: int) -> Job:
    day = "strftime(ordered_at::date, '%d/%m/%Y') as ordered_at"
    in_duckdb(root, f"copy (select * replace ({day}) from ({_orders(rows)})) to 'in.csv'")
    types = workloads.ORDER_TYPES | {"ordered_at": "DATE"}
    return _copy_of({"path": "../in.csv"}, _csv("../in.csv", types, ", dateformat='%d/%m/%Y'"))


def spreadsheet_style(root: Path, rows: int) -> Job:
    spelt = """strftime(ordered_at::timestamp, '%m/%d/%Y %I:%M:%S %p') as ordered_at,
        format('{:,}', order_id) || '.50' as price"""
    in_duckdb(root, f"copy (select * replace ({spelt}) from ({_orders(rows)})) to 'in.csv'")
    types = workloads.ORDER_TYPES | {"ordered_at": "TIMESTAMP"}
    formats = ", timestampformat='%m/%d/%Y %I:%M:%S %p', thousands=','"
    return _copy_of({"path": "../in.csv"}, _csv("../in.csv", types, formats))


def quarantine(root: Path, rows: int) -> Job:
    spoilt = "if(order_id % 10000 = 5000, 'n/a', price::varchar) as price"
    in_duckdb(root, f"copy (select * replace ({spoilt}) from ({_orders(rows)})) to 'in.csv'")
    read = _csv("../in.csv", workloads.ORDER_TYPES, ", ignore_errors=true")
    job = _copy_of({"path": "../in.csv", "on_bad_rows": "quarantine"}, read)
    job.files["schemas/raw.input.json"] = workloads.ORDER_SCHEMA
    return job


def several_spellings(root: Path, rows: int) -> Job:
    """As when the exports of three programs are pasted into one file. No two times are alike."""
    formats = ["%Y-%m-%d %H:%M:%S.%f", "%d/%m/%Y %H:%M:%S", "%b %d, %Y %I:%M:%S.%g %p"]
    moment = "ordered_at::timestamp + to_microseconds(order_id * 7919 % 1000000)"
    moments = ", ".join(f"strftime({moment}, '{format}')" for format in formats)
    spelt = f"""[{moments}][order_id % 3 + 1] as ordered_at,
        [price::varchar, ' ' || price, format('{{:,}}', order_id) || '.50'][order_id % 3 + 1] as price"""
    in_duckdb(root, f"copy (select * replace ({spelt}) from ({_orders(rows)})) to 'in.csv'")
    texts = _csv("../in.csv", workloads.ORDER_TYPES | {"ordered_at": "VARCHAR"}, ", thousands=','")
    read = f"(select * replace (strptime(ordered_at, {formats}) as ordered_at) from {texts})"
    return _copy_of({"path": "../in.csv"}, read)


def bad_times(root: Path, rows: int) -> Job:
    format = "%m/%d/%Y %I:%M:%S %p"
    spelt = f"if(order_id % 10000 = 5000, 'unknown', strftime(ordered_at::timestamp, '{format}'))"
    in_duckdb(root, f"copy (select * replace ({spelt} as ordered_at) from ({_orders(rows)})) to 'in.csv'")  # fmt: skip
    types = workloads.ORDER_TYPES | {"ordered_at": "TIMESTAMP"}
    read = _csv("../in.csv", types, f", timestampformat='{format}', ignore_errors=true")
    job = _copy_of({"path": "../in.csv", "on_bad_rows": "quarantine"}, read)
    job.files["schemas/raw.input.json"] = workloads.ORDER_SCHEMA.replace("TIMESTAMP", "DATETIME")
    return job


def flat_json(root: Path, rows: int) -> Job:
    numbers = "select * replace (price::double as price)"
    in_duckdb(root, f"copy ({numbers} from ({_orders(rows)})) to 'in.jsonl'")
    read = f"read_json('../in.jsonl', columns={workloads.ORDER_TYPES})"
    return _copy_of({"path": "../in.jsonl"}, read)


def odd_json(root: Path, rows: int) -> Job:
    """A column that holds now text and now an object is JSON."""
    payload = "if(order_id % 2 = 0, to_json(note), to_json({zip: zip, gift: gift})) as payload"
    in_duckdb(
        root, f"copy (select order_id, status, {payload} from ({_orders(rows)})) to 'in.jsonl'"
    )
    types = {"order_id": "BIGINT", "status": "VARCHAR", "payload": "JSON"}
    return _copy_of({"path": "../in.jsonl"}, f"read_json('../in.jsonl', columns={types})")


def nested_json(root: Path, rows: int, price: str = _PRICE, kind: str = "DECIMAL(18,2)") -> Job:
    items = f"""i as id, strftime(timestamp '2026-01-01' + to_seconds(i), '%xT%XZ') as seen,
        {{name: 'user ' || i % 5000, address: {{city: 'city ' || i % 90, zip: printf('%05d', i % 99999)}}}} as buyer,
        [{{sku: 'sku ' || hash(i, n) % 900, quantity: n + 1, price: {price}}} for n in range(i % 5)] as lines,
        ['new', 'gift', 'late'][1:i % 4] as tags"""
    in_duckdb(root, f"copy (select {items} from range({rows}) t(i)) to 'in.jsonl'")
    types = {
        "id": "BIGINT",
        "seen": "TIMESTAMPTZ",
        "buyer": "STRUCT(name VARCHAR, address STRUCT(city VARCHAR, zip VARCHAR))",
        "lines": f"STRUCT(sku VARCHAR, quantity BIGINT, price {kind})[]",
        "tags": "VARCHAR[]",
    }
    return _copy_of({"path": "../in.jsonl"}, f"read_json('../in.jsonl', columns={types})")


def _fields(**types: str | list) -> list[dict]:
    return [
        {"name": name, "type": kind} if isinstance(kind, str) else {"name": name, "type": "RECORD", "fields": kind}
        for name, kind in types.items()
    ]  # fmt: skip


_NESTED_SCHEMA = [
    *_fields(id="INTEGER", seen="TIMESTAMP"),
    *_fields(buyer=_fields(name="STRING", address=_fields(city="STRING", zip="STRING"))),
    *(
        each | {"mode": "REPEATED"}
        for each in _fields(lines=_fields(sku="STRING", quantity="INTEGER", price="NUMERIC(18,2)"), tags="STRING")
    ),
]  # fmt: skip


def odd_inside(root: Path, rows: int) -> Job:
    """A few prices within the lists are words. The peers drop those records too."""
    job = nested_json(root, rows, f"if(i % 10000 = 1, to_json('n/a'), to_json({_PRICE}))")
    keys, read = job.sources["input"]
    priced = "list_count([line.price for line in lines]) = len(lines)"
    read = f"(from {read[:-1]}, ignore_errors=true) where {priced})"
    job.sources["input"] = keys | {"on_bad_rows": "quarantine"}, read
    job.files["schemas/raw.input.json"] = json.dumps(_NESTED_SCHEMA)
    return job


def null_words(root: Path, rows: int) -> Job:
    """The source is told which word means no value, and one record is very long."""
    spelt = """if(order_id % 7 = 1, to_json('NA'), to_json(price::double)) as price,
        if(order_id = 5000, repeat('long ', 500000), coalesce(note, 'NA')) as note"""
    in_duckdb(root, f"copy (select * replace ({spelt}) from ({_orders(rows)})) to 'in.jsonl'")
    records = f"read_json('../in.jsonl', columns={workloads.ORDER_TYPES}, ignore_errors=true)"
    read = f"(select * replace (nullif(note, 'NA') as note) from {records})"
    return _copy_of({"path": "../in.jsonl", "null_values": ["NA"]}, read)


def optional_keys(root: Path, rows: int) -> Job:
    """Each record lacks other keys, and some have a text where the rest have a number."""
    values = {f"k{n:02}": f"if(hash(i, {n}) % 3 > 0, hash(i, {n}) % 1000, NULL)" for n in range(12)}
    members = ", ".join(f"{key}: {value}" for key, value in values.items())
    items = f"""i as id, json_merge_patch('{{}}', to_json({{{members}}})) as details,
        if(i % 50000 = 777, to_json('none'), to_json(i)) as code"""
    in_duckdb(root, f"copy (select {items} from range({rows}) t(i)) to 'in.jsonl'")
    details = f"STRUCT({', '.join(f'{key} BIGINT' for key in values)})"
    types = {"id": "BIGINT", "details": details, "code": "VARCHAR"}
    return _copy_of({"path": "../in.jsonl"}, f"read_json('../in.jsonl', columns={types})")


def view_chain(root: Path, count: int) -> Job:
    models = {"v0": ("table", "select range as id, 0 as steps from range(1000)")}
    for n in range(1, count + 1):
        models[f"v{n}"] = ("view", f"select id, steps + 1 as steps from <v{n - 1}>")
    return Job(models=models | {"last": ("table", f"select * from <v{count}>")})


def macros(root: Path, count: int) -> Job:
    """Each model makes about 150 calls, of a library of as many macros as there are models."""
    library = [
        "{% macro clean(value) %}{{ return(adapter.dispatch('clean')(value)) }}{% endmacro %}",
        "{% macro default__clean(value) %}coalesce({{ dbt.safe_cast(value, dbt.type_bigint()) }}, 0){% endmacro %}",
        "{% macro key_of(names) %}{% set parts = [] %}{% for name in names %}{% do parts.append(clean(name)) %}{% endfor %}"
        "{{ dbt.hash(parts | join(\" || '-' || \")) }}{% endmacro %}",
        *(
            f"{{% macro rule_{n}(name) %}}case {{% for step in range(3) %}}when {{{{ name }}}} % 7 = {{{{ step }}}} "
            f"then {{{{ clean(name) }}}} + {n} {{% endfor %}}else {{{{ var('floor', 0) }}}} end{{% endmacro %}}"
            for n in range(count)
        ),
    ]  # fmt: skip
    models = {"m0": ("table", "select range as id, range * 3 as amount from range(200)")}
    for n in range(1, count):
        rules = ", ".join(f"{{{{ rule_{(n * 7 + k) % count}('amount') }}}} as r{k}" for k in range(8))  # fmt: skip
        sql = f"select id, amount, {{{{ key_of(['id', 'amount']) }}}} as key, {rules} from <m{n // 10}>"
        models[f"m{n}"] = ("table", sql)
    files = {f"macros/m{n}.sql": "\n".join(library[n : n + 10]) for n in range(0, len(library), 10)}
    return Job(models=models, files=files, in_plain_sql=False)


_REPORTS = {
    "pricing": """select l_returnflag, l_linestatus, count(*) as lines, sum(l_quantity) as quantity,
        sum(l_extendedprice * (1 - l_discount)) as revenue from <lineitem>
        where l_shipdate < date '1998-09-01' group by all""",
    "revenue_by_nation": """select r_name, n_name, year(o_orderdate) as year, sum(l_extendedprice) as revenue
        from <lineitem> join <orders> on l_orderkey = o_orderkey join <customer> on o_custkey = c_custkey
        join <nation> on c_nationkey = n_nationkey join <region> on n_regionkey = r_regionkey group by all""",
    "margins": """select p_brand, s_nationkey, sum(l_extendedprice - ps_supplycost * l_quantity) as margin
        from <lineitem> join <partsupp> on l_partkey = ps_partkey and l_suppkey = ps_suppkey
        join <part> on l_partkey = p_partkey join <supplier> on l_suppkey = s_suppkey
        where p_size < 10 group by all""",
    "late_orders": """select o_orderpriority, count(*) as late from <orders> where o_orderkey in
        (select l_orderkey from <lineitem> where l_receiptdate > l_commitdate) group by all""",
    "large_orders": """select o_orderkey, o_totalprice, quantity from <orders> join
        (select l_orderkey, sum(l_quantity) as quantity from <lineitem> group by all having quantity > 280)
        on l_orderkey = o_orderkey""",
    "idle_customers": """select c_mktsegment, count(*) as idle, sum(c_acctbal) as balance
        from <customer> as c anti join <orders> as o on c_custkey = o_custkey group by all""",
}


def tpch(root: Path, scale: float) -> Job:
    """Six reports on TPC-H's tables. They are not the standard's queries."""
    beside = Path(sys.executable).parent
    generator = shutil.which("tpchgen-cli") or shutil.which("tpchgen-cli", path=beside)
    if not generator:
        sys.exit("the case `tpch` needs the generator: pip install tpchgen-cli")
    timed(root, generator, "csv", "--scale-factor", scale, "--output-dir", ".")
    job = Job(models={name: ("table", sql) for name, sql in _REPORTS.items()})
    for path in sorted(root.glob("*.csv")):
        with path.open() as file:
            types = {name: _tpch_type(name) for name in file.readline().strip().split(",")}
        job.sources[path.stem] = {"path": f"../{path.name}"}, _csv(f"../{path.name}", types)
    return job


def _tpch_type(name: str) -> str:
    if name.endswith(("key", "number", "quantity", "qty", "size", "shippriority")):
        return "BIGINT"
    if name.endswith(("price", "cost", "acctbal", "discount", "tax")):
        return "DECIMAL(18,2)"
    return "DATE" if name.endswith("date") else "VARCHAR"


# By name: the job, what its size counts, and the larger of its two sizes.
CASES = {
    "columns": (columns, "{:,} columns of 20,000 rows", 1000),
    "files": (small_files, "{:,} files of 100 rows", 5000),
    "partitions": (partitions, "{:,} partitions of 500 rows", 2000),
    "text": (long_text, "{:,} quoted texts of 2 kB", 200_000),
    "commas": (decimal_commas, "{:,} rows with decimal commas", 3_000_000),
    "dates": (local_dates, "{:,} rows with day-first dates", 3_000_000),
    "spelt": (spreadsheet_style, "{:,} rows with AM and PM, and thousands marked", 3_000_000),
    "quarantine": (quarantine, "{:,} rows, one in 10,000 bad", 3_000_000),
    "spellings": (
        several_spellings,
        "{:,} rows with times and amounts spelt in three ways",
        3_000_000,
    ),
    "unknown": (bad_times, "{:,} rows with AM and PM, one in 10,000 bad", 3_000_000),
    "json": (flat_json, "{:,} flat JSON records", 1_000_000),
    "nested": (nested_json, "{:,} nested JSON records", 1_000_000),
    "mixed": (odd_json, "{:,} JSON records with mixed values", 1_000_000),
    "optional": (optional_keys, "{:,} JSON records with optional keys", 1_000_000),
    "inside": (odd_inside, "{:,} nested JSON records, one in 10,000 bad", 1_000_000),
    "words": (null_words, "{:,} JSON records with a word for no value", 1_000_000),
    "views": (view_chain, "a chain of {:,} views", 1000),
    "macros": (macros, "{:,} models made of macros", 300),
    "tpch": (tpch, "TPC-H's files at scale {}", 1.0),
}
