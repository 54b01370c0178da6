"""A warehouse of plain Parquet. A commit is one new file, which names the segments that count.

_duckflow/state/000000042.json    the tables, views and fingerprints; the highest number holds
tables/41-1f0c9a-orders/          a segment, begun when the state's number was 41
"""

import json
import os
import re
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckflow.core.errors import DataError, LockError, ProjectError
from duckflow.core.fingerprint import Fingerprint, digest
from duckflow.core.graph import Ref
from duckflow.core.project import Target
from duckflow.engines.spark.entries import Entry, Name, Segment, name_of
from duckflow.engines.spark.storage import open_storage
from duckflow.state.encoding import from_json, to_json

WAREHOUSE_VERSION = 2
_STATES, _TABLES = "_duckflow/state", "tables"


class Warehouse:
    def __init__(self, target: Target) -> None:
        self._storage = open_storage(target)
        self._mutex = threading.Lock()
        self._begun: list[str] = []  # The segments that this process has started to write.
        self._has_committed = self._is_contested = False
        self.links: dict[Name, Entry] = {}  # Kept only once a view reads them.
        self.serial = -1
        self.refresh()

    def refresh(self) -> None:
        if self.serial == max(self._serials(), default=0):
            return
        self.serial, state = self._latest()
        if state.get("version", 0) > WAREHOUSE_VERSION:
            message = f"{self._storage.top} was built by a newer duckflow"
            raise ProjectError(message, hint="Upgrade duckflow.")
        entries = map(Entry.from_json, state.get("entries", ()))
        self.entries = {name_of(entry.ref): entry for entry in entries}
        self.fingerprints = {t.stored_key: t for t in map(from_json, state.get("traces", ()))}
        self._texts = dict(zip(self.fingerprints, state.get("traces", ()), strict=True))
        # The user's own statements have run since a build last checked the tables.
        self.is_unchecked: bool = state.get("unchecked", False)
        self.published: dict[str, str] = state.get("published", {})  # In the cluster's catalog.

    def _serials(self) -> list[int]:
        names = self._storage.listing(_STATES)
        return sorted(int(name[:-5]) for name in names if re.fullmatch(r"\d+\.json", name))

    def _latest(self) -> tuple[int, dict[str, Any]]:
        while serials := self._serials():
            try:
                return serials[-1], json.loads(self._storage.read(_state_file(serials[-1])))
            except (OSError, DataError):
                if self._serials() == serials:  # Otherwise a build has just replaced it.
                    raise
        return 0, {}

    def find_tampering(self) -> bool:
        """Whether a table may have drifted. One whose files are all gone is forgotten."""
        present, found = self._files_by_segment(), self.is_unchecked
        for name, entry in list(self.entries.items()):
            left = ((s, digest(present[s.folder])) for s in entry.segments if present[s.folder])
            now = [s if s.files == files else Segment(s.folder, files) for s, files in left]
            if tuple(now) != entry.segments:
                self.entries[name], found = replace(entry, segments=tuple(now)), True
                if not now:
                    del self.entries[name]
        return found

    def altered_views(self) -> set[Ref]:
        return {entry.ref for entry in self.entries.values() if entry.is_from_script}

    def _files_by_segment(self) -> dict[str, list[tuple[str, int]]]:
        found: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for path, size in sorted(self._storage.listing(_TABLES).items()):
            folder, _, name = path.partition("/")
            found[folder] += [(name, size)] * _holds_rows(name)
        return found

    def begin_segment(self, label: str) -> str:
        folder = f"{self.serial}-{os.urandom(6).hex()}-{re.sub('[^A-Za-z0-9]+', '_', label)[:60]}"
        self._begun.append(folder)
        return folder

    def upload(self, file: Path) -> str:
        """Where the executors find it until the sweep."""
        folder = self.begin_segment("upload")
        self._storage.create(f"{_TABLES}/{folder}/{file.name}", file.read_bytes())
        return f"{self.path_of(folder)}/{file.name}"

    def path_of(self, folder: str) -> str:
        return f"{self._storage.top}/{_TABLES}/{folder}"

    def paths_of(self, entry: Entry) -> tuple[str, ...]:
        return tuple(f"{self.path_of(segment.folder)}/" for segment in entry.segments)

    def files_of(self, folder: str) -> list[tuple[str, int]]:
        listed = self._storage.listing(f"{_TABLES}/{folder}").items()
        return sorted(file for file in listed if _holds_rows(file[0]))

    def link(self, entry: Entry) -> None:
        with self._mutex:
            self.links = {**self.links, name_of(entry.ref): entry}

    def commit(
        self, entries: Mapping[Name, Entry | None], fingerprints: Mapping[str, Fingerprint | None]
    ) -> None:
        with self._mutex:
            now = {name: e for name, e in {**self.entries, **entries}.items() if e}
            views = " ".join(entry.sql for entry in now.values())
            links = {name: e for name, e in {**now, **self.links}.items() if _is_link(name)}
            now = {name: entry for name, entry in now.items() if name not in links}
            now |= {name: entry for name, entry in links.items() if name[1] in views}
            known = {key: t for key, t in {**self.fingerprints, **fingerprints}.items() if t}
            texts = {
                key: to_json(known[key]) if key in fingerprints else self._texts[key]
                for key in known
            }
            self._write(
                {
                    "version": WAREHOUSE_VERSION,
                    "entries": [entry.json for entry in now.values()],
                    "traces": list(texts.values()),
                    "published": self.published,
                    "unchecked": self.is_unchecked,
                }
            )
            self.entries, self.fingerprints, self.links, self._texts = now, known, links, texts

    def _write(self, state: object) -> None:
        """An object store has no lock, so of two builds that want a number, the second ends."""
        serial, was_contested = self.serial + 1, self._is_contested
        self._is_contested = True  # Until it is sure what the state holds, nothing is removed.
        is_new = not was_contested and self._storage.create(
            _state_file(serial), json.dumps(state).encode()
        )
        *older, latest = self._serials() if is_new else [0]
        if latest != serial:
            message = f"another build has written to {self._storage.top} meanwhile"
            raise LockError(message, hint="Try again when it has finished.")
        self.serial, self._has_committed, self._is_contested = serial, True, False
        for old in older:
            self._storage.remove(_state_file(old))

    def sweep(self) -> None:
        """Remove the segments that nothing names, and that no later build can be writing."""
        if self._is_contested:
            return
        unused = set(self._begun)
        if self._has_committed:
            begun = (re.match(r"(\d+)-[0-9a-f]{12}-.*", name) for name in self._files_by_segment())
            unused |= {match[0] for match in begun if match and int(match[1]) < self.serial}
        for folder in unused - {s.folder for e in self.entries.values() for s in e.segments}:
            self._storage.remove(f"{_TABLES}/{folder}")


def link_name() -> str:
    return f"link:{os.urandom(8).hex()}"


def _is_link(name: Name) -> bool:
    return name[1].startswith("link:")


def _state_file(serial: int) -> str:
    return f"{_STATES}/{serial:09}.json"


def _holds_rows(name: str) -> bool:
    return not name.startswith(("_", "."))
