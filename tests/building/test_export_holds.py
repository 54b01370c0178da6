"""Exports follow the database, and wait while the change that they carry fails a test."""

import subprocess
import sys

import duckdb
import pytest
from harness import TABLE

TESTED = "models: [{name: lines, columns: [{name: id, data_tests: [unique]}]}]"
MART = {"profiles.yml": "p: {outputs: {dev: {attach: [{alias: mart, path: mart.duckdb}]}}}"}


def exported(to, sql, **more):
    return f"{{{{ config(materialized='table', exports=[{ {**to, **more} }]) }}}} {sql}"


def total(name="total", rows="stg"):
    return {
        f"models/{name}.sql": exported(
            {"path": "out/total.csv"}, f"select sum(amount) as n from {rows}"
        )
    }


def shop(project, **more):
    files = {
        "data/1.csv": "id,amount\n1,10\n", "rates.csv": "rate\n1\n", **total(),
        "models/stg.sql": TABLE + "from 'data/*.csv'", "models/lines.sql": TABLE + "from stg",
        "models/rates.sql": exported({"path": "out/rates.csv"}, "from 'rates.csv'"), "models/p.yml": TESTED,
    }  # fmt: skip
    project.write({**files, **more}).build()
    return project.write({"data/2.csv": "id,amount\n1,10\n"})


@pytest.mark.parametrize("rows", ["stg", "'data/*.csv'", "'data'", "read_csv('data/*.csv')"])
def test_a_file_that_is_delivered_twice_reaches_no_sibling(project, rows):
    run = shop(project, **total(rows=rows)).write({"rates.csv": "rate\n2\n"}).build(code=1)
    assert (
        "unique_lines_id fails on the same change" in run.nodes["total -> out/total.csv"]["reason"]
    )
    project.run("test")  # On the tables as they are published.
    project.build("--select", "total")
    assert (project / "out/total.csv").read_text() == "n\n10\n"
    assert (project / "out/rates.csv").read_text() == "rate\n2\n"
    project.write({"data/2.csv": "id,amount\n2,5\n"}).build()
    assert (project / "out/total.csv").read_text() == "n\n15\n"


def test_a_first_delivery_goes_on_but_a_renamed_export_is_not_one(project):
    new = {"models/new.sql": exported({"path": "out/new.csv"}, "select count(*) as n from stg")}
    shop(project).write({"models/total.sql": None, **total("renamed"), **new})
    for _ in range(2):
        project.build(code=1)
        assert (project / "out/total.csv").read_text() == "n\n10\n"
    assert (project / "out/new.csv").read_text() == "n\n2\n"


def test_a_model_that_is_deleted_after_its_rejection_holds_nothing_back(project):
    shop(project, **{"models/lines.sql": "from stg"}).build(code=1)
    renamed = {
        "models/stg.sql": None,
        "models/new.sql": TABLE + "from 'data/*.csv'",
        "models/lines.sql": "from new",
    }
    project.write({**renamed, **total(rows="new"), "data/2.csv": "id,amount\n2,5\n"}).build()
    assert (project / "out/total.csv").read_text() == "n\n15\n"


def test_an_edit_goes_on_while_a_sibling_fails_on_data_that_was_delivered(project):
    shop(project).write({"data/2.csv": "id,amount\n2,0\n"}).build()  # The total stays as it is.
    broken = {"models/lines.sql": TABLE + "from stg union all from stg"}
    project.write({**broken, **total(rows="stg where id > 1")}).build(code=1)
    assert (project / "out/total.csv").read_text() == "n\n0\n"


@pytest.mark.parametrize("command", [("run",), ("build", "--select", "other")])
def test_drift_of_an_export_outlasts_commands_that_do_not_reach_it(project, command):
    project.write({**MART, "models/m.sql": exported({"table": "mart.m"}, "from range(3)"), "models/other.sql": "select 1"}).build()  # fmt: skip
    with duckdb.connect(project / "mart.duckdb") as db:
        db.execute("delete from m")
    project.run(*command)
    project.build()
    assert project.rows("select count(*) from mart.m") == [(3,)]


@pytest.mark.parametrize("read", ["warehouse.duckdb", "mart.duckdb"])
def test_a_kill_beside_a_reader_leaves_no_export_ahead_and_loses_no_row(project, read):
    exports = [
        {"table": "mart.m", "mode": "append"},
        {"path": "out/m.csv"},
        {"python": "die.py:die"},
    ]
    project.write(
        {
            **MART,
            "data/1.csv": "id\n1\n",
            "die.py": "import os\ndef die(rows):\n    if os.environ.get('DIE'): os._exit(9)\n",
            "models/m.sql": f"{{{{ config(materialized='table', exports={exports}) }}}} from 'data/*.csv'",
        }
    ).build()
    hold = (
        f"import duckdb; db = duckdb.connect('{read}', read_only=True); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=project.root, **pipes) as reader:
        reader.stdout.readline()
        build = project.write({"data/2.csv": "id\n2\n"}).spawn(
            "build", "--threads", "1", env={"DIE": "1"}
        )
        said = build.communicate()[1]
        reader.communicate(b"\n")
    assert build.returncode == 9, said
    assert (project / "out/m.csv").read_text() == "id\n1\n2\n"
    assert project.rows("from m") == [(1,), (2,)]
    project.build()
    assert project.rows("from mart.m order by id") == [(1,), (2,)]


@pytest.mark.parametrize(
    "reader",
    [
        {"models/n.sql": "from mart.m"},
        {"models/n.sql": "from MART.main.M"},
        {"models/n.sql": "{% set r = run_query('from mart.m') %} select 1 as x"},
        {"models/n.sql": "from raw.m", "models/s.yml": "sources: [{name: raw, tables: [{name: m, table: mart.m}]}]"},
        {"tests/n.sql": "from mart.m where x < 0"},
    ],
)  # fmt: skip
def test_a_read_of_an_exported_table_is_refused(project, reader):
    project.write({**MART, "models/m.sql": exported({"table": "mart.m"}, "select 1 as x")}).build()
    assert "one build behind" in project.write(reader).build(code=1).err


def test_a_model_may_read_its_own_last_delivery(project):
    project.write({**MART, "models/m.sql": exported({"table": "mart.m"}, "select 1 as x")}).build()
    project.write(
        {"models/m.sql": exported({"table": "mart.m"}, "select x + 1 as x from mart.m")}
    ).build()
    assert project.rows("from mart.m") == [(2,)]


def test_a_tested_model_that_cannot_be_built_holds_the_change_too(project):
    refusing = TABLE + "select if(count(*) over () > 1, error('twice'), id) as id from stg"
    shop(project, **{"models/lines.sql": refusing}).build(code=1)
    assert (project / "out/total.csv").read_text() == "n\n10\n"


def test_rows_that_a_later_hook_adds_to_a_table_are_tested_before_they_go(project):
    files = {
        "models/a.sql": exported({"path": "a.csv"}, "select 1 as n"),
        "tests/positive.sql": "from a where n < 0",
    }
    for n, code in (2, 0), (-1, 1):
        hook = f"{{{{ config(post_hook='insert into a values ({n})') }}}}"
        project.write({**files, "models/z.sql": TABLE + hook + "from a"}).build(code=code)
        assert (project / "a.csv").read_text() == "n\n1\n2\n"
