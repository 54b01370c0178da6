"""duckflow.Project, as a notebook or a server uses it."""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from importlib.resources import files
from uuid import UUID

import duckdb
import pytest
import structlog
from harness import TABLE

import duckflow
from duckflow.core.interrupts import interrupt_user_code, interruptible

SHOP = {
    "data/orders.csv": "id,amount\n1,10\n2,20\n",
    "models/orders.sql": TABLE + "select * from 'data/orders.csv'",
    "models/shop.yml": "models: [{name: orders, columns: [{name: id, data_tests: [unique]}]}]",
}


@pytest.fixture
def shop(project):
    with duckflow.Project(project.write(SHOP).root) as opened:
        yield opened


def test_build_test_and_query(project, shop):
    report = shop.build()
    assert report.ok
    assert [(n.status, n.rows) for n in report.nodes if n.name == "orders"] == [("built", 2)]
    assert [node.status for node in shop.test().nodes] == ["passed"]
    assert shop.build("orders").counts.keys() == {"unchanged"}

    result = shop.query("select id, sum(amount) as total from orders group by id order by id")
    assert list(result) == [(1, 10), (2, 20)]
    assert str(result.to_arrow().schema.field("total").type) == "int64"
    assert result.to_pandas()["total"].tolist() == [10, 20]
    assert result.to_polars()["total"].to_list() == [10, 20]
    assert repr(result).endswith("(2 rows)")

    project.write({"data/orders.csv": "id,amount\n1,10\n1,20\n"})
    assert not shop.build().ok
    assert list(shop.query("select id from orders order by id")) == [(1,), (2,)]


def test_values_keep_their_types(shop):
    result = shop.query(
        "select 9007199254740993 as big, 1.50 as d, date '2026-01-02' as day, '{\"a\": [1]}'::json "
        "as j, timestamptz '2026-01-02 03:00:00+01' as at, uuid '" + "0" * 32 + "' as u, "
        "interval 36 hour as i, map {'k': 1} as m, '01:00:00+02'::timetz as t union all "
        "select null, null, null, null, null, null, null, null, null"
    )
    first, second = result.to_dicts()
    assert first == {
        "big": 9007199254740993, "d": Decimal("1.50"), "day": date(2026, 1, 2), "j": {"a": [1]},
        "at": datetime(2026, 1, 2, 2, tzinfo=UTC), "u": UUID(int=0), "i": timedelta(hours=36),
        "m": {"k": 1}, "t": "01:00:00+02",
    }  # fmt: skip
    assert set(second.values()) == {None}
    assert result.to_pandas()["big"][0] == 9007199254740993
    assert shop.query("select 1 as a limit 0").to_pandas().columns.tolist() == ["a"]


def test_parameters_stay_values(shop):
    text = "'; drop table orders; {{ 1 }}"
    assert list(shop.query("select ?", [text])) == [(text,)]
    assert list(shop.query("select id from 'data/orders.csv' where id = $id", {"id": 2})) == [(2,)]


def test_errors_are_typed(project, shop, tmp_path):
    with pytest.raises(duckflow.ProjectError, match="no project"):
        duckflow.Project(tmp_path / "nowhere")
    with pytest.raises(duckflow.DataError, match="has not been built"):
        shop.query("from orders")
    with pytest.raises(duckflow.DataError, match=r"^late$"):
        shop.query("select if(i > 2e6, error('late'), i) from range(3000000) as t(i)")
    project.write({"models/x.sql": "select * from ordres"})
    with pytest.raises(duckflow.ProjectError, match='did you mean "orders"'):
        shop.build()


def test_target_and_variables(project):
    project.write({
        "profiles.yml": "p: {target: a, outputs: {a: {path: a.duckdb}, b: {path: b.duckdb}}}",
        "models/x.sql": "select {{ var('n') }} as n",
    })  # fmt: skip
    duckflow.Project(project.root, target="b", vars={"n": 7}).build()
    assert project.rows("from x", "--target", "b", "--vars", "{n: 7}") == [(7,)]
    assert not (project / "a.duckdb").exists()


def test_an_open_project_blocks_no_build(project, shop):
    shop.build()
    held = shop.query("from orders")
    project.write({"data/orders.csv": "id,amount\n3,30\n"})
    _, said = project.spawn("build").communicate()
    assert "Done" in said
    assert "waiting" not in said
    assert "copy" not in said
    assert (len(held), len(shop.query("from orders"))) == (2, 1)


def test_the_callers_own_reader_blocks_no_build(project, shop):
    shop.build()
    project.write({"data/orders.csv": "id,amount\n3,30\n"})
    with duckdb.connect(project / "warehouse.duckdb", read_only=True):
        assert shop.build().ok
        assert list(shop.query("select id from orders")) == [(3,)]


def test_threads_build_and_query_and_keep_their_folder(project, shop, tmp_path, monkeypatch):
    shop.build()
    (tmp_path / "data").mkdir()
    (tmp_path / "data/orders.csv").write_text("id,amount\n9,9\n")
    monkeypatch.chdir(tmp_path)
    other = duckflow.Project("project")
    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.setattr(os, "chdir", None)
        build = pool.submit(shop.build, full_refresh=True)
        sql = "select sum(a.amount) from orders a join read_csv('data/orders.csv') using (id)"
        totals = pool.map(lambda each: list(each.query(sql)), [shop, other] * 8)
        assert list(totals) == [[(30,)]] * 16
        assert build.result().ok


def test_records_have_fields_that_structlog_takes(shop, caplog):
    with caplog.at_level(logging.INFO, "duckflow"):
        shop.build()
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[structlog.stdlib.ExtraAdder()],
        processor=structlog.processors.JSONRenderer(),
    )
    events = [json.loads(formatter.format(record)) for record in caplog.records]
    [built] = [event for event in events if event.get("node") == "orders"]
    assert (built["table"], built["rows"], built["status"]) == ("main.orders", 2, "built")
    assert built["seconds"] > 0


def test_secrets_stay_out_of_reports_and_records(project, shop, caplog, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2hunter2")
    project.write({"models/x.sql": "select error('{{ env_var('API_TOKEN') }}') as e"})
    report = shop.build()
    assert "*****" in repr(report)
    assert "*****" in caplog.text
    assert "hunter2" not in repr(report) + caplog.text


def test_steps_print_and_log_to_the_caller_and_see_every_edit(project, shop, capsys, caplog):
    code = "import logging\ndef model(dbt, session):\n  print('said')\n"
    code += (
        "  logging.getLogger('mine').warning('row %d', 1, extra={'part': 2})\n  return [{'n': %d}]"
    )
    for n in (1, 2):
        project.write({"models/p.py": code.replace("'n': %d", f"'n': {n}")})
        assert shop.build("p").ok
        assert list(shop.query("from p")) == [(n,)]
    assert capsys.readouterr().err == "said\n" * 2
    assert [(r.getMessage(), r.part) for r in caplog.records] == [("row 1", 2)] * 2


def test_a_crash_or_an_interrupt_ends_only_the_build(project, shop):
    project.write({"models/p.py": "import os\ndef model(dbt, session): os._exit(9)"})
    with pytest.raises(duckflow.DuckflowError, match="ended with code 9"):
        shop.build()

    class Interrupting(logging.Handler):
        def emit(self, record):
            raise KeyboardInterrupt

    code = "import logging, time\ndef model(dbt, session):\n  logging.getLogger('slow').error('')\n"
    project.write({"models/p.py": code + "  while True: time.sleep(0.01)"})
    logging.getLogger("slow").addHandler(Interrupting())
    with pytest.raises(KeyboardInterrupt):
        shop.build()
    project.write({"models/p.py": None})
    assert shop.build().ok


def test_json_logs_on_the_command_line(project):
    project.write(SHOP)
    lines = list(map(json.loads, project.run("build", "--log-format", "json").err.splitlines()))
    [built] = [line for line in lines if line.get("node") == "orders"]
    assert (built["level"], built["table"], built["rows"]) == ("info", "main.orders", 2)
    assert lines[-1]["ok"] is True

    assert project.run("build", "--log-level", "warning").err == ""
    assert "debug   unchanged model orders" in project.run("--log-level", "debug", "build").err

    project.write({"models/x.sql": "\nselect 1\nfrom ordres"})
    refusal = json.loads(project.run("build", "--log-format", "json", code=2).err)
    assert (refusal["level"], refusal["file"], refusal["line"]) == ("error", "models/x.sql", 2)


def test_importing_costs_nothing_and_is_typed():
    code = "import sys, duckflow; print([m for m in sys.modules if m.startswith('duck')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['duckflow']\n"
    assert all(getattr(duckflow, name) for name in duckflow.__all__)
    assert files("duckflow").joinpath("py.typed").is_file()


def test_what_python_values_could_not_hold_is_refused(project):
    opened = duckflow.Project(project.write({"models/m.sql": "select 1 as a"}).root)
    with pytest.raises(duckflow.DataError, match="too large"):
        opened.query(f"select {2**128 - 1}::uhugeint as u")
    with pytest.raises(duckflow.DataError, match="the same name"):
        opened.query("select 1 as x, 2 as x").to_dicts()


def test_an_interrupt_reaches_code_that_is_starting_a_thread():
    def start_threads(has_begun):
        with suppress(KeyboardInterrupt), interruptible():
            has_begun.set()
            while True:
                threading.Thread(target=int, daemon=True).start()

    for _ in range(30):
        has_begun = threading.Event()
        (worker := threading.Thread(target=start_threads, args=[has_begun], daemon=True)).start()
        has_begun.wait()
        time.sleep(0.002)
        interrupt_user_code()
        worker.join(30)
        assert not worker.is_alive()
