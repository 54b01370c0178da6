"""Files of a git repository, at a branch, a tag or a commit. Only that commit is fetched."""

import math
import os
import re
import subprocess
import threading
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from duckflow.core import secrets
from duckflow.core.errors import DataError, Place
from duckflow.core.fingerprint import digest
from duckflow.core.settings.sources import GitSettings
from duckflow.ingest.inputs import InputFile, find_files
from duckflow.sources.files import FileSource

_WANTED = "refs/duckflow/wanted"
# The URL may hold a password, so it is in no setting and no FETCH_HEAD.
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_EVERYTHING = ("+refs/heads/*:refs/duckflow/heads/*", "+refs/tags/*:refs/duckflow/tags/*")
# The files are to be the committed bytes, whatever the repository or this machine's git asks for.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# A hook of the user's own repository that runs duckflow has these set.
_OF_ANOTHER_REPOSITORY = re.compile("GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|.*OBJECT_DIRECTOR.*)")
_locks: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
_fetched_for: dict[Path, object] = {}  # So that all of a build's sources read one commit.


class GitSource(FileSource):
    def find(self) -> list[InputFile]:
        settings, project = self._node.settings.of_kind(GitSettings), self._source_context.project
        url, ref = settings.git, settings.ref
        if user := re.match(r"https?://([^/:@]+)@", url):  # A token, where no password follows.
            secrets.remember(user[1])
        folder = project.target_dir / "cache" / "git" / digest(url, ref, project.target.name)
        clone = _Clone(folder, url, project.root, math.ceil(settings.timeout))
        with _locks[folder]:
            if _fetched_for.get(folder) is not self._source_context:
                clone.check_out(ref)
                _fetched_for[folder] = self._source_context
        try:
            found = [
                f for p in settings.path for f in find_files(clone.files, p, self._options.format)
            ]
        except DataError as error:
            raise DataError(f"at {ref}, {error}", Place(clone.label)) from None
        return [clone.checked(file) for file in found]


def check_out(url: str, ref: str, folder: Path, root: Path) -> Path:
    """The folder, under `folder`, that then holds the repository's files."""
    settings = GitSettings.parse({"git": url, "ref": ref})
    clone = _Clone(folder, url, root, math.ceil(settings.timeout))
    clone.check_out(ref)
    return clone.files


class _Clone:
    def __init__(self, folder: Path, url: str, root: Path, stall_seconds: int) -> None:
        self._url, self._root, self._stall_seconds = url, root, stall_seconds
        self._store, self.files = folder / "git", folder / "files"
        self.label = re.sub(r"(?<=://)[^/]*@", "", url).rstrip("/")

    def check_out(self, ref: str) -> None:
        attributes = self._store / "info" / "attributes"
        for stale in self._store.glob("**/*.lock"):  # From a build that was killed.
            stale.unlink()
        self.files.mkdir(parents=True, exist_ok=True)
        if not attributes.exists():
            self._git("init", "--quiet", "--template=")
            attributes.parent.mkdir(exist_ok=True)
            attributes.write_text(_ATTRIBUTES, encoding="utf-8")
        self._git("read-tree", "--reset", "-u", self._fetch(ref))
        self._git("clean", "-dffxq")

    def _fetch(self, ref: str) -> str:
        """A name for the commit."""
        may_be_commit = re.fullmatch(r"[0-9a-f]{7,40}", ref)
        if may_be_commit and self._commit(ref):
            return ref
        try:
            self._fetch_alone(ref)
        except DataError:
            if not may_be_commit:
                raise
            # A server does not know a commit by its short name, and may not give one out alone.
            self._git(*_FETCH, "--", self._url, *_EVERYTHING)
            if not self._commit(ref):
                raise
            return ref
        return _WANTED

    def _fetch_alone(self, ref: str) -> None:
        try:
            self._git(*_FETCH, "--depth=1", "--", self._url, f"+{ref}:{_WANTED}")
        except DataError as error:
            if "shallow" not in str(error):
                raise
            # A plain web server cannot cut the history short.
            self._git(*_FETCH, "--", self._url, f"+{ref}:{_WANTED}")

    def _commit(self, ref: str) -> bool:
        return self._run("cat-file", "-e", f"{ref}^{{commit}}").returncode == 0

    def _git(self, *arguments: str) -> None:
        if (done := self._run(*arguments)).returncode:
            said = [line.removeprefix("fatal: ") for line in done.stderr.splitlines() if line]
            raise DataError(f"git {arguments[0]}: " + "\n  ".join(said), Place(self.label))

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        settings = (
            "http.lowSpeedLimit=1", f"http.lowSpeedTime={self._stall_seconds}",
            f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.autoDetach=false",
        )  # fmt: skip
        own = {
            "GIT_DIR": str(self._store),
            "GIT_WORK_TREE": str(self.files),
            "GIT_TERMINAL_PROMPT": "0",
        }
        others = {k: v for k, v in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(k)}
        try:
            return subprocess.run(
                ["git", *(word for setting in settings for word in ("-c", setting)), *arguments],
                cwd=self._root if arguments[0] == "fetch" else self.files,  # A URL may be relative.
                env=others | own, stdin=subprocess.DEVNULL, capture_output=True,
                encoding="utf-8", errors="replace",
            )  # fmt: skip
        except FileNotFoundError:
            raise DataError("a `git` source needs git", hint="Install it.") from None

    def checked(self, file: InputFile) -> InputFile:
        label = f"{self.label}/{file.label}"
        if not Path(file.path).resolve().is_relative_to(self.files.resolve()):
            raise DataError("is a link to a place outside the repository", Place(label))
        with open(file.path, "rb") as stream:
            if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                hint = "Give the source the file's own URL as its `path`."
                raise DataError("is kept in Git LFS, which is not fetched", Place(label), hint)
        return replace(file, label=label, lasting=False)
