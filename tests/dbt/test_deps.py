"""The hub is a server of the tests' own, which answers as hub.getdbt.com's API does."""

import hashlib
import io
import json
import subprocess
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import Folder


def package(name, version, needs=""):
    return {
        "dbt_project.yml": f"name: {name}",
        "macros/m.sql": f"{{% macro version() %}}{version}{{% endmacro %}}",
        "packages.yml": f"packages: [{needs}]",
    }


class Hub(Folder):
    def publish(self, name, releases):
        versions = {}
        for version, files in releases.items():
            with tarfile.open(self / f"{name}-{version}.tar.gz", "w:gz") as archive:
                for path, text in files.items():
                    member = tarfile.TarInfo(f"{name}-{version}/{path}")
                    member.size = len(text)
                    archive.addfile(member, io.BytesIO(text.encode()))
            versions[version] = {"downloads": {"tarball": f"{self.url}/{name}-{version}.tar.gz"}}
        self.write({f"api/v1/acme/{name}.json": {"name": name, "versions": versions}})


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "hub")
    quiet = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(quiet, directory=hub.root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hub.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("DBT_PACKAGE_HUB_URL", hub.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        hub.publish(
            "base", {v: package("base", v) for v in ("1.2.0", "1.9.0", "1.10.0", "2.0.0-rc1")}
        )
        yield hub
        server.shutdown()


def installed(dbt, entries, name="base", *options):
    dbt.write({"packages.yml": f"packages: [{entries}]"}).run("deps", *options)
    return dbt.rows(f"select '{{{{ {name}.version() }}}}'")[0][0]


def test_the_newest_version_that_fits_every_range_or_the_locked_one(dbt, hub):
    anything = "{package: acme/base, version: '>=1.0.0'}"
    assert installed(dbt, anything) == "1.10.0"
    hub.publish("top", {"0.1.0": package("top", 1, "{package: acme/base, version: '<1.10.0'}")})
    assert installed(dbt, anything + ", {package: acme/top, version: 0.1.0}") == "1.9.0"
    dbt.write({"package-lock.yml": "packages: [{package: acme/base, version: 1.2.0}]"})
    assert installed(dbt, anything) == "1.2.0"
    assert installed(dbt, anything, "base", "--upgrade") == "1.10.0"
    assert [path.name for path in (dbt / "dbt_packages").iterdir()] == ["base"]


@pytest.mark.parametrize(
    ("entry", "code", "message"),
    [
        ("{package: acme/base, version: 3.0.0}", 2, "the newest are 1.10.0"),
        ("{package: acme/gone, version: 1.0.0}", 1, "404"),
        ("{package: acme/climbs, version: 1.0.0}", 1, "cannot be unpacked"),
        ("{package: acme/named, version: 1.0.0}", 2, "not a valid package name"),
        ("{local: nowhere}", 2, "no dbt_project.yml"),
    ],
)
def test_a_failure_leaves_the_installed_packages(dbt, hub, entry, code, message):
    hub.publish("climbs", {"1.0.0": {"../../../outside": "x"}})
    hub.publish("named", {"1.0.0": package("../models", 1)})
    installed(dbt, "{package: acme/base, version: 1.2.0}")
    assert message in dbt.write({"packages.yml": f"packages: [{entry}]"}).run("deps", code=code).err
    assert dbt.rows("select '{{ base.version() }}'") == [("1.2.0",)]


def test_a_git_package_at_a_tag_in_a_subdirectory(dbt, tmp_path):
    repository = Folder(tmp_path / "repository")

    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        subprocess.run(
            ["git", *identity, *arguments], cwd=repository.root, check=True, capture_output=True
        )

    git("init")
    for version in ("v1", "v2"):
        repository.write({f"sub/{path}": text for path, text in package("base", version).items()})
        git("add", ".")
        git("commit", "-m", version)
        git("tag", version)
    entry = f"git: '{repository.root}', subdirectory: sub"
    assert installed(dbt, f"{{{entry}, revision: v1}}") == "v1"
    assert installed(dbt, f"{{{entry}}}") == "v2"

    git("branch", "stable")
    first = subprocess.check_output(["git", "rev-parse", "v1"], cwd=repository.root, text=True)
    place = {"git": str(repository.root), "subdirectory": "sub"}
    listed = place | {"revision": "stable"}
    spec = json.dumps(listed | {"warn-unpinned": None, "unrendered": listed}, sort_keys=True)
    lock = {
        "packages": [place | {"revision": first.strip()}],
        "sha1_hash": hashlib.sha1(spec.encode()).hexdigest(),
    }
    dbt.write({"package-lock.yml": lock})
    assert installed(dbt, f"{{{entry}, revision: stable}}") == "v1"
    assert installed(dbt, f"{{{entry}, revision: stable}}", "base", "--upgrade") == "v2"
    assert installed(dbt, f"{{{entry}, revision: v2}}") == "v2"  # The lock is for another list.


def test_a_local_package_is_followed_and_a_missing_one_says_what_to_do(dbt):
    dbt.write({f"vendor/{path}": text for path, text in package("base", 1).items()})
    dbt.write(
        {
            "packages.yml": "packages: [{local: vendor}]",
            "models/m.sql": "select {{ base.version() }}",
        }
    )
    assert "duckflow deps" in dbt.build(code=2).err
    dbt.run("deps")
    dbt.build()
    dbt.write({"vendor/macros/m.sql": package("base", 22)["macros/m.sql"]}).build()
    assert dbt.rows("from m") == [(22,)]
