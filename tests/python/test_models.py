"""Python models."""

import json

import pytest
from harness import TABLE

ORDERS = {
    "data/orders.csv": "id,amount\n1,10\n2,20\n",
    "models/raw.yml": "sources: [{name: raw, tables: [{name: orders, path: data/orders.csv}]}]",
    "models/orders.sql": "select * from raw.orders",
    "models/after.sql": TABLE + "select * from m",
}


def model(project, body, head="", pure=True, **files):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    code = f"{head}def model(dbt, session):\n{lines}    dbt.config(pure={pure})\n"
    return project.write({**ORDERS, "models/m.py": code, **files})


@pytest.mark.parametrize(
    "body",
    [
        "return dbt.ref('orders')",
        "return dbt.source('raw', 'orders').to_arrow_table()",
        "return dbt.ref('orders').to_arrow_reader(1)",
        "return dbt.ref('orders').df()",
        "return dbt.ref('orders').df().groupby('id').sum()",
        "return dbt.ref('orders').pl()",
        "return dbt.ref('orders').pl().lazy()",
        "yield from dbt.ref('orders').to_arrow_reader(1)",
        "for batch in dbt.ref('orders').to_arrow_reader(1): yield batch.to_pandas()",
        "yield from dbt.ref('orders').to_dicts()",
        "frame = dbt.ref('orders').df()\nreturn session.sql('select * from frame')",
        "return session.sql('select * from orders')",
        "return session.table('raw.orders')",
        "session.register('m', dbt.ref('orders').df())\nreturn session.sql('from m')",
        "frame = dbt.ref('orders').df()\nsession.commit()\nsession.close()\nreturn frame",
        "def same(n: int) -> int: return n\nsession.create_function('same', same)\n"
        "return dbt.ref('orders').select('id, same(amount) as amount')",
    ],
)
def test_what_a_model_may_give(project, body):
    model(project, body).build()
    assert project.rows("from after") == [(1, 10), (2, 20)]
    assert project.types("m") == {"id": "BIGINT", "amount": "BIGINT"}
    assert project.build().ran == {}
    # Under this view, the model next runs in one transaction with its source.
    project.write({"models/both_ways.sql": "from m union all from orders"}).build()
    project.write({"data/orders.csv": "id,amount\n3,30\n"}).build()
    assert project.rows("from after") == [(3, 30)]


def test_a_relation_keeps_its_types(project):
    values = (
        "select 170141183460469231731687303715884105727 as h, '{}'::json as j, 'a'::enum('a') as e,"
        " interval '1 month 1 microsecond' as i, '01:00:00+02'::timetz as t, ['101'::bit] as b,"
        " 'infinity'::date as d, {'u': uuid '" + "0" * 32 + "'} as s, map {1: 2.5} as m, null as n"
    )
    model(project, "return dbt.ref('all')", **{"models/all.sql": TABLE + values}).build()
    assert project.types("m") == project.types('"all"')
    assert project.texts("m") == project.texts('"all"')


def test_loading_runs_nothing(project):
    model(project, "return dbt.ref('orders')", "raise SystemExit('imported')\n")
    assert project.run("ls", "--select", "+m").out.split() == ["raw.orders", "orders", "m"]


@pytest.mark.parametrize(
    ("statement", "file"),
    [
        ("from rates import RATE", "rates.py"),
        ("from rates import RATE", "models/rates.py"),
        ("from .rates import RATE", "models/rates.py"),
        ("from lib import RATE", "lib/__init__.py"),
        ("import lib.deep.rates as r; RATE = r.RATE", "lib/deep/rates.py"),
        ("import lib.rates; RATE = lib.rates.RATE", "lib/rates.py"),
        ("from lib import front; RATE = front.RATE", "lib/rates.py"),
    ],
)
def test_an_edit_to_an_imported_module_is_a_change(project, statement, file):
    files = {file: "RATE = 2", "lib/front.py": "from .rates import RATE", "unused.py": ""}
    model(project, f"{statement}\nreturn [{{'rate': RATE}}]", **files).build()
    assert project.write({"unused.py": "A = 1"}).build().ran == {}
    assert project.write({file: "RATE = 3"}).build().nodes["m"]["reason"] == f"{file} changed"
    assert project.rows("from after") == [(3,)]
    assert project.write({file: "RATE = 3  # The same."}).build().ran == {"m": "built"}


def test_folders_may_each_have_a_module_of_one_name(project):
    code = "import helpers, random\ndef model(dbt, session): return [{'n': helpers.N, 'r': random.Random(1).random() < 1}]"
    for n in (1, 2):
        files = {f"m{n}.py": code, "helpers.py": f"N = {n}", "random.py": ""}
        project.write({f"models/{n}.x/{name}": text for name, text in files.items()})
    project.build()
    assert project.rows("from m1 union all from m2") == [(1, True), (2, True)]


@pytest.mark.parametrize(
    "expression",
    ["open('n.csv').read().split()[1]", "os.environ['N']", "os.stat('n.csv').st_size - 3"],
)
def test_a_model_runs_every_time_unless_it_is_pure(project, expression):
    model(project, f"return [{{'n': int({expression})}}]", "import os\n", pure=False)
    project.write({"n.csv": "n\n1\n"}).build(env={"N": "1"})
    assert project.build(env={"N": "1"}).ran == {"m": "built"}  # An equal result stops there.
    project.write({"n.csv": "n\n2\n\n"}).build(env={"N": "2"})
    assert project.rows("from after") == [(2,)]


@pytest.mark.parametrize(
    "reading", ["session.table(NAME)", "session.sql(f'from {NAME}').df()", "session.execute('from ' + NAME).df()"]
)  # fmt: skip
@pytest.mark.parametrize("threads", ["1", "4"])
def test_a_table_whose_name_is_computed_is_an_input(project, reading, threads):
    model(project, f"return {reading}", "NAME = 'Z'.lower() * 2\n")
    for n in (1, 2):
        files = {"models/z.sql": TABLE + f"select {n} as n", "models/zz.sql": TABLE + "from z"}
        project.write(files).build("--threads", threads)
        assert project.rows("from after") == [(n,)]
    assert project.build().ran == {}


def test_a_model_cannot_read_what_is_built_from_it_or_an_export(project):
    model(project, "return dbt.ref('orders')").build()
    run = model(project, "return session.table('AFTER'.lower())").build(code=1)
    assert "it reads after, which is built from it" in run.err
    other = {"models/o.sql": "{{ config(exports=[{'path': 'out/o.csv'}]) }} select 1 as n"}
    run = model(project, "return pandas.read_csv('out/o.csv')", "import pandas\n", **other).build(
        code=1
    )
    assert "one build behind" in run.err


def test_a_new_order_is_a_new_result(project):
    first = {"models/after.sql": TABLE + "select id from m limit 1"}
    model(project, "return dbt.ref('orders').order('id')", **first).build()
    model(project, "return dbt.ref('orders').order('id desc')", **first).build()
    assert project.rows("from after") == [(2,)]


def test_incremental(project):
    body = (
        "dbt.config(materialized='incremental', unique_key='id', packages=['pandas'])\n"
        "rows = dbt.ref('orders')\n"
        "if dbt.is_incremental:\n"
        "    [(last,)] = session.sql(f'select max(id) from {dbt.this}').fetchall()\n"
        "    rows = rows.filter(f'id >= {last}')\n"
        "return rows"
    )
    model(project, body).build()
    project.write({"data/orders.csv": "id,amount\n1,0\n2,21\n3,30\n"}).build()
    assert project.rows("from m order by id") == [(1, 10), (2, 21), (3, 30)]
    assert project.build().ran == {}
    project.build("--full-refresh")
    assert project.rows("from m order by id") == [(1, 0), (2, 21), (3, 30)]


def test_settings_schemas_tests_and_exports(project):
    body = (
        "dbt.config(alias='other', exports=[{'path': 'out/m.csv'}])\n"
        "return [{'n': dbt.config.get('n'), 'word': dbt.config.meta_get('word')}]"
    )
    settings = "config: {n: \"{{ var('n') }}\", meta: {word: hi}}, columns: [{name: n, data_tests: [not_null]}]"
    files = {
        "models/m.yml": f"models: [{{name: m, {settings}}}]",
        "schemas/m.json": [{"name": "n", "type": "INTEGER"}, {"name": "word", "type": "STRING"}],
    }
    model(project, body, **files).build("--vars", "{n: 7}")
    assert "not published" in project.build("--vars", "{n: ''}", code=1).nodes["m"]["reason"]
    assert "does not fit INTEGER" in project.build("--vars", "{n: 1.5}", code=1).err
    assert project.rows("from other", "--vars", "{n: 7}") == [(7, "hi")]
    assert (project / "out/m.csv").read_text() == "n,word\n7,hi\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("yield {'id': 9}\nraise KeyError('x')", "models/m.py:4: KeyError: 'x'\n"),
        ("return dbt.ref('orders').select('nope')", "models/m.py:3: BinderException"),
        (
            "return session.sql(\"select if(range > 3e5, error('late'), 1) from range(400000)\")",
            "late",
        ),
        ("return None", "returned None"),
        ("return 5", "not int values"),
        ("return []", "no rows to take the columns from"),
        ("return getattr(dbt, 'ref')('after')", "must be written in the model's own file"),
    ],
)
def test_a_failure_publishes_nothing(project, body, expected):
    model(project, "return dbt.ref('orders')").build()
    model(project, f"session.execute('create table side (a int)')\n{body}")
    run = project.write({"models/other.sql": "select 1"}).build("--threads", "1", code=1)
    assert run.ran == {"m": "failed", "after": "skipped", "other": "built"}
    assert expected in run.err
    assert "site-packages" not in run.err
    assert project.rows("from m") == [(1, 10), (2, 20)]
    assert project.rows("from duckdb_tables() where table_name = 'side'") == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def model(dbt, session):\n  return dbt.ref('ordres')", 'm.py:2: there is no model, seed or source "ordres"'),
        ("def model(dbt, session):\n  return dbt.ref(name)", "m.py:2:10: dbt.ref() takes only literal"),
        ("def model(dbt, session):\n  return (", "m.py:2:10: '(' was never closed"),
        ("def model(dbt): pass", "m.py:1: a model is"),
        ("def modle(dbt, session): pass", "m.py:1: a model is"),
        ("def model(dbt, session):\n  dbt.config(materialized='view')", "m.py:2: a Python model is a table"),
        ("def model(dbt, session):\n  dbt.config(materialised='table')", 'did you mean "materialized"'),
        ("def model(dbt, session):\n  orders = 1\n  session.sql('from orders')", "Rename the variable"),
    ],
)  # fmt: skip
def test_mistakes_are_found_before_anything_runs(project, code, expected):
    assert expected in project.write({**ORDERS, "models/m.py": code}).build(code=2).err


def test_one_python_model_is_a_project(project):
    project.write({"models/m.py": "def model(dbt, session): return [{'a': 1}]"}).build()
    assert project.rows("from m") == [(1,)]


def test_yielded_lengths_of_time_stay_intervals(project):
    body = "yield {'span': timedelta(hours=36), 'inside': [timedelta(seconds=1)]}"
    model(project, body, "from datetime import timedelta\n").build()
    assert project.texts("m") == [("36:00:00", '["1000000 microseconds"]')]


def test_a_step_leaves_stdout_and_the_folder_alone(project):
    body = "subprocess.run([sys.executable, '-c', 'print(1)'])\nos.chdir('..')\nreturn [{'a': 1}]"
    after = "def model(dbt, session):\n    return dbt.ref('m').df().assign(n=len(open('n').read()))"
    files = {"models/after.sql": "select 1", "models/next.py": after, "n": "abc"}
    model(project, body, "import os, subprocess, sys\n", **files)
    assert json.loads(project.spawn("build", "--json").communicate()[0])["ok"]
    assert project.rows("from next") == [(1, 3)]


def test_commands_that_need_sql(project):
    model(project, "return dbt.ref('orders')").build()
    assert "20" in project.run("show", "--select", "m").out
    project.write({"models/u.yml": "unit_tests: [{name: u, model: m, expect: {rows: []}}]"})
    assert "unit tests are for SQL" in project.build(code=2).err
