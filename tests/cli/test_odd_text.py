"""Whatever users call their files and columns, and whatever is in them, it stays text."""

import json
import os
import subprocess
import sys

import pyarrow.dataset
import pytest
from harness import TABLE, Folder

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="has fewer signs in its names")
NAMES = ['it\'s "x"; --', "a b*[c] 50%20", "..日本語 עברית $1"]
ATTACH = [
    {"alias": "mart", "path": "mart.duckdb"},
    {"alias": "lite", "type": "sqlite", "path": "lite.db"},
]
PROFILE = {"profiles.yml": {"p": {"outputs": {"dev": {"attach": ATTACH}}}}}
STEERING = "\x1b[2J\x9b2J\u202e"


def described(**model):
    return {"models/p.yml": json.dumps({"models": [{"name": "m", **model}]}, ensure_ascii=False)}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("name", NAMES)
def test_in_paths(tmp_path, name):
    project, out = Folder(tmp_path / name), f"out/x{name}"
    project.write(described(exports=[{"path": out, "partition_by": ["k"], "mode": "append"}]))
    project.write(
        {f"data/x{name}.csv": "k,v\n1,a\n", "models/m.sql": TABLE + "from 'data'"}
    ).build()
    project.write({f"data/x{name}/x{name}.csv": "k,v\n2,b\n"}).build()
    assert project.rows("from m order by k") == [(1, "a"), (2, "b")]
    assert sorted(os.listdir(project / out)) == ["k=1", "k=2"]


@pytest.mark.parametrize("name", [*NAMES, "../a\\b", "two\nlines"])
def test_in_the_names_of_columns(project, name):
    places = ["mart.m", "lite.m"]
    exports = [
        {"path": "out/m.csv", "mode": "merge", "key": [name]},
        {"python": "steps.py:send", "mode": "append"},
        *({"table": place, "mode": "append"} for place in places),
    ]
    columns = [{"name": name, "quote": True, "data_tests": ["unique"]}]
    project.write(PROFILE | described(exports=exports, columns=columns))
    project.write({"models/m.sql": "from 'd.jsonl'", "steps.py": "def send(rows): pass"})
    records = [{"id": 1, name: name}, {"id": 2, name: "z"}]
    for count in (1, 2):
        project.write({"d.jsonl": lines(*records[:count])}).build()
    for relation in ("m", "'out/m.csv'", *places):
        assert project.records(f"from {relation} order by id") == records


def test_in_partition_values(project):
    values = [*NAMES, "..", "../../x", "/x", "a\\b", "a=b", " ", "", "NULL", "a\nb", STEERING]
    project.write({"d.jsonl": lines(*({"id": n, "k": k} for n, k in enumerate(values)))})
    project.write(described(exports=[{"path": "out/m", "partition_by": ["k"]}]))
    project.write({"models/m.sql": "from 'd.jsonl'"}).build()
    assert len(os.listdir(project / "out/m")) == len(values)
    assert project.rows("select k from 'out/m' order by id") == [(each,) for each in values]
    theirs = pyarrow.dataset.dataset(project / "out/m", partitioning="hive").to_table()
    assert theirs.sort_by("id")["k"].to_pylist() == values


def test_a_backslash_is_not_taken_for_a_slash(project):
    project.write({"a\\b/models/m.sql": "select 1", "a/b/x": ""})
    assert 'with a "\\"' in project.build(cwd="a\\b", code=2).err
    project.write({"models/m.sql": "select 1"} | described(exports=[{"path": "out\\m"}]))
    assert "has / between its folders" in project.build(code=2).err


@pytest.mark.parametrize(
    "command",
    [
        *(
            ["query", "from m", "--format", format]
            for format in ("table", "csv", "json", "markdown")
        ),
        ["build", "--preview", "1"],
        ["view", "d.csv", "--format", "csv"],
    ],
)
def test_on_a_terminal(project, command):
    project.write(
        {"d.csv": f"id,{STEERING}\n1,{STEERING}\n", "models/m.sql": "from 'd.csv'"}
    ).build()
    screen, terminal = os.openpty()
    project.spawn(*command, stdout=terminal).communicate()
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "2J\\u202e" in shown
    assert not {*"\x1b\x9b\u202e"} & {*shown}


def test_a_pipe_gets_control_characters_as_they_are(project):
    assert project.run("query", f"select '{STEERING}' a", "-f", "csv").out == f"a\n{STEERING}\n"


def test_data_gives_no_orders_to_github_actions(project):
    value = "'x' || chr(10) || '::add-mask::a ##[error]b'"
    project.write({"models/m.sql": TABLE + f"select error({value})"})
    said = project.build(code=1, env={"GITHUB_ACTIONS": "true"}).err
    assert [line[:7] for line in said.splitlines() if line.strip().startswith("::")] == ["::error"]
    assert "##[" not in said


@pytest.mark.skipif(sys.platform != "linux", reason="file names are always UTF-8 elsewhere")
def test_an_ascii_locale_changes_nothing(project):
    env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "SIGN": "é"}
    project.write(
        {
            "duckflow.yml": "vars: {town: Köln}",
            "städte.csv": "ort\nKöln\nBonn\n".encode(),
            "models/größe.sql": "{{ config(exports=[{'path': 'ü.csv'}]) }} select ort, "
            "'{{ env_var('SIGN') }}' as sign from 'städte.csv' where ort = '{{ var('town') }}'",
        }
    )

    def output(*args):
        process = project.spawn(*args, env=env, encoding="utf-8")
        out, err = process.communicate()
        assert process.returncode == 0, err
        return out

    output("build", "--select", "größe")
    assert output("query", "from 'ü.csv'", "--format", "csv") == "ort,sign\nKöln,é\n"
    assert output("search", "städte.csv", "--pattern", "ö", "-o", "-") == "ort\nKöln\n"
    command = [sys.executable, "-c", "import duckflow; duckflow.Project()"]
    library = subprocess.run(command, env=os.environ | env, cwd=project.root, capture_output=True)
    assert b"PYTHONUTF8=1" in library.stderr


def test_a_variable_that_is_not_utf8_is_named(project):
    project.write({"models/m.sql": "select '{{ env_var('SIGN') }}' as sign"})
    assert '"SIGN" is not UTF-8' in project.run("build", env={"SIGN": "\udce9"}, code=2).err
