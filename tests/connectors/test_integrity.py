"""An export changes its own table, and no other."""

import sqlite3
from contextlib import closing

import pytest
from connecting import Attached, pairs, sources
from servers import HOST, PASSWORD, driver, fresh_name

MERGE = {"mode": "merge", "key": ["id"]}
KINDS = ["postgres", "sqlalchemy", "redshift", "mysql", "mysql, few rights", "sqlite", "sqlite url"]
TRIGGERS = {
    "postgres": [
        "create function f() returns trigger language plpgsql as 'begin {}; return old; end'",
        "create trigger t after delete on parent for each row execute function f()",
    ],
    "mysql": ["create trigger t after delete on parent for each row {}"],
    "sqlite": ["create trigger t after delete on parent begin {}; end"],
}


def on(*kinds):
    return pytest.mark.parametrize("shop", kinds, indirect=True)


@pytest.fixture
def shop(request, project, tmp_path):
    """A database with the table `parent`, to which the project exports."""
    kind = request.param
    if kind.startswith("sqlite"):
        driver("adbc_driver_sqlite"), driver("sqlalchemy")
        path, system = tmp_path / "other", "sqlite"

        def sql(statement):
            with closing(sqlite3.connect(path, isolation_level=None)) as connection:
                return connection.execute(statement).fetchall()

        entry = {"type": "sqlite", "path": str(path)}
        if kind == "sqlite url":
            entry = {"type": "sqlalchemy", "path": f"sqlite:///{path}"}
    else:
        system = "mysql" if kind.startswith("mysql") else "postgres"
        server = request.getfixturevalue(system)
        sql, entry = server.sql, {"type": kind.partition(",")[0], "path": server.url}
        if kind == "sqlalchemy":
            driver("sqlalchemy")
            entry["path"] = server.url.replace("postgresql:", "postgresql+psycopg:")
    sql("create table parent (id integer primary key, v varchar(9) unique)")
    sql("insert into parent values (1, 'a'), (2, 'b')")
    login = fresh_name()
    if kind == "mysql, few rights":
        sql("create table _duckflow_exports (name varchar(255) primary key, mark longtext)")
        sql(f"create user {login} identified by '{PASSWORD}'")
        for table in ("parent", "_duckflow_exports"):
            sql(f"grant select, insert, update, delete on {table} to {login}")
        sql(f"grant create temporary tables on {server.database}.* to {login}")
        entry["path"] = f"mysql://{login}:{PASSWORD}@{HOST}:{server.port}/{server.database}"
    shop = Attached(project, entry)
    shop.table, shop.sql, shop.system, shop.login = "db.parent", sql, system, login
    return shop


def add_child(shop, rule, column="id"):
    kind, values = ("integer", "(1), (2)") if column == "id" else ("varchar(9)", "('a'), ('b')")
    shop.sql(f"create table child (p {kind}, foreign key (p) references parent ({column}) {rule})")
    shop.sql(f"insert into child values {values}")


def held(shop):
    return [shop.sql(f"select * from {table} order by 1") for table in ("parent", "child")]


@on(*KINDS)
@pytest.mark.parametrize("rule", ["on delete cascade", "on delete set null", ""])
def test_an_overwrite_neither_cascades_nor_leaves_orphans(shop, rule):
    add_child(shop, rule)
    before = held(shop)
    assert "foreign key" in shop.export(pairs((1, "c")), code=1).err
    assert held(shop) == before
    shop.export(pairs((1, "c")), **MERGE)
    assert held(shop) == [[(1, "c"), (2, "b")], [(1,), (2,)]]


@on(*KINDS)
@pytest.mark.parametrize(
    ("action", "code"),
    [("delete from child", 1), ("update child set p = 9", 1), ("insert into log values (1)", 0)],
)
def test_a_delete_trigger_may_only_add_rows(shop, action, code):
    shop.sql("create table child (p integer)")
    shop.sql("create table log (p integer)")
    shop.sql("insert into child values (1)")
    for statement in TRIGGERS[shop.system]:
        shop.sql(statement.format(action))
    run = shop.export(pairs((3, "c")), code=code)
    assert "trigger" in run.err or not code
    assert held(shop) == [[(1, "a"), (2, "b")] if code else [(3, "c")], [(1,)]]


@on("postgres")
@pytest.mark.parametrize(
    "statements",
    [
        [TRIGGERS["postgres"][0].format("truncate child"), TRIGGERS["postgres"][1]],
        ["create rule r as on delete to parent do also delete from child"],
        [
            TRIGGERS["postgres"][0].format("delete from child"),
            "create constraint trigger t after delete on parent initially deferred for each row execute function f()",
        ],
    ],
)
def test_postgres_rules_truncation_and_deferred_triggers(shop, statements):
    for statement in ["create table child as select 1 as p", *statements]:
        shop.sql(statement)
    assert "trigger or rule" in shop.export(pairs((3, "c")), code=1).err
    assert held(shop) == [[(1, "a"), (2, "b")], [(1,)]]


@on(*KINDS)
def test_a_merge_does_not_erase_what_refers_to_a_changed_value(shop):
    add_child(shop, "on update set null", "v")
    shop.export(pairs((1, "a"), (3, "c")), **MERGE)
    assert "foreign key" in shop.export(pairs((1, "z")), code=1, **MERGE).err
    assert held(shop) == [[(1, "a"), (2, "b"), (3, "c")], [("a",), ("b",)]]


@on("postgres", "mysql", "sqlite")
def test_a_table_that_refers_to_itself_can_be_overwritten(shop):
    shop.sql(
        "create table tree (id integer primary key, v integer, "
        "foreign key (v) references tree (id) on delete cascade)"
    )
    shop.sql("insert into tree values (1, null), (2, 1)")
    shop.table = "db.tree"
    shop.export(pairs((3, 3)))
    assert shop.rows() == [(3, 3)]


@on("mysql, few rights")
def test_mysql_with_few_rights_writes_a_table_that_nothing_refers_to(shop):
    shop.export(pairs((1, "c"), (3, "d")))
    shop.export(pairs((1, "e")), **MERGE)
    assert shop.rows() == [(1, "e"), (3, "d")]

    shop.sql("create table child (p int, foreign key (p) references parent (id) on delete cascade)")
    shop.sql("insert into child values (1)")
    assert "grant references on *.*" in shop.export(pairs((1, "f")), code=1).err
    shop.sql(f"grant references on *.* to {shop.login}")
    assert "would also change child" in shop.project.build(code=1).err


@on("mysql")
def test_mysql_refuses_a_table_that_has_no_transactions(shop):
    shop.sql("alter table parent engine = MyISAM")
    for settings in ({}, MERGE, {"mode": "append"}):
        assert "engine = InnoDB" in shop.export(pairs((3, "c"), (4, "c")), 1, **settings).err
    assert shop.rows() == [(1, "a"), (2, "b")]


@on("mysql")
def test_mysql_runs_no_trigger_that_it_could_not_undo(shop):
    shop.sql("create table child engine MyISAM select 1 as p")
    shop.sql(TRIGGERS["mysql"][0].format("delete from child"))
    assert "could not be undone" in shop.export(pairs((3, "c")), code=1).err
    assert held(shop) == [[(1, "a"), (2, "b")], [(1,)]]


@on("mysql")
def test_mysql_that_demands_primary_keys_and_defaults_to_myisam(shop):
    shop.sql("set global sql_require_primary_key = on, global default_storage_engine = MyISAM")
    try:
        shop.export(pairs((3, "c")))
        assert shop.rows() == [(3, "c")]
        shop.table = "db.made"
        shop.export(pairs((1, "a"), (2, "b")), **MERGE)
        shop.export(pairs((2, "c")), **MERGE)
        assert shop.rows() == [(1, "a"), (2, "c")]
    finally:
        shop.sql("set global sql_require_primary_key = off, global default_storage_engine = InnoDB")


@on("sqlite", "sqlite url")
def test_sqlite_merges_without_replacing_other_rows(shop):
    shop.sql("create table t (id integer primary key, v text unique on conflict replace)")
    shop.sql("insert into t values (1, 'a'), (2, 'b')")
    shop.table = "db.t"
    for row in ((1, "b"), (3, "b")):
        assert "UNIQUE" in shop.export(pairs(row), code=1, **MERGE).err
    assert shop.rows() == [(1, "a"), (2, "b")]


@on("sqlite")
def test_sqlite_overwrites_a_parent_whose_keys_stay_and_adds_no_orphan(shop):
    add_child(shop, "")
    shop.export(pairs((1, "c"), (2, "d")))
    shop.table = "db.child"
    assert "no row in parent" in shop.export("select 7 as p", code=1, mode="append").err
    assert held(shop) == [[(1, "c"), (2, "d")], [(1,), (2,)]]


@on("postgres", "sqlalchemy")
def test_postgres_moves_a_sequence_past_the_exported_ids(shop):
    shop.sql("create table t (id serial primary key, v text)")
    shop.table = "db.t"
    shop.export(pairs((1, "a"), (7, "b")))
    assert shop.sql("insert into t (v) values ('c') returning id") == [(8,)]
    shop.export(pairs((1, "a")))
    assert shop.sql("insert into t (v) values ('c') returning id") == [(9,)]


@on("postgres", "sqlalchemy")
def test_postgres_does_not_merge_keys_that_it_takes_for_one(shop):
    shop.sql("create extension citext; create table t (id citext primary key, v int)")
    shop.sql("insert into t values ('a', 0)")
    shop.table = "db.t"
    assert "collation" in shop.export(pairs(("a", 1), ("A", 2)), code=1, **MERGE).err


@on("sqlalchemy")
def test_an_unknown_dialect_is_asked_for_its_foreign_keys(shop, monkeypatch):
    """Postgres stands in, without what duckflow knows of it."""
    monkeypatch.setattr("duckflow.connectors.alchemy._INTEGRITY", {})
    shop.export(pairs((1, "a"), (2, "b")))
    shop.sql("create schema s; create table s.child (p int references parent on delete cascade)")
    assert "would also change child" in shop.export(pairs((1, "c")), code=1).err


@on("sqlite url")
def test_a_cursor_of_an_unknown_zone_or_spelling_skips_no_rows(shop):
    shop.sql("create table t (id integer, v text, at datetime)")
    shop.project.write(sources(t={"table": "db.t", "cursor": "at"}))
    for number in (1, 2):
        shop.sql(f"insert into t values ({number}, 'a', '2026-01-05 10:00:00')")
        shop.project.build()
    assert shop.project.rows("select id from raw.t order by id") == [(1,), (2,)]
