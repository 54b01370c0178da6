"""Git sources, against repositories on the disk."""

import subprocess

import pytest
from harness import TABLE, Folder


class Repository(Folder):
    def git(self, *arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(command, cwd=self.root, text=True).strip()

    def commit(self, files):
        self.write(files).git("add", "-A")
        self.git("commit", "-qm", "data")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def origin(tmp_path):
    repository = Repository(tmp_path / "origin")
    repository.git("init", "-q", "-b", "trunk")
    repository.first = repository.commit({"data/a.csv": "n\n1\n", "README.md": "words"})
    return repository


def source(project, url, settings="path: data/*.csv"):
    table = f"{{name: t, git: '{url}', {settings}}}"
    return project.write({
        "models/sources.yml": f"sources: [{{name: raw, tables: [{table}]}}]",
        "models/m.sql": TABLE + "select * from raw.t",
    })  # fmt: skip


def test_it_follows_the_default_branch(project, origin):
    source(project, origin.root.as_uri()).build()
    origin.commit({"README.md": "other words"})
    assert project.build().ran == {}
    origin.commit({"data/b.csv": "n\n2\n"})
    assert project.rows("from raw.t") == [(1,)]  # Only a build fetches.
    assert project.build().ran == {"raw.t": "appended", "m": "appended"}
    origin.git("reset", "-q", "--hard", origin.first)
    origin.commit({"data/a.csv": None, "data/c.csv": "n\n3\n"})
    project.build()
    assert project.rows("from m") == [(3,)]


@pytest.mark.parametrize("kind", ["tag", "branch", "commit", "short commit"])
def test_refs(project, origin, kind):
    origin.git("tag", "-a", "v1", "-m", "one")
    origin.git("branch", "old/data")
    origin.commit({"data/a.csv": "n\n2\n"})
    refs = {"tag": "v1", "branch": "old/data", "commit": origin.first}
    source(project, "../origin", f"ref: '{refs.get(kind, origin.first[:8])}', path: data").build()
    assert project.rows("from m") == [(1,)]
    assert project.build().ran == {}


def test_a_repository_on_a_plain_web_server(project, origin, serve):
    origin.git("update-server-info")
    source(project, serve(origin.root) + "/.git").build()
    assert project.rows("from m") == [(1,)]


def test_the_bytes_are_those_committed(project, origin):
    origin.commit({"data/a.csv": b'n\n"$Id$\nx"\n', ".gitattributes": "*.csv ident eol=crlf"})
    source(project, origin.root).build()
    assert project.rows("from m") == [("$Id$\nx",)]


def test_failures_keep_the_last_rows(project, origin, tmp_path):
    source(project, origin.root).build()

    def failure(*arguments, code=1):
        return source(project, *arguments).build(code=code).err

    assert "couldn't find remote ref nope" in failure(origin.root, "ref: nope")
    assert 'did you mean "data/a.csv"' in failure(origin.root, "path: data/aa.csv")
    assert "git fetch" in failure(tmp_path / "gone")
    assert "inside the repository" in failure(origin.root, "path: ../x.csv", code=2)
    assert "put it in quotes" in failure(origin.root, "ref: 1.10", code=2)
    assert "cannot be" in failure("--version", code=2)

    (tmp_path / "private.csv").write_text("n\n9\n")
    (origin / "data/b.csv").symlink_to(tmp_path / "private.csv")
    origin.commit({"big.csv": "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"})
    assert "data/b.csv: is a link to a place outside" in failure(origin.root)
    assert "Git LFS" in failure(origin.root, "path: big.csv")
    assert project.rows("from m") == [(1,)]


def test_a_password_in_the_url_is_neither_shown_nor_kept(project, origin):
    url = "https://me:sesame-4711@127.0.0.1/data"
    rewrite = {
        "GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": f"url.{origin.root}.insteadOf",
        "GIT_CONFIG_VALUE_0": url, "REPOSITORY": url,
    }  # fmt: skip
    source(project, '{{ env_var("REPOSITORY") }}').build(env=rewrite)
    origin.commit({"data/a.csv": "n\n1,2\n3\n"})
    run = project.build(env=rewrite, code=1)
    assert "https://127.0.0.1/data/data/a.csv:" in run.err
    files = (path for path in project.root.rglob("*") if path.is_file())
    assert not [path for path in files if b"sesame" in path.read_bytes()]
