"""A file system through which DuckDB reads parts of stored objects.

A path holds the object's size and version, so a view reads what was checked or nothing.
"""

import re
import threading
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

import fsspec

from duckflow.connectors.stores import Store, Stored
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import digest
from duckflow.core.project import Target
from duckflow.ingest.inputs import InputFile

PROTOCOL = "duckflow-object"


def ranged_path(url: str, stored: Stored) -> str:
    return f"{PROTOCOL}://{stored.size}/{digest(stored)}/{url.replace('://', '/', 1)}"


def ranged_file(file: InputFile, stored: Stored, target: Target) -> InputFile:
    path = ranged_path(file.path, stored)
    return replace(file, path=path, opener=partial(RangedObjects(target)._open, path))


class RangedObjects(fsspec.AbstractFileSystem):  # type: ignore[misc]
    protocol = PROTOCOL
    cachable = False

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._store = cache(lambda url: Store(url, target))

    def _parts(self, path: str) -> tuple[int, str, str]:
        size, version, scheme, key = self._strip_protocol(path).split("/", 3)
        return int(size), version, f"{scheme}://{key}"

    def info(self, path: str, **_: object) -> dict[str, Any]:
        return {"name": path, "size": self._parts(path)[0], "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # What a path names never changes.

    def glob(self, path: str, **_: object) -> list[str]:
        """Its paths are never patterns; only their escapes are undone."""
        return [re.sub(r"\[([][*?])\]", r"\1", self._strip_protocol(path))]

    def _open(self, path: str, mode: str = "rb", **_: object) -> "_Object":
        size, version, url = self._parts(path)
        return _Object(self._store(url), url, size, version)


class _Object:
    """DuckDB seeks and reads on one file from several threads, so each has its own position."""

    closed = False

    def __init__(self, store: Store, url: str, size: int, version: str) -> None:
        self._store, self._url, self.size, self._version = store, url, size, version
        # Not threading.local, which forgets one of DuckDB's threads between two calls.
        self._positions: dict[int, int] = {}

    def tell(self) -> int:
        return self._positions.get(threading.get_ident(), 0)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._positions[threading.get_ident()] = (0, self.tell(), self.size)[whence] + offset
        return self.tell()

    def read(self, count: int = -1) -> bytes:
        start = self.tell()
        end = self.size if count < 0 else min(start + count, self.size)
        if start >= end:
            return b""
        try:
            data = self._store.read(self._url, start, end)
        finally:  # A change would also be the cause of a failure.
            if digest(self._store.find(self._url)) != self._version:
                message = "has changed since it was checked; run `duckflow build`"
                raise DataError(f"{self._url} {message}")
        self.seek(end)
        return data

    def close(self) -> None:
        """It holds nothing open."""
