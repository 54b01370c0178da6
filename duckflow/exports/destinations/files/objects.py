"""An export's files in an object store. They are written here first, and uploaded when finished.

A store cannot rename, so the marker is what commits. Its first generation is the published one;
the files of any other are left over from an upload, and the next build removes them.

The marker is only replaced if it is still as it was read. So of two builds that overlap, one finds
that it has lost, and takes its own files away. The later takes over, as it does after a kill.

Other programs know no marker. While a folder holds a mix, fences lie in it: files that they cannot
read, so that they fail rather than count a partition twice.
"""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from duckflow.connectors.conditional_writes import ConditionalStore
from duckflow.connectors.stores import marker_of, side_by_side
from duckflow.core.disk.permissions import PRIVATE
from duckflow.core.errors import DataError, Place
from duckflow.core.fingerprint import digest
from duckflow.core.project import LoadedProject
from duckflow.exports.destinations.files.folder import THE_FILE, ExportFolder, Generation
from duckflow.exports.owner import Owner

_REVOKED_KEPT = 50
_FENCE = "being-replaced"
_FENCE_BYTES = b'\xff\x00"duckflow is replacing these files, or a build was killed\n\xff,\xff,"\n'


class ObjectFolder(ExportFolder):
    def __init__(self, url: str, project: LoadedProject) -> None:
        work = project.target_dir / "uploads" / digest(url, project.target.name)
        super().__init__(work / "published", url, Owner.abroad(project))
        self._work, self._store = work, ConditionalStore(url, project.target)
        self._marker_url = marker_of(url)
        self._present: dict[str, list[Any]] | None = None
        self._version: str | None = None  # The marker's.
        self._pending = ""  # The generation that is being uploaded.
        self._revoked: list[str] = []  # Those that never will be published. Files may yet arrive.
        self._workplaces = f"{self._marker_url.rpartition('/')[0]}/written"
        self._workplace = f"{self._workplaces}/{os.urandom(4).hex()}"  # This build's own.
        self._stands_for: dict[Path, str] = {}  # A staged file, and its copy in the store.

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
            self.look()
        return self._present or {}

    def look(self) -> None:
        """The marker first: files that are listed after it are no older than it says."""
        self._version = self._store.version(self._marker_url)
        self._text = self._store.read(self._marker_url) if self._version else None
        self._list()

    def _list(self) -> None:
        only = self._store.find(self.label)
        found = {THE_FILE: only} if only else self._store.listing(self.label)
        self._present = {name: list(stored) for name, stored in found.items()}

    def has_ledger(self, generation: Generation) -> bool:
        return bool(self._store.find(self.ledger_url(generation)))

    def new_workplace(self, example: str) -> str:
        return f"{self._workplace}/{os.urandom(4).hex()}"

    def files_in(self, workplace: str) -> Iterable[str]:
        return self._store.listing(workplace)

    def take(self, written: str, to: Path) -> None:
        to.touch()  # It stands for what the executors have written.
        self._stands_for[to] = written

    def fetched(self, names: Iterable[str]) -> list[str]:
        def download(name: str) -> str:
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            self._store.download(self.url(name), path)
            return str(path)

        return side_by_side(download, list(names))

    def ledger(self, generation: Generation) -> Path:
        path = super().ledger(generation)
        if generation in self._known and not path.exists():
            self._store.download(self.ledger_url(generation), path)
        return path

    def live(self, summary: Mapping[str, object]) -> Generation | None:
        present = self.listing()
        if self._text is None:
            return self._recognised(summary) if present else None
        marker = self._adopt(self._text)
        self._pending, self._revoked = marker.get("pending", ""), marker.get("revoked", [])
        first, last = self._known[0], self._known[-1]
        # One object replaces another in one step, which is then the commit.
        is_replaced = present.get(THE_FILE) not in (None, first.files.get(THE_FILE, [])[1:])
        if self.has_leftovers and is_replaced and THE_FILE in last.files:
            self._stamp(last, present)
            self._known.reverse()
            self._pending = ""
        live = self._known[0]
        starts = tuple(f"part-{generation}-" for generation in self._revoked)
        if late := [
            n for n in present if n.rpartition("/")[2].startswith(starts) and not self._owns(n)
        ]:
            self._known.append(Generation(files={name: [""] for name in late}))
        is_gone = not present and not live.ledger_by  # What was appended may be taken away.
        return None if is_gone or not live.id else live

    def begin(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)
        self._work.mkdir(PRIVATE, parents=True)
        self._staging.mkdir(parents=True)
        if self.has_leftovers:
            self._revoked = [*self._revoked, *filter(None, [self._pending])][-_REVOKED_KEPT:]
            self._take_over(self._known)  # First, or the other build could still commit them.
            self._tidy()
            self._list()

    def close(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)
        if self._stands_for:
            with suppress(DataError):  # Or the next build does.
                parked = self._store.listing(self._workplace)
                self._store.remove(f"{self._workplace}/{name}" for name in parked)

    def amend(self, new: Generation) -> None:
        self.publish(new, self._known[0])

    def publish(self, new: Generation, live: Generation | None) -> None:
        staged = list(super().listing(self.staged))
        if THE_FILE in staged and (others := [n for n in self.listing() if not self._owns(n)]):
            message = f"is a folder that holds {others[0]}, which duckflow did not write"
            raise DataError(message, Place(self.label))
        old = self._known[0] if self._known else Generation()
        replaced = old.files.keys() - new.files.keys()
        fences = Generation(files={name: [""] for name in _fences(new, {*staged}, replaced)})
        self._take_over([old, fences, new], pending=new.id)
        try:
            if new.ledger_by:
                self._upload(super().ledger(new), self.ledger_url(new))
            if fences.files and replaced:  # The old rows stay readable during the slow part.
                side_by_side(self._park, [self.staged / name for name in staged])
            if self._is_overtaken():
                raise self._conflict()
            side_by_side(lambda n: self._store.write(self.url(n), _FENCE_BYTES), [*fences.files])
            if THE_FILE in staged:
                self._replace_the_file(old)
            else:
                side_by_side(lambda n: self._upload(self.staged / n, self.url(n)), staged)
        except BaseException as error:
            is_overtaken = False
            with suppress(DataError):  # Or the next build does.
                self._withdraw(staged, fences, new)
                is_overtaken = isinstance(error, DataError) and self._is_overtaken()
            if is_overtaken:  # The other build has removed the parked files.
                raise self._conflict() from None
            raise
        self._list()
        found = {**self.listing()}
        if THE_FILE in found and THE_FILE not in new.files:  # A folder takes the place of one file.
            found = {n: list(stored) for n, stored in self._store.listing(self.label).items()}
        if is_whole := new.files.keys() <= found.keys():
            self._stamp(new, found)
        if not (is_whole and self._try_marker([new, fences, old])):
            # Its own write may have gone through unheard, and the other build gone on from there.
            if not self._is_published(staged):
                self._withdraw(staged, fences, new)
            raise self._conflict()
        self._tidy()

    def _replace_the_file(self, old: Generation) -> None:
        seen = self.listing().get(THE_FILE)
        if self.staged in self._stands_for:  # A copy within the store takes no condition.
            self._upload(self.staged, self.label)
        elif not self._store.replace(self.label, self.staged, seen[1] if seen else None):
            self._try_marker([old])  # Or the file that is there would pass for this build's.
            raise self._conflict()

    def _withdraw(self, staged: Iterable[str], fences: Generation, new: Generation) -> None:
        names = [name for name in staged if name != THE_FILE]
        self._store.remove(map(self.url, names))
        self._store.remove(map(self.url, fences.files))
        if new.ledger_by and names:
            self._store.remove([self.ledger_url(new)])

    def _is_published(self, names: Iterable[str]) -> bool:
        live = json.loads(self._store.read(self._marker_url))["generations"][0]
        return any(name in live["files"] for name in names)

    def _is_overtaken(self) -> bool:
        return self._store.version(self._marker_url) != self._version

    def _park(self, path: Path) -> None:
        if path not in self._stands_for:
            self._stands_for[path] = f"{self._workplace}/{digest(str(path))}"
            self._store.upload(path, self._stands_for[path])

    def _upload(self, path: Path, url: str) -> None:
        if path in self._stands_for:
            self._store.copy(self._stands_for[path], url)
        else:
            self._store.upload(path, url)

    def _take_over(self, generations: list[Generation], pending: str = "") -> None:
        """Once the marker is written, every build that had begun has lost."""
        parked = [f"{self._workplaces}/{name}" for name in self._store.listing(self._workplaces)]
        if not self._try_marker(generations, pending):
            raise self._conflict()
        self._store.remove(url for url in parked if not url.startswith(self._workplace))

    def _tidy(self) -> None:
        live, *others = self._known
        names = {name for other in others for name in other.files} - live.files.keys()
        ledgers = [self.ledger_url(other) for other in others if other.ledger_by]
        fences = {name for name in names if _FENCE in PurePosixPath(name).name}
        self._store.remove([*map(self.url, names - fences), *ledgers])
        self._store.remove(map(self.url, fences))
        self._try_marker([live])  # A build that has taken over meanwhile tidies for itself.

    def _try_marker(self, generations: list[Generation], pending: str = "") -> bool:
        """False if another build has written it. No two texts are alike, so neither are ETags."""
        more = {"pending": pending, "revoked": self._revoked, "nonce": os.urandom(8).hex()}
        text = self._marker_text(generations, **more)
        self._store.replace(self._marker_url, text, self._version)
        version = self._store.version(self._marker_url)
        if version is None or self._store.read(self._marker_url) != text:
            return False
        self._version, self._known = version, generations
        return True


def _fences(new: Generation, staged: set[str], replaced: set[str]) -> set[str]:
    """One in each folder that would hold its rows twice; else one for all, while rows are missing.

    None for a change in one step, nor for an append, whose readers take each file as it comes.
    """
    changed = staged | replaced
    if len(changed) < 2 or THE_FILE in changed or new.ledger_by:
        return set()
    paths = map(PurePosixPath, replaced or [min(staged)])
    return {str(path.parent / f"part-{new.id}-{_FENCE}{''.join(path.suffixes)}") for path in paths}
