"""Python functions in on-run-start and on-run-end."""

FILES = {
    "duckflow.yml": """
        vars: {n: 4}
        on-run-start: ["steps/run.py:setup", "create table if not exists audit (n int)"]
        on-run-end: {python: "steps/run.py:report"}
    """,
    "steps/run.py": """
        import pathlib
        STATE = {}

        def setup(context):
            STATE["token"] = "t"
            pathlib.Path("n.csv").write_text(f"n\\n{8 // context.vars['n']}\\n")

        def fetch():
            return STATE

        def report(context):
            print(sorted(f"{each.name} {each.status}" for each in context.results))
            assert context.vars["n"] != 8
    """,
    "models/s.yml": "sources: [{name: raw, tables: [{name: t, python: 'steps/run.py:fetch'}]}]",
    "models/m.sql": "select * from 'n.csv', raw.t",
}


def test_they_run_around_every_build(project):
    assert "['m built', 'n.csv built', 'raw.t built']" in project.write(FILES).build().err
    assert project.rows("from m") == [(2, "t")]
    assert "['m unchanged', 'n.csv unchanged', 'raw.t unchanged']" in project.build().err


def test_failures(project):
    said = project.write(FILES).build("--vars", "{n: 0}", code=1).err
    assert "steps/run.py:6: in a hook: ZeroDivisionError" in said
    assert "built" not in said
    run = project.build("--vars", "{n: 8}", code=1)
    assert (run.statuses["m"], run.statuses["on-run-end"]) == ("built", "failed")
    said = project.write({"duckflow.yml": "on-run-start: steps/run.py:set_up"}).build(code=2).err
    assert 'duckflow.yml:1: steps/run.py has no function "set_up"; did you mean "setup"?' in said
