"""After any edits, with failures in between, a build gives what a build from nothing gives."""

import random
import shutil

import duckdb
import pytest
from harness import Folder

from duckflow.sources import files

SHAPES = [
    "select id, k, v + {n} as v from {a}",
    "select id, k, v from {a} where id % {n} <> 1",
    "select a.id, a.k, a.v + b.v as v from {a} a join {b} b on a.id = b.id",
    "select a.id, a.k, coalesce(b.v, {n}) as v from {a} a left join {b} b on a.id = b.id + 1",
    "select id, k, v from {a} union all select id + 1000, k, v from {b}",
    "select min(id) as id, k, sum(v::double / 7)::bigint + {n} as v from {a} group by k",
    "select id, k, count(*) over (partition by k) + {{{{ var('x') }}}} as v from {a}",
    "with c as (from {a}) select id, k, v from c where k in (select k from {b} where v > {n})",
    "select id, k, v from {a} order by id desc, k, v limit 1{n}",
]
MODELS = 6


class World:
    def __init__(self, folder, seed):
        self.folder, self.rng, self.next_id, self.x = folder, random.Random(seed), 0, 0
        tables = [{"name": name, "path": f"data/{name}"} for name in "st"]
        folder.write({"models/sources.yml": {"sources": [{"name": "raw", "tables": tables}]}})
        for name in "st":
            self.write_file(f"data/{name}/50.csv")
        for index in range(MODELS):
            self.edit_model(index)

    def write_file(self, name):
        rng = self.rng
        lines = [["id", "k", "v"]]
        for _ in range(rng.randint(1, 4)):
            self.next_id += rng.randint(0, 1)
            lines.append([str(self.next_id), rng.choice("abc"), str(rng.randint(0, 20))])
        end = rng.choice(["\n", "\n", "\r\n", "\n\n"])
        self.folder.write({name: "".join(",".join(line) + end for line in lines).encode()})

    def data_file(self):
        return self.rng.choice(sorted((self.folder / "data").rglob("*.csv")))

    def add_file(self):
        self.write_file(f"data/{self.rng.choice('st')}/{self.rng.randint(10, 99)}.csv")

    def correct_file(self):
        self.write_file(self.data_file())

    def delete_file(self):
        if len(list((path := self.data_file()).parent.iterdir())) > 1:
            path.unlink()

    def edit_model(self, index=None):
        rng = self.rng
        index = rng.randrange(MODELS) if index is None else index
        a, b = (rng.choice(["raw.s", "raw.t", *[f"m{i}" for i in range(index)] * 2]) for _ in "ab")
        kind = rng.choice(["table", "table", "view", "ephemeral"])
        exports = [{"path": f"out/m{index}", "partition_by": ["k"]}] if index % 2 else []
        sql = rng.choice(SHAPES).format(a=a, b=b, n=rng.randint(2, 5))
        self.folder.write(
            {
                f"models/m{index}.sql": f"{{{{ config(materialized='{kind}', exports={exports}) }}}}\n{sql}"
            }
        )

    def change_variable(self):
        self.x += 1

    def damage_database(self):
        with duckdb.connect(self.folder / "warehouse.duckdb") as db:
            tables = db.execute(
                "select table_name from duckdb_tables() where schema_name = 'main' order by 1"
            ).fetchall()
            for (name,) in self.rng.sample(tables, min(1, len(tables))):
                db.execute(
                    self.rng.choice(["drop table {}", "delete from {} where k = 'a'"]).format(name)
                )

    def damage_export(self):
        if written := sorted(self.folder.root.glob("out/m*/*/*.parquet")):
            self.rng.choice(written).unlink()

    def delete_target(self):
        shutil.rmtree(self.folder / "target", ignore_errors=True)

    def build_a_part(self):
        self.add_file()
        self.build(
            "--select",
            self.rng.choice(["+m{}", "m{}", "m{}+"]).format(self.rng.randrange(MODELS)),
            code=None,
        )

    def fail(self):
        self.add_file()
        name, content = self.rng.choice(
            [
                ("data/s/bad.csv", "id,k,v\n1,2,3,4\n"),
                ("tests/no.sql", f"select count(*) from m{self.rng.randrange(MODELS)}"),
            ]
        )
        self.folder.write({name: content})
        self.build(code=1)
        self.folder.write({name: None})

    def build(self, *args, folder=None, code=0):
        (folder or self.folder).build("--vars", f"x: {self.x}", *args, code=code)

    def contents(self, folder):
        with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as db:
            ephemeral = {
                p.stem for p in (folder / "models").glob("*.sql") if "ephemeral" in p.read_text()
            }
            names = [f"m{index}" for index in range(MODELS) if f"m{index}" not in ephemeral]
            names += [f"'{folder / 'out'}/m{index}/**/*.parquet'" for index in range(1, MODELS, 2)]
            return [
                db.execute(f"select id, k, v from {name} order by all").fetchall() for name in names
            ]


@pytest.mark.parametrize("seed", range(6))
def test_every_build_equals_a_clean_one(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(files, "IN_PLACE_BYTES", seed % 3 * 60)
    world = World(Folder(tmp_path / "project"), seed)
    world.build()
    edits = [
        *[world.add_file] * 5, world.correct_file, world.delete_file, world.edit_model, world.change_variable,
        world.damage_database, world.damage_export, world.delete_target, world.build_a_part, world.fail,
    ]  # fmt: skip
    for step in range(10):
        for edit in world.rng.choices(edits, k=world.rng.randint(1, 2)):
            edit()
        world.build()
        made = shutil.ignore_patterns("target", "out", "*.duckdb*")
        clean = Folder(shutil.copytree(world.folder.root, tmp_path / f"clean{step}", ignore=made))
        world.build(folder=clean)
        assert world.contents(world.folder) == world.contents(clean), f"step {step}"
