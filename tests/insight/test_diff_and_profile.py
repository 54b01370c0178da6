import json
import random

import pytest
from harness import TABLE


def diff(project, *args):
    return json.loads(project.run("diff", *args, "--format", "json").out)


@pytest.fixture
def shop(project):
    config = "{{ config(materialized='table', exports=[{'path': 'out/m.csv'}]) }}"
    project.write(
        {
            "t.csv": "id,n,note,old\n1,10,a,x\n2,20,b,x\n3,30,,x\n",
            "models/stg.sql": TABLE + "from 't.csv'",
            "models/m.sql": config + "from stg",
            "models/p.yml": {
                "models": [{"name": "m", "columns": [{"name": "id", "data_tests": ["unique"]}]}]
            },
        }
    ).build()
    return project


def test_the_pending_version_is_preview_build_of_and_compared(shop):
    assert "No differences in 3 rows" in shop.run("diff", "m").out
    before = [(shop / name).read_bytes() for name in ("warehouse.duckdb", "out/m.csv")]
    found = diff(
        shop.write({"t.csv": "id,n,note,new\n2,20.0,b,y\n3,30.5,<c|d>,y\n4,40,e,y\n"}), "m"
    )
    assert (found["key"], found["rows_added"], found["rows_removed"], found["rows_changed"]) == (
        ["id"],
        1,
        1,
        1,
    )
    assert (list(found["columns_added"]), list(found["columns_removed"])) == (["new"], ["old"])
    assert found["columns_retyped"] == {"n": ["BIGINT", "DECIMAL(18,1)"]}
    assert found["share_changed"] == {"n": 0.5, "note": 0.5}
    assert (
        "| changed | 3 | 30.0 → 30.5 | NULL → \\<c\\|d\\> |"
        in shop.run("diff", "m", "-f", "markdown").out
    )
    assert before == [(shop / name).read_bytes() for name in ("warehouse.duckdb", "out/m.csv")]


def test_a_pending_version_that_fails_is_told_at_its_line(shop):
    assert (
        "models/stg.sql:2:8"
        in shop.write({"models/stg.sql": TABLE + "select nn from 't.csv'"})
        .run("diff", "m", code=1)
        .err
    )


def test_an_incremental_model_is_added_to(project):
    project.write(
        {
            "t.csv": "id\n1\n",
            "models/m.sql": "{{ config(materialized='incremental') }} from 't.csv'",
        }
    ).build()
    found = diff(project.write({"t.csv": "id\n2\n"}), "m")
    assert (found["rows_added"], found["rows_removed"]) == (1, 0)
    assert project.rows("from m") == [(1,)]


def test_hooks_change_the_pending_table_and_nothing_else(project):
    hooks = ["update {{ this }} set n = n + 1", "copy {{ this }} to 'copied.csv'"]
    model = f"{{{{ config(materialized='table', post_hook={hooks}) }}}} select 1 as n"
    project.write({"models/m.sql": model}).build()
    assert "No differences" in project.write({"copied.csv": None}).run("diff", "m").out
    assert not (project / "copied.csv").exists()


def test_two_targets(project):
    profile = "p: {outputs: {dev: {path: dev/db.duckdb}, prod: {path: prod/db.duckdb}}}"
    project.write(
        {
            "profiles.yml": profile,
            "models/t.sql": TABLE + "select 1 as id, '{{ target.name }}' as v",
            "models/m.sql": "from t",
        }
    )
    project.build()
    assert (
        'not been built in the target "prod"'
        in project.run("diff", "m", "--against", "prod", code=1).err
    )
    project.build("--target", "prod")
    [sample] = diff(project, "m", "--against", "prod", "--key", "id")["samples"]
    assert (sample["old"]["v"], sample["new"]["v"]) == ("prod", "dev")


@pytest.mark.parametrize("seed", range(4))
def test_two_files_agree_with_sets(project, seed):
    rng = random.Random(seed)
    old, new = (
        {
            (rng.randrange(5), rng.choice(["a", "b", ""])): rng.choice(["x", "X", ""])
            for _ in range(12)
        }
        for _ in "on"
    )
    for name, rows in ("old.csv", old), ("new.csv", new):
        project.write(
            {name: "a,b,v\n9,z,z\n" + "".join(f"{a},{b},{v}\n" for (a, b), v in rows.items())}
        )
    found = diff(project, "old.csv", "new.csv", "--key", "a,b")
    changed = sum(old[key] != new[key] for key in old.keys() & new.keys())
    assert [found[f"rows_{each}"] for each in ("added", "removed", "changed")] == [
        len(new.keys() - old),
        len(old.keys() - new),
        changed,
    ]
    assert diff(project, "old.csv", "new.csv")["rows_added"] == len(new.items() - old.items())
    assert "is not unique" in project.run("diff", "old.csv", "new.csv", "--key", "a", code=1).err


def test_profile_of_a_file_and_of_a_model(project):
    rows = "".join(
        f"{n},{'ab'[n < 9]},{'' if n % 2 else '2026-01-05'}\n" for n in [*range(12), 0, 0]
    )
    project.write({"t.csv": "n,k,day\n" + rows, "models/m.sql": "from 't.csv'"}).build()
    out = project.run("profile", "t.csv").out
    assert [line.split() for line in out.splitlines()[2:]] == [
        ["n", "BIGINT", "0", "12", "0", "11", "█▃▃▃▃▃▃▃▃▃▃▃"],
        ["k", "VARCHAR", "0", "2", "a", "b", "b,", "a"],
        ["day", "DATE", "6", "(43%)", "1", "2026-01-05", "2026-01-05"],
        ["14", "rows"],
    ]
    assert project.run("profile", "m").out == out
    project.write({"e.csv": "a,b\n"}).run("profile", "e.csv")


def test_all_the_rows_of_a_new_model_are_added(project):
    project.write({"models/a.sql": "select 1 as n union all select 2"})
    assert "duckflow build" in project.run("diff", "a", code=1).err
    project.build()
    project.write({"models/b.sql": "select n * 10 as n from a"})
    found = json.loads(project.run("diff", "b", "--format", "json").out)
    assert (found["old_rows"], found["rows_added"]) == (0, 2)
    assert "has not been built" in project.run("query", "from b", code=1).err
    project.run("diff", "a", "--against", "dev", code=2)
