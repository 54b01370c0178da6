WARN = "{{ config(materialized='table', on_error='warn') }}\n"


def test_a_failure_is_a_warning_and_what_reads_the_model_waits(project):
    project.write(
        {
            "models/a.sql": WARN + "select '1'::int as n",
            "models/a.yml": "models: [{name: a, exports: [{name: out, path: out/a.csv}]}]",
            "models/b.sql": "from a",
            "models/z.sql": "select 1 as n",
        }
    ).build()
    project.write({"models/a.sql": WARN + "select 'x'::int as n", "models/z.sql": "select 2 as n"})
    run = project.build("--fail-fast", "--threads", "1")
    assert run.statuses == {"a": "warned", "b": "skipped", "out": "skipped", "z": "built"}
    assert "'x'" in run.nodes["a"]["problems"][0]
    assert project.rows("from a") == [(1,)]
    assert "'x'" in project.run("build").err  # It is tried again, and says why again.


def test_a_failed_test_is_still_a_failure(project):
    project.write(
        {
            "models/a.sql": WARN + "select null::int as n",
            "models/a.yml": "models: [{name: a, columns: [{name: n, data_tests: [not_null]}]}]",
        }
    )
    assert project.build(code=1).statuses["a"] == "failed"


def test_another_value_is_refused(project):
    project.write({"models/a.sql": "{{ config(on_error='ignore') }} select 1 as n"})
    assert "use fail or warn" in project.run("build", code=2).err
