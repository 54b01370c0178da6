"""An export of files to an object store. They are written here first, and uploaded when finished.

A store cannot rename, so the marker is what commits. Its first generation is the published one;
the files of any other are left over from an upload, and the next build removes them.

Other programs know no marker. While a folder holds a mix, fences lie in it: files that they cannot
read, so that they fail rather than count a partition twice.
"""

import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from duckflow.connectors.stores import Store, marker_of, side_by_side
from duckflow.core.errors import DataError, Place, ProjectError
from duckflow.core.graph import ExportNode
from duckflow.core.project import LoadedProject, Target
from duckflow.core.protocols import Session
from duckflow.core.trace import Trace, digest
from duckflow.exports.files import FileExport
from duckflow.exports.owner import Owner
from duckflow.exports.site import THE_FILE, Generation, Site

_FENCE = "being-replaced"
_FENCE_BYTES = b'\xff\x00"duckflow is replacing these files, or a build was killed\n\xff,\xff,"\n'


def destination(settings: Mapping[str, Any], target: Target) -> str:
    path = str(settings["path"])
    is_whole = "://" in path or path.startswith(("/", "~"))
    return (path if is_whole else f"{target.external_root.rstrip('/')}/{path}").rstrip("/")


class ObjectExport(FileExport):
    def __init__(self, node: ExportNode, project: LoadedProject) -> None:
        super().__init__(node, project)
        url = destination(node.config, project.target)
        self._site = self._objects = ObjectSite(url, project)

    @staticmethod
    def check_settings(settings: Mapping[str, Any], target: Target) -> None:
        url = destination(settings, target)
        if url.count("/") < 3 or {".", "..", ""} & set(url.split("/")[2:]):
            raise ProjectError(
                "`path` is a file or a folder within a bucket, as in s3://lake/orders"
            )
        Store(url, target)
        FileExport.check_settings({**settings, "path": url.partition("://")[2]}, target)

    def damage(self, previous: Trace, connect: Callable[[], Session] | None) -> str:
        try:
            self._objects.listing()
        except DataError:
            return "its store cannot be reached"
        found = super().damage(previous, connect)
        return found or "an upload was left unfinished" * self._objects.has_leftovers


class ObjectSite(Site):
    def __init__(self, url: str, project: LoadedProject) -> None:
        work = project.target_dir / "uploads" / digest(url, project.target.name)
        super().__init__(work / "published", url, Owner.abroad(project))
        self._work, self.store = work, Store(url, project.target)
        self._marker_url = marker_of(url)
        self._present: dict[str, list[Any]] | None = None
        self.workplaces = f"{self._marker_url.rpartition('/')[0]}/written"
        self.stands_for: dict[Path, str] = {}  # A staged file, and its copy in the store.

    @property
    def has_leftovers(self) -> bool:
        return len(self._known) > 1

    def url(self, name: str) -> str:
        return f"{self.label}/{name}" if name else self.label

    def ledger_url(self, generation: Generation) -> str:
        return f"{self._marker_url.rpartition('/')[0]}/sent-{generation.id}"

    def listing(self, top: Path | None = None) -> dict[str, list[Any]]:
        if top:
            return super().listing(top)
        if self._present is None:
            only = self.store.find(self.label)
            found = {THE_FILE: only} if only else self.store.listing(self.label)
            self._present = {name: list(stored) for name, stored in found.items()}
        return self._present

    def fetched(self, names: Iterable[str]) -> list[str]:
        def download(name: str) -> str:
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            self.store.download(self.url(name), path)
            return str(path)

        return side_by_side(download, list(names))

    def ledger(self, generation: Generation) -> Path:
        path = super().ledger(generation)
        if generation in self._known and not path.exists():
            self.store.download(self.ledger_url(generation), path)
        return path

    def live(self) -> Generation | None:
        present = self.listing()
        has_marker = self.store.find(self._marker_url)
        if not present and not has_marker:
            return None
        self._adopt(self.store.read(self._marker_url) if has_marker else None)
        first, last = self._known[0], self._known[-1]
        # One object replaces another in one step, which is then the commit.
        is_replaced = present.get(THE_FILE) not in (None, first.files.get(THE_FILE, [])[1:])
        if self.has_leftovers and is_replaced and THE_FILE in last.files:
            self._stamp(last, present)
            self._known.reverse()
        live = self._known[0]
        is_gone = not present and not live.ledger_by  # What was appended may be taken away.
        return None if is_gone or not live.id else live

    def begin(self) -> None:
        super().begin()
        self._tidy()

    def publish(self, new: Generation, live: Generation | None) -> None:
        staged = super().listing(self.staged)
        if THE_FILE in staged and (others := [n for n in self.listing() if not self._owns(n)]):
            message = f"is a folder that holds {others[0]}, which duckflow did not write"
            raise DataError(message, Place(self.label))
        old = self._known[0] if self._known else Generation()
        replaced = old.files.keys() - new.files.keys()
        fences = Generation(files={name: [""] for name in _fences(new, {*staged}, replaced)})
        self._write_marker([old, fences, new])
        try:
            if new.ledger_by:
                self._upload(super().ledger(new), self.ledger_url(new))
            if fences.files and replaced:  # The old rows stay readable during the slow part.
                side_by_side(self._park, [self.staged / name for name in staged])
            side_by_side(lambda n: self.store.write(self.url(n), _FENCE_BYTES), [*fences.files])
            side_by_side(lambda n: self._upload(self.staged / n, self.url(n)), list(staged))
        except BaseException:
            with suppress(DataError):  # Or the next build does.
                self.store.remove(self.url(name) for name in staged if name != THE_FILE)
                self.store.remove(map(self.url, fences.files))
            raise
        self._present = None
        found = {**self.listing()}
        if THE_FILE in found and THE_FILE not in staged:  # A folder takes the place of one file.
            found = {n: list(each) for n, each in self.store.listing(self.label).items()}
        self._stamp(new, found)
        self._write_marker([new, fences, old])
        self._tidy()

    def _park(self, path: Path) -> None:
        if path not in self.stands_for:
            self.stands_for[path] = f"{self.workplaces}/{digest(str(path))}"
            self.store.upload(path, self.stands_for[path])

    def _upload(self, path: Path, url: str) -> None:
        if path in self.stands_for:
            self.store.copy(self.stands_for[path], url)
        else:
            self.store.upload(path, url)

    def _clear_workplaces(self) -> None:
        names = self.store.listing(self.workplaces)
        self.store.remove(f"{self.workplaces}/{name}" for name in names)

    def _tidy(self) -> None:
        if self.has_leftovers:
            live, *others = self._known
            names = {name for each in others for name in each.files} - live.files.keys()
            ledgers = [self.ledger_url(each) for each in others if each.ledger_by]
            fences = {name for name in names if _FENCE in PurePosixPath(name).name}
            self.store.remove([*map(self.url, names - fences), *ledgers])
            if fences:
                self.store.remove(map(self.url, fences))
                self._clear_workplaces()
            self._write_marker([live])
            self._present = None

    def clear(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)

    def _write_marker(self, generations: list[Generation]) -> None:
        self.store.write(self._marker_url, self._marker_text(generations))
        self._known = generations


def _fences(new: Generation, staged: set[str], replaced: set[str]) -> set[str]:
    """One in each folder that would hold its rows twice; else one for all, while rows are missing.

    None for a change in one step, nor for an append, whose readers take each file as it comes.
    """
    changed = staged | replaced
    if len(changed) < 2 or THE_FILE in changed or new.ledger_by:
        return set()
    paths = map(PurePosixPath, replaced or [min(staged)])
    return {str(each.parent / f"part-{new.id}-{_FENCE}{''.join(each.suffixes)}") for each in paths}
