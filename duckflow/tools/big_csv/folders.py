"""The folder of one file's segments: who may use it, and how it is replaced in one step."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from duckflow.core.disk.atomic import flush_folder, swap_in, undo_half_swap
from duckflow.core.disk.locking import try_lock
from duckflow.core.disk.permissions import PRIVATE
from duckflow.core.errors import LockError
from duckflow.tools.big_csv.naming import name_within

_SEGMENT = re.compile(r"part-(\d{8,})\.(?:csv|json|parquet)")


def segment_name(number: int, extension: str) -> str:
    return f"part-{number:08}.{extension}"


class SegmentFolder:
    def __init__(self, output_dir: Path, source: str) -> None:
        self.path = output_dir / name_within(output_dir, source)
        self.load_log = self._beside("loaded")
        self._work = self._beside("work")
        self.staged, self.scratch = self._work / "staged", self._work / "scratch"
        self._aside = self._work / "aside"

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{suffix}")

    def segments(self) -> list[str]:
        """Their names, in row order."""
        return sorted(filter(_SEGMENT.fullmatch, os.listdir(self.path)), key=lambda n: (len(n), n))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other commands out, and clear up after one that was killed."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock():
            try:
                self._clear()
                yield
            finally:
                self._clear()
                with suppress(PermissionError):  # Windows removes no open file.
                    self._beside("lock").unlink()

    @contextmanager
    def staging(self) -> Iterator[None]:
        """What is in `staged` at the end takes the place of the segments."""
        with self.held():
            self._work.mkdir(PRIVATE)
            self.staged.mkdir()
            self.scratch.mkdir()
            yield
            flush_folder(self.staged)
            swap_in(self.staged, self.path, self._aside)
            flush_folder(self.path.parent)

    def _lock(self) -> IO[bytes]:
        path = self._beside("lock")
        while True:
            file = path.open("ab")
            if not try_lock(file, exclusive=True):
                file.close()
                message = f"another transform or load is using {self.path}"
                raise LockError(message, hint="Try again when it has finished.")
            with suppress(FileNotFoundError):  # The last holder may have removed this one.
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    return file
            file.close()

    def _clear(self) -> None:
        if not self._work.exists():
            return
        undo_half_swap(self.path, self._aside)
        for old in (self.staged, self._aside):
            for name in os.listdir(old) if old.is_dir() else ():
                if not _SEGMENT.fullmatch(name):  # The user's own, such as a script's log.
                    self.path.mkdir(exist_ok=True)
                    (old / name).rename(self.path / name)
        shutil.rmtree(self._work)
