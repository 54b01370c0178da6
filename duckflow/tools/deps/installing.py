"""Choose a version of each package, fetch them all, and only then replace what is installed."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from duckflow.core.errors import ProjectError
from duckflow.core.fingerprint import digest
from duckflow.core.settings.values import as_list
from duckflow.tools.deps import hub
from duckflow.tools.deps.lock import Entry
from duckflow.tools.deps.versions import fitting

_COMMIT = re.compile("[0-9a-f]{40}")
_KINDS = ("local", "git", "tarball", "package")


class Fetched(NamedTuple):
    name: str
    folder: Path
    origin: str
    is_local: bool = False


@dataclass
class Installer:
    root: Path
    read: Callable[[Path], tuple[str, Sequence[Entry]]]  # A project's name and its packages.
    check_out: Callable[[str, str, Path], Path]  # The files of a repository, at a revision.
    locked: Sequence[Entry] = ()  # The entries of package-lock.yml.
    is_lock_current: bool = False  # It was written for the packages that are listed now.
    _ranges: dict[str, list[str]] = field(default_factory=dict)
    _folders: dict[str, Path] = field(default_factory=dict)

    def install(self, destination: Path) -> list[Fetched]:
        if self.root.resolve().is_relative_to(destination.resolve()):
            raise ProjectError("`packages-install-path` must not contain the project itself")
        destination.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".fetching-", dir=destination) as scratch:
            self._scratch, self._releases = Path(scratch), cache(hub.releases)
            packages = self._resolve()
            for package in packages:
                staged = self._scratch / f"new-{package.name}"
                if package.is_local:
                    link = os.path.relpath(package.folder, destination.resolve())
                    staged.symlink_to(link, target_is_directory=True)
                else:
                    shutil.copytree(package.folder, staged, symlinks=True)
            sources = {package.folder for package in packages if package.is_local}
            for old in list(destination.iterdir()):
                is_package = old.is_symlink() or (old / "dbt_project.yml").exists()
                if is_package and (old.is_symlink() or old.resolve() not in sources):
                    old.rename(self._scratch / f"old-{old.name}")
            for package in packages:
                if package.folder.parent != destination.resolve():
                    (self._scratch / f"new-{package.name}").rename(destination / package.name)
        return packages

    def _resolve(self) -> list[Fetched]:
        """A package's dependencies can narrow a range, and then all versions are chosen again."""
        while True:
            known = sum(map(len, self._ranges.values()))
            own, entries = self.read(self.root)
            pending, found = [(entry, self.root) for entry in entries], {own: None}
            packages = []
            for entry, base in pending:
                package = self._fetch(entry, base)
                if package.name not in found:
                    found[package.name] = None
                    packages.append(package)
                    pending += [(needed, package.folder) for needed in self.read(package.folder)[1]]
            if sum(map(len, self._ranges.values())) == known:
                return packages

    def _fetch(self, entry: Entry, base: Path) -> Fetched:
        kind = next((key for key in _KINDS if key in entry), None)
        if kind is None:
            raise ProjectError(f"a package needs one of {', '.join(f'`{k}`' for k in _KINDS)}")
        where = origin = str(entry[kind])
        locked = self._locked(kind, entry)
        if kind == "local":
            folder = (base / os.path.expanduser(where)).resolve()
        elif kind == "git":
            listed, pinned = str(entry.get("revision") or ""), locked.get("revision")
            # A branch or a tag may have moved since; a commit cannot.
            is_pinned = not listed or (self.is_lock_current and not _COMMIT.fullmatch(listed))
            revision = str((is_pinned and pinned) or listed or "HEAD")
            origin = f"{where} at {revision}"
            folder = self._once(origin, lambda place: self.check_out(where, revision, place))
            folder /= entry.get("subdirectory") or ""
        else:
            if kind == "package":
                version = self._version(where, entry, str(locked.get("version")))
                origin = f"{where} {version}"
                where = self._releases(where)[version]["downloads"]["tarball"]
            folder = self._once(where, lambda place: hub.unpack(where, place))
        if not (folder / "dbt_project.yml").is_file():
            raise ProjectError(f"{origin} is not a package: it has no dbt_project.yml")
        if not re.fullmatch(r"\w+", name := self.read(folder)[0]):
            raise ProjectError(f'{origin} calls itself "{name}", which is not a valid package name')
        return Fetched(name, folder, origin, kind == "local")

    def _locked(self, kind: str, entry: Entry) -> Entry:
        place = (entry[kind], entry.get("subdirectory"))
        alike = (pin for pin in self.locked if (pin.get(kind), pin.get("subdirectory")) == place)
        return next(alike, {})

    def _once(self, key: str, fetch: Callable[[Path], Path]) -> Path:
        if key not in self._folders:
            self._folders[key] = fetch(self._scratch / digest(key))
        return self._folders[key]

    def _version(self, package: str, entry: Entry, locked: str) -> str:
        given, ranges = entry.get("version") or [], self._ranges.setdefault(package, [])
        ranges += [str(r) for r in as_list(given) if str(r) not in ranges]
        versions = fitting(self._releases(package), ranges, bool(entry.get("install_prerelease")))
        if not versions:
            newest = ", ".join(fitting(self._releases(package), (), False)[:5])
            raise ProjectError(
                f"no version of {package} is {' and '.join(ranges)}; the newest are {newest}"
            )
        return locked if locked in versions else versions[0]
