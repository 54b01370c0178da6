"""No test passes, and no difference is hidden, because a value was cast to a coarser type."""

import json

import pytest
from harness import TABLE

BIG = 2**53 + 1


def status_of(project, value, test):
    column = {"name": "v", "data_tests": [test]}
    project.write({
        "models/m.sql": f"{TABLE}select {value} as v",
        "models/m.yml": {"models": [{"name": "m", "columns": [column]}]},
    })  # fmt: skip
    statuses = project.build(code=None).statuses
    [status] = (status for name, status in statuses.items() if name.startswith(next(iter(test))))
    return status


@pytest.mark.parametrize(
    ("value", "listed", "quote", "status"),
    [
        ("date '2026-01-05'", "2026-01-05 10:00:00", True, "failed"),
        ("date '2026-01-05'", "2026-01-05 00:00:00", True, "passed"),
        ("timestamp '2026-01-05 10:00'", "2026-01-05 10:00:00+02", True, "failed"),
        ("timestamp '2026-01-05 10:00'", "2026-01-05 10:00:00", True, "passed"),
        ("2", "1.5", True, "failed"),
        ("'1.10'", 1.1, True, "failed"),
        ("1.10", 1.1, True, "passed"),
        ("null::double", 1.1, True, "passed"),
        ("'1.5'", 2, False, "failed"),
        ("'2'", 2, False, "passed"),
    ],
)
def test_accepted_values(project, value, listed, quote, status):
    test = {"accepted_values": {"values": [listed], "quote": quote}}
    assert status_of(project, value, test) == status


@pytest.mark.parametrize(("parent", "status"), [(BIG, "failed"), (BIG - 1, "passed")])
def test_an_id_that_went_through_a_float_has_no_parent(project, parent, status):
    project.write({"models/p.sql": f"select {parent} as id"})
    test = {"relationships": {"to": "ref('p')", "field": "id"}}
    assert status_of(project, f"{BIG}::double", test) == status


@pytest.mark.parametrize(
    ("type", "given", "fits"),
    [
        ("int", 1.5, False), ("int", 2.0, True), ("decimal(9,2)", "1.255", False),
        ("decimal(9,2)", 1.25, True), ("date", "2026-01-05 10:00", False),
        ("timestamp", "2026-01-05 10:00:00+02", False), ("timestamp", "2026-01-05 10:00:00", True),
        ("timestamp", "9999-12-31 10:00:00", True), ("time", "10:00:00.1234567", False),
        ("double", BIG, False), ("int[]", [1, 1.5], False), ("int[]", "[1.5]", False),
        ("struct(a int)", {"a": 1, "b": 2}, False), ("struct(a date)", {"a": "2026-01-05"}, True),
    ],
)  # fmt: skip
def test_a_unit_test_is_given_its_values_unchanged(project, type, given, fits):
    fixture = {"input": "ref('p')", "rows": [{"v": given}]}
    unit = {"name": "u", "model": "m", "given": [fixture], "expect": {"rows": [{"n": 1}]}}
    project.write({
        "models/p.sql": f"select null::{type} as v",
        "models/m.sql": "select count(v) as n from {{ ref('p') }}",
        "models/m.yml": {"unit_tests": [unit]},
    })  # fmt: skip
    assert ("p is given" in project.build(code=int(not fits)).err) != fits


@pytest.mark.parametrize("key", [[], ["--key", "id"]])
@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        (f"{BIG}", f"{BIG}::double", True),
        (f"[{{'n': {BIG}}}]", f"[{{'n': {BIG}::double}}]", True),
        (f"{BIG - 1}", f"{BIG - 1}::double", False),
        ("5", "5::double", False),
        ("[interval 1 month]", "[interval 30 days]", True),
        ("'order-03-item-00-7'", "'order-00-item-03-7'", True),
    ],
)
def test_diff(project, old, new, differs, key):
    project.write({"models/m.sql": f"{TABLE}select 1 as id, {old} as v"}).build()
    project.write({"models/m.sql": f"{TABLE}select 1 as id, {new} as v"})
    found = json.loads(project.run("diff", "m", *key, "--format", "json").out)
    assert found["rows_changed" if key else "rows_added"] == differs
