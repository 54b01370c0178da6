"""Spark SQL whose rows are recorded in spark_rows.json.

Run this file with a Python that has pyspark and Java to record them again from a local Spark.
"""

import json
import tempfile
from pathlib import Path

RECORDED = Path(__file__).with_name("spark_rows.json")
TABLES = {
    "t": """
        select id::int as id, n::int as n, price::decimal(10,2) as price, x::double as x, s, num,
            day::date as day, ts::timestamptz as ts
        from (values
            (1, 7, 19.99, 1.005, ' Straße ', '12', '2024-01-31', '2024-01-31 23:59:58.5'),
            (2, -7, -0.05, -2.5, 'a,b,,c', ' 007 ', '2024-02-29', '2024-03-01 00:00:00'),
            (3, 2, 100.00, 2.675, '', '-3', '2023-12-31', '2023-12-31 12:30:00'),
            (4, null, null, null, null, null, null, null)
        ) v(id, n, price, x, s, num, day, ts)""",
    "u": "from (values ('one', 1), ('uno', 1), ('five', 5), ('none', null)) v(word, id)",
    "letters": r"from (values ('ﬁn ŉ ᾳ ß'), ('ΟΔΟΣ ΟΔΟΣ. Σ ΑΣΣ ΑΣ.Α'), ('İı'), (e'a\rb'), ('a' || chr(11) || 'b'), (e'a\nb'), (''), (null)) v(s)",
    "messy": "from (values ('1.9'), ('-.5'), ('1e2'), ('x'), (''), ('1_0'), ('yes'), ('2024-2-3'), ('2024-02-30'), ('2024'), ('2024-01-05T01:02:03Z')) v(s)",
}
_EXPRESSIONS = r"""
n / 2; n div 2; n % 3; -n; n * 1.5; n + x; n + 3000000000; 1e2 + n; n + null
price + n; price * price; price / 3; price / n; n / price; price % 0.3; price * x; price - 0.001
cast(price as decimal(38,10)) * cast(price as decimal(38,10)); cast(n as decimal(38,2)) / 7
num + 1; num * 1.5; num / 2; num > 5; num = 7; num in (7, 12); num between 1 and 10; num < '2'
cast(x as int); cast(price as int); cast(x as decimal(5,2)); cast(num as int); cast(price as string); cast(x as string)
cast(ts as string); cast(ts as date); cast(day as timestamp); cast(n as boolean); cast(0.5 as string); cast(price as double)
round(x, 2); round(x); round(price, 1); round(n); floor(x); ceil(price); abs(n); sqrt(n); ln(n); pow(n, 2); exp(0); log10(100)
concat(s, '-', n); s || n; concat_ws('-', s, n); upper(s); lower(s); length(s); trim(s); ltrim(s); rtrim(s); md5(s); "text"; 'it\'s\n'
substr(s, 0, 2); substring(s, 2); substr(s, -3, 2); substr(s, -20, 15); substr(s, n, 2); substr(s, 2, n); left(s, n); right(s, n)
lpad(s, n, '*'); rpad(s, 9, 'xy'); replace(s, ','); replace(s, 'a', 'A'); instr(s, 'b'); contains(s, 'b'); startswith(s, 'a'); endswith(s, 'c')
s like 'a%'; s not like '%\_%'; s ilike 'A%'; s rlike '^\\w,'; regexp_extract(s, '(\\w),(\\w)', 2); regexp_replace(s, '(\\w),', '$1-')
split(s, ',')[0]; size(split(s, ',')); size(array(n, 5))
coalesce(n, 0.5); nvl(s, 'none'); coalesce(num, 0); nullif(n, 7); if(n > 0, 'up', 'down'); greatest(n, 3); least(n, x); isnull(n); n is not null
case when n > 2 then price when n > 0 then n end; case n when 7 then 'seven' else s end; n <=> null; n not in (7, null); not n > 2 or x < 0
year(day); quarter(day); month(ts); dayofmonth(day); dayofweek(day); dayofyear(day); weekofyear(day); hour(ts); minute(ts); second(ts); extract(year from day)
last_day(day); datediff(day, '2024-01-01'); date_add(day, n); date_sub(day, 1); add_months(day, 1); day + 1; day + interval 1 month; ts - interval 2 hours; day > '2024-01-31'; day = date '2024-01-31'
date_format(ts, 'yyyy/MM/dd HH:mm:ss.SSS EEE MMM'); date_trunc('MM', ts); trunc(day, 'year'); to_date('1/2/2024', 'M/d/yyyy'); to_timestamp('2024-01-02 03:04', 'yyyy-MM-dd HH:mm'); unix_timestamp(ts); to_date(ts)
row_number() over (order by n); rank() over (order by n desc); dense_rank() over (order by s nulls last); ntile(2) over (order by id); percent_rank() over (order by n); cume_dist() over (order by n)
lag(n, 1, 0) over (order by id); lead(s) over (order by id); sum(n) over (order by id rows between 1 preceding and current row); avg(price) over (partition by n > 0); first_value(n) over (order by n); last_value(n) over (order by id)
(select max(word) from u where u.id = t.id); exists (select * from u where u.id = t.id)
n + 1L; n * 2.5D; n * 1.5BD; -2147483648; n - -1; x % 2; x / 3; cast(n as float) * 2; cast(n as smallint) + cast(n as tinyint); 7 / 2.0; price * 100 / 3; cast(price as float) + n
'a\\b'; 'tab\t'; '\u00e9'; 'a' 'b'; '\d'; '\%'; r'\d'; s like '%\\%'; concat(true, day); length(n); substr(day, 1, 7); cast(true as int); cast(n as decimal); cast(x * 0 as string)
coalesce(price, 0); if(n > 0, price, 1); coalesce(day, ts); case when n > 0 then 1 else 2.5 end; nullif(s, ''); price = 19.99; price > '20'; x = 1.005; ts > day; n = '7'
round(x * 1000000, 1); round(price / 7, 3); round(num); floor(-price); abs(price); ceil(x); round(0.5); round(2.5e0); -price; -x
sum(price) over (); count(n) over (order by n); max(s) over (order by id range between 1 preceding and 1 following); min(n) over (order by id rows between current row and unbounded following); lag(price, 2) over (order by id desc)
date_trunc('week', day); trunc(day, 'MM'); add_months(day, -3); ts + interval '1' day; to_date('2024-01-02T03', "yyyy-MM-dd'T'HH"); cast('2024-01-02 03:04:05.1234567' as timestamp); unix_timestamp('2024-01-02 03:04:05'); year('2020-05-06'); timestamp '2024-01-01 10:00:00'; date_format(day, 'd MMMM yy')
substring(s from 2 for 3); trim(leading from s); nvl2(n, 1, 0.5); sha2(s, 256); from_unixtime(n * 86400); from_unixtime(num, 'HH:mm:ss')
"""
_QUERIES = """
select count(*) a, count(distinct n > 0) b, sum(n) c, sum(price) d, avg(price) e, avg(n) f, sum(num) g, min(s) h, max(day) i, count_if(n > 99) j, sum(n) filter (where n > 0) k, round(stddev(n), 6) l, round(var_pop(n), 6) m from t
select id from t order by n limit 2
select id, -n as n from t order by n desc limit 1
select id, -n as n from t order by n + 1 limit 2
select n > 0 as up, sum(n) as n from t group by up having n > 0
select year(day) y, count(1) c from t group by 1 order by sum(price) desc limit 1
select n % 2 as odd, sum(price) / count(*) as mean from t group by n % 2
select n, s, count(*) c from t group by rollup(n, s)
select n, count(*) c from t group by n with cube
select distinct word from u left semi join t on t.id = u.id
select id from t where num in (select id + 6 from u) or id not in (select id from u)
select word from u left anti join t on t.id = u.id
select * from u full join (select n, id from t) k using (id)
select t.n, u.* from t join u on t.num + 8 = u.id
select a.id, word from t a, u where a.id = u.id
with a as (select n / 2 as half from t), b as (select half * 2 as whole from a) select * from b
select n from t union select price from t union all select null order by n limit 4
select n > 0 as up, s, count(*) c from t group by grouping sets ((n > 0, s), (s), ())
select n > 0 as up, max(price) m from t group by all
select distinct n % 2 as odd from t order by odd desc limit 1
select id, n from t order by 2 desc, id limit 2 offset 1
select -n as n, id from t order by abs(n), n limit 2
select n, sum(sum(price)) over (order by n) as running from t group by n
select * from (select id, row_number() over (partition by n > 0 order by price desc) rn from t) x where rn = 1
select /*+ broadcast(u) */ t.id, word from t left outer join u on t.id = u.id and word <> 'uno'
select t.n, word from t right join u using (id) where not exists (select 1 from u v where v.id > u.id)
select id from t where price > (select avg(price) from t k) or n = (select min(n) from t)
select 1 as a, n from t intersect select id, n from t
select id from t union all select id from u intersect select 5
select null as a union all select null union all select s from t
select COUNT(*), Sum(t.PRICE), avg(num), max(s), count(n) from t
select T.ID, N from T where Id = 1
select sum(n) a, avg(price) b, count(*) c from t where false
select id from t except select id from u
select n as v from t union all select num from t
select id, part from t lateral view explode(split(s, ',')) parts as part
select n + 1 as a, a * 2 as `B b`, cast(num as int) from t
select upper(s) a, lower(s) b, s ilike '%δος %' c, s ilike 'i_' d, s rlike '^a.b$' e, s rlike '(?s)a.b' f, s rlike '(?i)A\\\\sB' g, regexp_replace(s, '[^\\\\s]', '_') h, size(split(s, '\\\\S')) i from letters
select try_cast(s as int) a, try_cast(s as double) b, try_cast(s as date) c from messy
"""
_WITHOUT_ANSI = """
select s, cast(s as int) a, cast(s as double) b, cast(s as decimal(5,1)) c, cast(s as boolean) d, cast(s as date) e, cast(s as timestamp) f, s > 0 g, s * 2 h from messy
select id, n / 0 a, n % 0 b, price / 0 c, split(s, ',')[3] d, num * num e, to_date(s, 'yyyy-MM-dd') f from t
"""


def _row_of(line):
    items = (f"{each} as c{index}" for index, each in enumerate(line.split("; ")))
    return f"select id, {', '.join(items)} from t"


_BOTH = [*map(_row_of, _EXPRESSIONS.strip().splitlines()), *_QUERIES.strip().splitlines()]
CASES = [(sql, True) for sql in _BOTH]
CASES += [(sql, False) for sql in _BOTH if "num" in sql or "size" in sql]
CASES += [(sql, False) for sql in _WITHOUT_ANSI.strip().splitlines()]


def shown(table):
    """An Arrow table's types and rows, as text."""
    columns = [f"{field.name} {field.type}".replace("Etc/", "") for field in table.schema]
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [" | ".join(columns), *sorted(" | ".join(map(str, row)) for row in rows)]


def record():
    import duckdb
    from pyspark.sql import SparkSession

    settings = {
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    duckdb.sql("set timezone = 'UTC'")
    with tempfile.TemporaryDirectory() as folder:
        for name, select in TABLES.items():
            duckdb.sql(f"copy ({select}) to '{folder}/{name}.parquet'")
            spark.read.parquet(f"{folder}/{name}.parquet").createOrReplaceTempView(name)
        rows = {}
        for sql, ansi in CASES:
            spark.conf.set("spark.sql.ansi.enabled", ansi)
            rows[f"ansi={ansi}: {sql}"] = shown(spark.sql(sql).toArrow())
    RECORDED.write_text(json.dumps(rows, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    record()
