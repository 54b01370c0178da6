"""Which folder above the working directory is taken for the project."""

import pytest

HERE = {"work/a.csv": "id\n1\n"}


@pytest.mark.parametrize(
    "files",
    [
        {"seeds/other/x.csv": "a\n1\n"},
        {"models/net.yaml": "layers: 3", "tests/t.sql": "select 1"},
        {"models/schema.sql": "-- select\ncreate table t as select 1"},
        {"snapshots/dump.sql": "select pg_catalog.set_config('a', 'b', false);"},
        {"profiles.yml": "ann: {theme: dark}"},
        {"models/m.sql": "select 1", "work/.git/HEAD": ""},
    ],
)
def test_a_familiar_name_above_makes_no_project(project, files):
    project.write(HERE | files)
    assert project.run("query", "from 'a.csv'", "-f", "csv", cwd="work").out == "id\n1\n"
    assert "there is no project" in project.run("build", cwd="work", code=2).err
    assert not (project / "target").exists()


@pytest.mark.parametrize(
    ("files", "cwd"),
    [
        ({"models/m.sql": "-- note\n/* more */ (select 1)"}, "work"),
        ({"models/a/m.sql": "{{ config(tags='x') }} select 1"}, "models/a"),
        ({"models/s.yml": "sources: [{name: r, tables: [{name: m, path: work}]}]"}, "work"),
        ({"seeds/a/m.csv": "id\n1\n"}, "seeds/a"),
        ({"seeds/m.csv": "id\n1\n", "duckflow.yml": "name: shop", "work/.git/HEAD": ""}, "work"),
        ({"models/m.sql": "select 1", "work/seeds/x.csv": "", "work/in/a": ""}, "work/in"),
    ],
)
def test_a_project_is_found_from_its_folders(project, files, cwd):
    assert project.write(HERE | files).run("ls", cwd=cwd).out in ("m\n", "r.m\n")


def test_a_file_in_the_working_directory_is_explained(project):
    project.write(HERE | {"models/m.sql": "select 1"})
    assert f"root, {project.root}" in project.run("query", "from 'a.csv'", cwd="work", code=1).err
