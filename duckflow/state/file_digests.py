"""Digests of files' contents, remembered for as long as the files are untouched."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from duckflow.state.cache import Memo

Stamp = tuple[int, int, int, int]


def stamp(path: str | Path) -> Stamp | None:
    """Size, modification time, change time and inode. No program can set the change time back."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def has_settled(seen: Stamp) -> bool:
    """False while a further edit could fall in the same tick of the file system's clock."""
    tick = 2_000_000_000 if seen[2] % 1_000_000_000 == 0 else 20_000_000
    return time.time_ns() - seen[2] > tick


def content_digest(path: str | Path) -> str:
    from hashlib import file_digest

    from xxhash import xxh3_128

    with open(path, "rb") as file:
        return file_digest(file, xxh3_128).hexdigest()


class Digests:
    def __init__(self, cache_file: Path | None = None) -> None:
        self._memo = Memo(cache_file)

    def of(self, paths: Sequence[str]) -> list[tuple[Stamp, str]]:
        return [self._of(path) for path in paths]

    def _of(self, path: str) -> tuple[Stamp, str]:
        seen = stamp(path)
        known: tuple[Stamp, str] | None = self._memo.find(path)
        if known and known[0] == seen:
            return known
        # Windows has no change time, so there an edit that keeps size and time would be missed.
        trusted = seen is not None and has_settled(seen) and os.name != "nt"
        found = seen or (0, 0, 0, 0), content_digest(path)
        if trusted:
            self._memo.keep(path, found)
        return found

    def save(self, keep_unused: bool) -> None:
        self._memo.save(keep_unused)
