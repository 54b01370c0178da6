from connecting import exported
from harness import TABLE


def test_clean_removes_target_and_nothing_else(project):
    project.write({"models/one.sql": TABLE + "select 1 as n", "elsewhere/kept.txt": "kept"})
    project.build()
    project.run("compile"), project.run("docs"), project.run("lineage", "one.n")
    project.run("clean", cwd="models")
    assert not (project / "target").exists()
    assert (project / "elsewhere/kept.txt").exists()
    assert project.rows("select * from one") == [(1,)]


def test_only_caches_are_removed(project):
    theirs = [
        "target/release/app", "target/CACHEDIR.TAG", "target/manifest.json", "target/docs.html",
        "target/cache/mine.bin", "target/compiled/notes.txt", "target/scratch/a/b", "build/x",
        "target/sent/0123456789abcdef01234567", "elsewhere/a.sql",
    ]  # fmt: skip
    project.write(dict.fromkeys(theirs, "kept"))
    project.write({"duckflow.yml": "clean-targets: [target, build]"})
    (project / "target/compiled/link").symlink_to(project / "elsewhere")
    export = {"path": "target/out", "mode": "append"}
    project.write(exported("select 1 as n", export)).build()
    project.run("clean")
    assert [name for name in theirs if not (project / name).exists()] == []
    assert [path.name for path in (project / "target/cache").iterdir()] == ["mine.bin"]
    project.write(exported("select 2 as n", export)).build()
    assert project.rows("from 'target/out' order by n") == [(1,), (2,)]


def test_the_databases_of_all_targets_stay_even_in_target(project):
    profile = "p: {outputs: {dev: {path: target/dev.duckdb}, prod: {path: target/dbs/prod.bin}}}"
    project.write({"models/one.sql": TABLE + "select 1 as n", "profiles.yml": profile})
    project.build()
    project.build("--target", "prod")
    project.write({"models/broken.yml": "{"})
    assert f"kept {project / 'target/dev.duckdb'}" in project.run("clean").err
    assert not (project / "target/cache").exists()
    project.write({"models/broken.yml": None})
    for target in ("dev", "prod"):
        assert project.rows("select * from one", "--target", target) == [(1,)]


def test_a_target_that_is_a_link_is_left(project):
    project.write({"models/one.sql": "select 1"})
    (project / "target").symlink_to(project / "models")
    assert "is a link" in project.run("clean", code=2).err
    assert (project / "models/one.sql").exists()


def test_naming_a_file_leaves_target(project):
    project.write({"models/one.sql": "select 1", "target/x": ""})
    project.run("clean", "--file-path", "in.csv")
    project.run("clean", "--file-path", "", code=2)
    assert (project / "target/x").exists()
