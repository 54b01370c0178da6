"""A delivery belongs to its destination: no rename, loss or restore repeats or loses a row."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from connecting import Attached, export_of, exported, profile
from servers import HOST, driver

tables = pytest.mark.parametrize("sink", ["postgres", "sqlite", "delta", "duckdb"], indirect=True)
every = pytest.mark.parametrize(
    "sink", ["postgres", "sqlite", "delta", "duckdb", "kafka", "python"], indirect=True
)
SEND = """
    def send(rows):
        with open("sent", "a") as file:
            file.writelines(f"{row['id']}\\n" for row in rows)
    """


def numbers(*ids):
    return f"select unnest({list(ids)}) as id"


class Sink:
    """A destination of any kind that models append to."""

    def __init__(self, kind, project, entry):
        self.kind, self.project = kind, project.write({"out.py": SEND})
        self.db = Attached(project, entry)
        self.where = {"python": "out.py:send"} if kind == "python" else {"table": self.db.table}

    def write(self, *ids, model="m", **settings):
        export = {**self.where, "mode": "append", **settings}
        return self.project.write(exported(numbers(*ids), export, model=model))

    def append(self, *ids, code=0, **settings):
        return self.write(*ids, **settings).build(code=code)

    def remove(self, model):
        self.project.write({f"models/{model}.sql": None, f"models/{model}.yml": None})

    def ids(self):
        if self.kind == "python":
            return sorted(map(int, (self.project / "sent").read_text().split()))
        return [id for (id,) in self.db.rows("id")]

    def sql(self, statement):
        statement = statement.format(self.db.name)
        if self.kind == "postgres":
            self.server.sql(statement)
        elif self.kind == "duckdb":
            with duckdb.connect(self.db.entry["path"]) as db:
                db.execute(statement)
        else:
            with closing(sqlite3.connect(self.db.entry["path"])) as db:
                db.executescript(statement)

    def delta(self):
        return driver("deltalake").DeltaTable(f"{self.db.entry['path']}/{self.db.name}")

    def delete(self, condition):
        if self.kind == "delta":
            self.delta().delete(condition)
        else:
            self.sql("delete from {} where " + condition)

    def lose_mark(self):
        """A Delta table's expires with its log."""
        if self.kind == "delta":
            (table := self.delta()).alter.set_table_properties({"delta.appendOnly": "false"})
            table.create_checkpoint()
            log = f"{self.db.entry['path']}/{self.db.name}/_delta_log"
            for version in range(table.version()):
                Path(log, f"{version:020}.json").unlink(missing_ok=True)
        else:
            is_attached = self.kind == "duckdb"
            self.sql(
                "drop schema _duckflow cascade" if is_attached else "drop table _duckflow_exports"
            )


@pytest.fixture
def sink(request, project, tmp_path):
    kind, server = request.param, None
    entry = {"type": kind, "path": str(tmp_path / "other")}
    if kind == "postgres":
        entry["path"] = (server := request.getfixturevalue("postgres")).url
    elif kind == "kafka":
        entry["path"] = f"{HOST}:{request.getfixturevalue('kafka_port')}"
    elif kind in ("sqlite", "delta"):
        driver("deltalake" if kind == "delta" else "adbc_driver_sqlite")
    else:
        entry = {"type": "duckdb", "path": str(tmp_path / "other.duckdb")}
    made = Sink(kind, project, entry)
    made.server = server
    return made


@every
def test_a_renamed_model_or_export_and_another_spelling(sink):
    sink.append(1, 2)
    sink.append(2, 3)
    sink.remove("m")
    assert export_of(sink.append(2, 3, model="renamed")) == ("unchanged", 0)
    sink.append(1, 4, model="renamed", name="named")
    if sink.kind == "python":
        sink.where = {"python": "./out.py:send"}
    else:
        path = sink.db.entry["path"]
        path = (
            path + "?application_name=x"
            if sink.kind == "postgres"
            else path.replace("/other", "/./other")
        )
        sink.project.write(profile(attach=[{**sink.db.entry, "alias": "alias", "path": path}]))
        sink.where = {"table": f"alias.{sink.db.name}"}
    sink.append(1, 4, 5, model="renamed", name="named again")
    assert sink.ids() == [1, 2, 3, 4, 5]
    assert sink.project.build().ran == {}


@every
def test_two_models_each_send_their_rows_through_renames_and_a_lost_warehouse(sink):
    sink.write(1, 2, model="a")
    sink.append(2, 3, model="b")
    assert sink.ids() == [1, 2, 2, 3]
    sink.remove("a")
    sink.write(1, 2, 4, model="z")
    sink.append(1, 2, 3, model="b")
    assert sink.ids() == [1, 1, 2, 2, 3, 4]
    sink.remove("b"), sink.remove("z")
    sink.write(1, 2, 4, 5, model="c")
    sink.append(1, 2, 3, 5, model="d")
    (sink.project / "warehouse.duckdb").unlink()
    sink.append(1, 2, 3, 5, 6, model="d")
    assert sink.ids() == [1, 1, 2, 2, 3, 4, 5, 5, 6]
    assert sink.project.build().ran == {}


@every
def test_two_models_that_exchange_their_names(sink):
    sink.write(1, 2, model="a")
    sink.append(2, 3, model="b")
    sink.write(2, 3, model="a")
    sink.append(1, 2, model="b")
    assert sink.ids() == [1, 2, 2, 3]
    sink.append(1, 2, 3, model="b")
    assert sink.ids() == [1, 2, 2, 3, 3]


@every
def test_a_restored_warehouse(sink):
    sink.append(1)
    backup = (sink.project / "warehouse.duckdb").read_bytes()
    sink.append(1, 2)
    sink.project.write({"warehouse.duckdb": backup})
    sink.append(1, 2, 3)
    assert sink.ids() == [1, 2, 3]


@pytest.mark.parametrize("sink", ["kafka"], indirect=True)
@pytest.mark.parametrize("settings", [{}, {"mode": "merge", "key": "id"}])
def test_a_fresh_checkout_finds_its_rows_in_the_topic(sink, settings):
    sink.append(1, 2, **settings)
    (sink.project / "warehouse.duckdb").unlink()
    shutil.rmtree(sink.project / "target")
    sink.append(1, 2, 3, **settings)
    assert sink.ids() == [1, 2, 3]


@tables
def test_a_lost_mark(sink):
    sink.append(1, 2)
    sink.append(1, 2, 3)
    sink.lose_mark()
    assert export_of(sink.project.build()) == ("unchanged", 0)
    assert sink.project.build().ran == {}
    sink.lose_mark()
    (sink.project / "warehouse.duckdb").unlink()
    sink.append(1, 2, 3, 4)
    assert sink.ids() == [1, 2, 3, 4]


@tables
def test_a_table_restored_without_its_mark_gets_the_later_rows_of_every_model(sink):
    sink.append(1, 2, model="a")
    sink.append(3, model="b")
    sink.append(1, 2, 4, model="a")
    sink.delete("id > 2")
    sink.project.build()
    assert sink.ids() == [1, 2, 3, 4]
    assert sink.project.build().ran == {}


@pytest.mark.parametrize("sink", ["sqlite", "duckdb", "delta"], indirect=True)
def test_a_table_restored_with_its_mark(sink):
    sink.append(1, 2)
    sink.delete("id = 1")
    path = sink.db.entry["path"]
    backup = sink.delta().version() if sink.kind == "delta" else shutil.copy(path, f"{path}.old")
    sink.append(1, 2, 3)
    sink.delta().restore(backup) if sink.kind == "delta" else shutil.copy(backup, path)
    sink.project.build()
    assert sink.ids() == [2, 3]


@tables
def test_rows_that_readers_removed_are_not_sent_again(sink):
    sink.append(1, 2)
    sink.append(1, 2, 3)
    for condition in ("id = 1", "true"):
        sink.delete(condition)
        assert export_of(sink.project.build()) == ("unchanged", 0)
        assert sink.project.build().ran == {}
    sink.append(1, 2, 3, 4)
    assert sink.ids() == [4]


@pytest.mark.parametrize("sink", ["delta"], indirect=True)
def test_an_expired_mark_does_not_start_a_named_ledger_anew(sink):
    sink.append(1, 2, ledger="v2")
    sink.delete("id = 1")
    sink.lose_mark()
    sink.append(1, 2, 3, ledger="v2")
    assert sink.ids() == [2, 3]


@pytest.mark.parametrize("sink", ["sqlite"], indirect=True)
@pytest.mark.parametrize("lost", ["mark", "warehouse"])
def test_what_cannot_be_known_is_refused_until_a_new_ledger_is_named(sink, lost):
    sink.append(1, 2)
    sink.delete("true")
    sink.lose_mark() if lost == "mark" else (sink.project / "warehouse.duckdb").unlink()
    assert "a new `ledger`" in sink.append(1, 2, 3, code=1).err
    sink.append(1, 2, 3, ledger="v2")
    sink.append(1, 2, 3, 4, ledger="v2")
    assert sink.ids() == [1, 2, 3, 4]


@tables
def test_rows_that_a_merge_added_count_as_sent(sink):
    sink.append(1, key="id")
    sink.append(1, 2, mode="merge", key="id")
    sink.append(1, 2, 3, key="id")
    assert sink.ids() == [1, 2, 3]


@pytest.mark.parametrize("sink", ["python"], indirect=True)
def test_two_targets_in_one_file_have_a_ledger_each(sink):
    outputs = {name: {"path": "shared.duckdb", "schema": name} for name in ("dev", "prod")}
    sink.write(1).write({"profiles.yml": {"shop": {"outputs": outputs}}})
    for target in ("dev", "prod", "dev", "prod"):
        sink.project.build("--target", target)
    assert sink.ids() == [1, 1]


@pytest.mark.parametrize("sink", ["python"], indirect=True)
@pytest.mark.parametrize(("ledger", "ids"), [("out.py:send", [1, 2]), ("v2", [1, 1, 2])])
def test_a_moved_function_has_to_say_whether_it_is_the_same_destination(sink, ledger, ids):
    sink.append(1)
    sink.project.write({"moved.py": SEND})
    sink.where = {"python": "moved.py:send"}
    assert '`ledger: "out.py:send"`' in sink.append(1, 2, code=1).err
    sink.append(1, 2, ledger=ledger)
    assert sink.ids() == ids


@pytest.mark.parametrize("sink", ["duckdb"], indirect=True)
def test_an_attached_table_keeps_other_columns_and_other_tables_their_rows(sink):
    sink.sql("create table {} as select 1 as id, 'kept' as note")
    sink.append(1, 2, mode="merge", key="id")
    assert sink.db.rows() == [(1, "kept"), (2, None)]
    sink.sql(
        "alter table {0} drop note; create table child as select 1 as id; "
        "create trigger emptying after delete on {0} for each statement delete from child"
    )
    assert '"emptying"' in sink.append(3, code=1, mode="overwrite").err
    assert sink.db.reader.rows("from db.child") == [(1,)]


@pytest.mark.parametrize("sink", ["kafka"], indirect=True)
@pytest.mark.parametrize(("denials", "code"), [(2, 0), (10**6, 1)])
def test_a_topic_that_is_being_created_is_waited_for(sink, monkeypatch, denials, code):
    """The mock has a new topic at once, so its answers are changed to those of a broker."""
    kafka, left = driver("confluent_kafka"), iter(range(denials))
    real = kafka.Producer.list_topics

    def list_topics(producer, topic, timeout):
        found = real(producer, topic, timeout)
        if next(left, None) is not None:
            found.topics[topic].error = kafka.KafkaError(kafka.KafkaError.UNKNOWN_TOPIC_OR_PART)
        return found

    denying = type("Producer", (kafka.Producer,), {"list_topics": list_topics})
    monkeypatch.setattr(kafka, "Producer", denying)
    sink.db.attach({**sink.db.entry, "options": {"topic.metadata.propagation.max.ms": 600}})
    assert ("has no topic" in sink.append(1, code=code).err) == bool(code)


def files(project, *ids, code=0, **settings):
    return project.write(exported(numbers(*ids), settings)).build(code=code)


def published(project, path):
    return [id for (id,) in project.rows(f"select id from '{path}' order by id")]


each_file_export = pytest.mark.parametrize(
    "settings",
    [
        {"path": path, "mode": mode, "key": "id"}
        for path in ("out/m", "out/m.csv")
        for mode in ("overwrite", "append", "merge")
    ],
    ids=lambda settings: f"{settings['path']} {settings['mode']}",
)


def marker_folder(project, settings):
    return project / "out" / f".{os.path.basename(settings['path'])}.duckflow"


@each_file_export
def test_files_whose_marker_is_lost(project, settings):
    files(project, 1, **settings)
    files(project, 1, 2, **settings)
    shutil.rmtree(marker_folder(project, settings))
    project.build()
    assert project.build().ran == {}
    files(project, 1, 2, 3, **settings)
    assert published(project, settings["path"]) == [1, 2, 3]


@each_file_export
@pytest.mark.parametrize("restored", ["files", "marker", "both", "over the new"])
def test_files_that_were_restored(project, settings, restored):
    files(project, 1, **settings)
    backup = shutil.copytree(project / "out", project / "backup")
    files(project, 1, 2, **settings)
    for old in backup.iterdir():
        new, part = project / "out" / old.name, "marker" if old.name[0] == "." else "files"
        if restored in (part, "both") or (restored, part) == ("over the new", "files"):
            if old.is_dir() and restored != "over the new":
                shutil.rmtree(new)
            shutil.copytree(old, new, dirs_exist_ok=True) if old.is_dir() else shutil.copy2(
                old, new
            )
    project.build()
    assert published(project, settings["path"]) == [1, 2]
    assert project.build().ran == {}


def test_files_that_were_taken_away_and_a_lost_marker_are_refused(project):
    settings = {"path": "out/m", "mode": "append"}
    files(project, 1, **settings)
    [first] = (project / "out/m").iterdir()
    files(project, 1, 2, **settings)
    [newest] = set((project / "out/m").iterdir()) - {first}
    newest.unlink()
    assert project.build().ran == {}
    shutil.rmtree(marker_folder(project, settings))
    assert "holds 1 of the 2 rows" in project.build(code=1).err
