"""Exports to a function."""

import json

import pytest
from harness import TABLE

SEND = """
    import json, os
    def send(rows, context):
        if str(rows[0]["n"]) == os.environ.get("FAIL_AT"):
            raise ConnectionError("the service is down")
        with open(context.params.get("to", "sent"), "a") as file:
            print(json.dumps([row["n"] for row in rows]), file=file)
"""


def export(project, *settings, select="select range as n from range(5)", code=SEND):
    exports = ", ".join(
        f"{{name: e{i or ''}, python: 'steps/out.py:send', {each}}}"
        for i, each in enumerate(settings)
    )
    return project.write({
        "steps/out.py": code,
        "models/m.sql": TABLE + select,
        "models/m.yml": f"models: [{{name: m, exports: [{exports}]}}]",
    })  # fmt: skip


def sent(project, name="sent"):
    """The batches since it was last asked."""
    path = project / name
    batches = list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
    path.unlink(missing_ok=True)
    return batches


@pytest.mark.parametrize(
    ("settings", "rows", "sizes"),
    [("", 2500, [1000, 1000, 500]), ("", 0, []), ("batch_size: 20000", 40_000, [20_000] * 2)],
)
def test_batches_then_the_rest(project, settings, rows, sizes):
    export(project, settings, select=f"select range as n from range({rows}) order by n desc")
    assert project.build().nodes["e"]["rows"] == rows
    batches = sent(project)
    assert list(map(len, batches)) == sizes
    assert [n for batch in batches for n in batch] == list(reversed(range(rows)))


def test_arrow_batches(project):
    code = "def send(batch): print(type(batch).__name__, batch['n'].to_pylist())"
    said = export(project, "format: arrow, batch_size: 3", code=code).build().err
    assert "RecordBatch [0, 1, 2]\nRecordBatch [3, 4]\n" in said


def test_a_failed_export_is_retried_and_a_finished_one_is_not(project):
    export(project, "batch_size: 2", "params: {to: other}, where: n > 2")
    run = project.build(code=1, env={"FAIL_AT": "2"})
    assert run.ran == {"m": "built", "e": "failed", "e1": "built"}
    assert run.nodes["e"]["problems"][0].startswith("steps/out.py:4: ConnectionError: the service")
    assert (sent(project), sent(project, "other")) == ([[0, 1]], [[3, 4]])
    assert project.build().ran == {"e": "built"}
    assert sent(project) == [[0, 1], [2, 3], [4]]
    assert project.build().ran == {}
    assert sent(project) == sent(project, "other") == []


def test_it_is_retried_even_if_the_rows_go_back_to_those_last_sent(project):
    export(project, "batch_size: 2").build()
    export(project, "batch_size: 2", select="select 9 - range as n from range(5)")
    project.build(code=1, env={"FAIL_AT": "7"})
    sent(project)
    assert export(project, "batch_size: 2").build().ran == {"m": "built", "e": "built"}
    assert sent(project) == [[0, 1], [2, 3], [4]]


def test_an_edit_to_its_code_sends_again(project):
    export(project, "", code="from lib.out import send").write({"lib/out.py": SEND}).build()
    run = project.write({"lib/out.py": SEND.replace('row["n"] for', '-row["n"] for')}).build()
    assert run.nodes["e"]["reason"] == "lib/out.py changed"
    assert sent(project) == [[0, 1, 2, 3, 4], [0, -1, -2, -3, -4]]


def test_append_sends_each_row_once(project):
    export(project, "mode: append, batch_size: 2").build(code=1, env={"FAIL_AT": "2"})
    project.build()
    assert sent(project) == [[0, 1], [2, 3], [4]]
    export(project, "mode: append, batch_size: 2", select="select unnest([7, 4, 4])::bigint as n")
    assert project.build("--full-refresh").statuses["e"] == "appended"
    assert sent(project) == [[7, 4]]
    export(project, "mode: append", select="select 1 as n, 2 as more")
    assert "give the export a new `ledger`" in project.build(code=1).err


def test_append_goes_on_after_a_kill_from_the_batch_that_was_under_way(project):
    dying = SEND.replace('raise ConnectionError("the service is down")', "os._exit(9)")
    export(project, "mode: append, batch_size: 2", code=dying)
    killed = project.spawn("build", env={"FAIL_AT": "4"})
    killed.communicate()
    assert (killed.returncode, sent(project)) == (9, [[0, 1], [2, 3]])
    project.build()
    assert sent(project) == [[4]]


def test_one_function_takes_several_routes(project):
    routes = [
        {"python": "steps/out.py:send", "where": f"n % 2 = {odd}", "params": {"to": str(odd)}}
        for odd in (0, 1)
    ]
    export(project).write({"models/m.yml": {"models": [{"name": "m", "exports": routes}]}}).build()
    assert (sent(project, "0"), sent(project, "1")) == ([[0, 2, 4]], [[1, 3]])


def test_nothing_is_sent_before_the_tests_pass(project):
    export(project, "").write({"tests/small.sql": "from m where n > 3"}).build(code=1)
    assert sent(project) == []


@pytest.mark.parametrize(
    ("settings", "code", "exit_code", "expected"),
    [
        ("batch_size: 0", SEND, 2, "`batch_size` cannot be"),
        ("format: csv", SEND, 2, "dicts or arrow"),
        ("mode: ignore", SEND, 2, "overwrite or append"),
        ("partition_by: n", SEND, 2, "not for exports to Python"),
        ("", "def sned(rows): pass", 2, 'did you mean "sned"'),
        ("", "def send(rows): yield", 1, "runs none of its code"),
    ],
)
def test_mistakes(project, settings, code, exit_code, expected):
    assert expected in export(project, settings, code=code).build(code=exit_code).err
