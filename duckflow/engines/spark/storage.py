"""The warehouse's files, on a disk that the executors share or in an object store."""

import os
import shutil
from pathlib import Path

from duckflow.core.disk.atomic import write_atomically
from duckflow.core.project import Target
from duckflow.state.file_digests import stamp


class Folder:
    """Names are paths within it."""

    def __init__(self, top: str) -> None:
        self.top = top

    def listing(self, name: str) -> dict[str, int]:
        """The size of each file below a folder, by its path from there."""
        top = Path(self.top, name)
        paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        found = ((path, stamp(path)) for path in paths)
        return {path.relative_to(top).as_posix(): seen[0] for path, seen in found if seen}

    def read(self, name: str) -> bytes:
        return Path(self.top, name).read_bytes()

    def create(self, name: str, data: bytes) -> bool:
        """False if it is there already. Here it is the build lock that settles a race."""
        if Path(self.top, name).exists():
            return False
        write_atomically(Path(self.top, name), data, durable=True)
        return True

    def remove(self, name: str) -> None:
        """A file or a folder."""
        path = Path(self.top, name)
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


class Bucket(Folder):
    def __init__(self, top: str, target: Target) -> None:
        from duckflow.connectors.stores import Store

        self.top, self._store = top, Store(top, target)

    def listing(self, name: str) -> dict[str, int]:
        return {
            path: stored.size for path, stored in self._store.listing(f"{self.top}/{name}").items()
        }

    def read(self, name: str) -> bytes:
        return self._store.read(f"{self.top}/{name}")

    def create(self, name: str, data: bytes) -> bool:
        return self._store.create(f"{self.top}/{name}", data)

    def remove(self, name: str) -> None:
        url = f"{self.top}/{name}"
        self._store.remove([f"{url}/{path}" for path in self.listing(name)] or [url])


class Unvisited(Folder):
    """A bucket, to a command that makes no connection: nothing is known to be built there."""

    def listing(self, name: str) -> dict[str, int]:
        return {}


def open_storage(target: Target) -> Folder:
    if "://" not in target.warehouse:
        return Folder(target.warehouse)
    return Unvisited(target.warehouse) if target.is_offline else Bucket(target.warehouse, target)
