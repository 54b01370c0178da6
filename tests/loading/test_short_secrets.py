"""Secrets of under four characters."""

import pytest
from connecting import profile, sources
from servers import HOST


def stored(project):
    files = (path for path in (project / "target").rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in files)


@pytest.mark.parametrize(
    ("secret", "use", "value"),
    [("zq", "'{}'", "zq"), ("zq", "'key{}end'", "keyzqend"), ("731", "{}", 731), ("x7!", "'a {}'", "a x7!")],
)  # fmt: skip
def test_one_in_a_model_is_in_no_view_and_no_compiled_sql(project, monkeypatch, secret, use, value):
    monkeypatch.setenv("API_TOKEN", secret)
    sql = "select " + use.replace("{}", "{{ env_var('API_TOKEN') }}") + " as v"
    project.write({"models/m.sql": sql}).build()
    assert project.rows("select count(*) from m where v::varchar = '" + str(value) + "'") == [(1,)]
    assert project.rows("select count(*) from duckdb_views() where view_name = 'm'") == [(0,)]
    compiled = project.run("compile", "-s", "m").out
    assert compiled == "select " + use.replace("{}", "*****") + " as v\n"
    project.run("docs")
    written = "select " + use.replace("{}", secret)
    assert written.encode() not in stored(project) + (project / "warehouse.duckdb").read_bytes()


def test_one_in_an_error_is_masked(project):
    project.write({"models/m.sql": "select '{{ env_var('API_TOKEN') }}'::int"})
    failed = project.build(code=1, env={"API_TOKEN": "zq"})
    assert "*****" in failed.err
    assert "zq" not in failed.out + failed.err


@pytest.mark.parametrize("password", ["1", "m", "row"])
def test_a_password_is_kept_out_of_target_and_ordinary_output_stays(project, password):
    url = f"postgresql://ann:{password}@{HOST}:1/shop"
    project.write(profile(attach=[{"alias": "db", "type": "postgres", "path": url}]))
    project.write(sources(t={"path": "a.csv"})).write({"a.csv": "id\n1\n"})
    project.write({"models/m.sql": "{{ config(materialized='table') }} from raw.t"})
    run = project.build()
    assert "m  (1 row" in run.err
    assert run.statuses == {"raw.t": "built", "m": "built"}
    project.build()
    assert url.encode() not in stored(project)
    project.write({"models/m.sql": f"select error('{url}')"})
    assert "ann:*****@" in project.build(code=1).err
