"""Build tests/dbt/shop with dbt-duckdb and with duckflow, and compare all that they leave."""

import json
import os
import shutil
import subprocess
from collections import Counter
from contextlib import chdir
from pathlib import Path

import duckdb
import pytest
from harness import Folder

HERE = Path(__file__).parent
DBT_PYTHON = Path(os.environ.get("DUCKFLOW_DBT_VENV", HERE.parents[1] / ".dbt-venv"), "bin/python")
SELECTIONS = [
    "-s revenue", "-s +revenue", "-s stg_orders+1", "-s @paid", "-s 1+revenue all_prices",
    "-s tag:early,config.materialized:view", "-s shop.marts --exclude prices tag:money",
    "-s path:models/history", "-s resource_type:seed", "-s source:files.visits+",
    "-s +exposure:board", "-s test_type:unit test_type:singular", "-s test_name:at_least",
    "-s config.meta.owner:finance,*_status", "-s package:tools", "--selector money",
]  # fmt: skip
LATER_ORDERS = """
    id,customer_id,status,amount,changed_at
    1,1,paid,10.25,2026-01-01T10:00:00
    2,1,paid,4,2026-01-05T10:00:00
    4,9,lost,1.5,2026-01-06T11:00:00
    5,3,void,20,2026-01-06T12:00:00
"""

pytestmark = pytest.mark.skipif(
    not DBT_PYTHON.exists() and not os.environ.get("DUCKFLOW_REQUIRE_DBT"),
    reason="dbt-duckdb is not installed: run `make dbt`",
)


def dbt(folder, *commands):
    answer, commands = folder / "answer.json", json.dumps([each.split() for each in commands])
    environment = {**os.environ, "DO_NOT_TRACK": "1", "PYTHONPATH": ""}
    done = subprocess.run(
        [DBT_PYTHON, HERE / "real_dbt.py", commands, answer],
        cwd=folder.root, env=environment, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(answer.read_text())


def contents(folder):
    """Every relation's kind, comments, typed columns and rows, and what the written files hold."""
    found = {}
    with chdir(folder.root), duckdb.connect() as db:
        db.execute(
            "attach 'shop.duckdb' (read_only); attach 'archive.duckdb' (read_only); use shop"
        )
        relations = db.execute(
            "select concat_ws('.', table_catalog, table_schema, table_name), table_type, "
            "table_comment from information_schema.tables where table_schema <> '_duckflow'"
        ).fetchall()
        files = [(f"'files/{each}'", "", "") for each in ("written.parquet", "parted/*/*.parquet")]
        for name, kind, comment in relations + files:
            rows = Counter(map(repr, db.execute(f"from {name}").fetchall()))
            columns = [(each[0], str(each[1])) for each in db.description]
            is_external = name.endswith(("written", "parted"))  # A view in dbt, and here a table.
            found[name] = rows + Counter(
                [is_external or kind, comment or None, *enumerate(columns)]
            )
        columns = db.execute(
            "select table_name, column_name, nullif(comment, ''), is_nullable from duckdb_columns() "
            "where not internal and (comment <> '' or not is_nullable) order by all"
        )
        found["columns"] = Counter(columns.fetchall())
    return found


def assert_same(theirs, ours, results, report):
    expected, got = contents(theirs), contents(ours)
    assert sorted(got) == sorted(expected)
    assert {
        name: (got[name] - facts, facts - got[name])
        for name, facts in expected.items()
        if got[name] != facts
    } == {}
    verdicts = {"pass": "passed", "warn": "warned"}
    tests = {
        name: (verdicts[status], failures)
        for key, (name, status, failures, _) in results.items()
        if "test." in key
    }
    assert len(tests) > 10
    assert tests == {
        name: (
            node["status"].replace("unchanged", "passed"),
            node["rows"] * (node["status"] == "warned"),
        )
        for name, node in report.nodes.items()
        if node["kind"] == "test"
    }


def test_both_tools_build_the_same_from_nothing_and_after_new_orders(tmp_path):
    theirs, ours = (
        Folder(shutil.copytree(HERE / "shop", tmp_path / n)) for n in ("dbt", "duckflow")
    )
    ours.run("deps")
    _, results, *listings = dbt(
        theirs, "deps", "build", *(f"ls --output json {s}" for s in SELECTIONS)
    )
    assert not [each for each in results.values() if each[1] in ("error", "fail", "skipped")]
    assert_same(theirs, ours, results, ours.build())

    for selection, listing in zip(SELECTIONS, listings, strict=True):
        lines = ours.run("ls", "--output", "json", *selection.split()).out.splitlines()
        nodes = (
            node for node in map(json.loads, lines) if node["kind"] not in ("export", "analysis")
        )
        listed = {node["name"].rpartition(".")[2] for node in nodes if "/" not in node["name"]}
        versioned = (
            f"{n['name']}_v{n['version']}" if n.get("version") else n["name"] for n in listing
        )
        assert listed == set(versioned), selection

    for folder in (theirs, ours):
        folder.write({"data/orders.csv": LATER_ORDERS})
    taken_over = Folder(shutil.copytree(theirs.root, tmp_path / "taken over"))
    [results] = dbt(theirs, "build")
    assert_same(theirs, ours, results, ours.build())
    assert_same(theirs, taken_over, results, taken_over.build())
