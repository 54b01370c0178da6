import json

import pytest

BASE = {"models/a.sql": "select 1 as id, 2 as x, 3 as y", "models/b.sql": "select 1 as id, 4 as Z"}


def lineage(project, *args):
    return json.loads(project.run("lineage", *args, "--format", "json").out)


def sources(project, sql):
    found = lineage(project.write({**BASE, "models/m.sql": sql}), "m.v")
    return sorted(edge["from"] for edge in found["edges"]), list(found["untraced"])


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select x + z as v from a join b using (id)", ["a.x", "b.Z"]),
        (
            "with c as (select * from a), d as (select c.* exclude (y) from c) select x as v from d",
            ["a.x"],
        ),
        ("select * rename (y as v) from {{ ref('a') }}", ["a.y"]),
        ("select * replace (x * y as v) from (select *, 0 as v from a)", ["a.x", "a.y"]),
        ("select x as v from a union all select z from b", ["a.x", "b.Z"]),
        ("select x as v, y from a union all by name select id as y, z as v from b", ["a.x", "b.Z"]),
        ("select x as v from a except select z from b", ["a.x"]),
        ("select sum(x) over (partition by y order by id) as v from a", ["a.id", "a.x", "a.y"]),
        ("select sum(x) over w as v from a window w as (partition by y)", ["a.x", "a.y"]),
        ("select (select max(z) + a.x from b where b.id = a.id) as v from a", ["a.x", "b.Z"]),
        ("select x + 1 as w, w * 2 as v from a where y > 0", ["a.x"]),
        ("select id as v from a full join b using (id)", ["a.id", "b.id"]),
        ("select q as v from a as t(p, q)", ["a.x"]),
        ("select v from a, unnest([x, y]) as u(v)", ["a.x", "a.y"]),
        ("select list_transform([x], lambda y: y + 1) as v from a", ["a.x"]),
        ("with a as (select z as x from b) select x as v from a", ["b.Z"]),
        ("select s.f as v from (select {'f': x} as s from a)", ["a.x"]),
        ("select count(*) as v from a", []),
    ],
)
def test_columns_are_traced(project, sql, expected):
    assert sources(project, sql) == (expected, [])


@pytest.mark.parametrize(
    "sql",
    [
        "select v from (select columns('x|y') from a) t(v)",
        "from a pivot (sum(x) for y in (3 as v))",
        "select a as v from a",
        "select x as v from query_table('a')",
        "with recursive r as (select x as v from a union all select v + z from r, b where v < 9) from r",
    ],
)
def test_what_cannot_be_traced_is_marked(project, sql):
    assert sources(project, sql) == ([], ["m.v"])


def test_downstream_through_a_source_and_past_what_is_unknown(project):
    project.write(
        {
            "t.csv": "id,amount\n1,2\n",
            "models/s.yml": {
                "sources": [{"name": "raw", "tables": [{"name": "t", "path": "t.csv"}]}]
            },
            "models/m.sql": "select id, amount * 2 as twice from raw.t",
            "models/n.sql": "select sum(twice) as total, max(id) as last from m",
            "models/o.sql": "select m as whole from m",
        }
    )
    assert project.run("lineage", "raw.t.amount", "--downstream").out.splitlines() == [
        "raw.t.amount",
        "└── m.twice",
        "    ├── n.total",
        "    └── o.whole  (not traced: it may use twice: it uses a whole row as a value)",
    ]
    assert lineage(project, "n")["nodes"] == ["n", "m", "raw.t"]
    assert 'did you mean "twice"' in project.run("lineage", "m.twise", code=2).err


def test_lineage_follows_an_edit_of_what_a_model_reads(project):
    sql = "select v from a, b"
    for a, b, source in ("v", "w", "a.v"), ("w", "v", "b.v"):
        models = {"a": f"select 1 as {a}", "b": f"select 1 as {b}", "m": sql}
        project.write({f"models/{name}.sql": text for name, text in models.items()})
        assert [edge["from"] for edge in lineage(project, "m.v")["edges"]] == [source]


def test_names_stay_text_in_mermaid(project):
    project.write({**BASE, "models/m.sql": 'select x as "a""] --> <b>" from a'})
    assert project.run("lineage", "a.x", "--downstream", "-f", "mermaid").out.splitlines() == [
        "flowchart LR",
        '  n0["a.x"]',
        '  n1["m.a#34;#93; #45;#45;#62; #60;b#62;"]',
        "  n0 --> n1",
    ]
