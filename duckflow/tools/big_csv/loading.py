"""Run a script on each segment, and remember on which it succeeded."""

import errno
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from duckflow.core.errors import DataError, Place, ProjectError, counted
from duckflow.core.outcome import Listener
from duckflow.state.file_digests import content_digest
from duckflow.tools.big_csv.folders import SegmentFolder

_SHOWN_BYTES = 8000
_DIGEST_LENGTH = 32
_PROGRESS_SECONDS = 1.0


@dataclass(frozen=True)
class Failure:
    segment: Path
    status: int  # Negative: the signal that ended the script.
    output: str  # The end of what it wrote to stdout and stderr.


@dataclass
class Loaded:
    segments: int
    loaded: int = 0
    skipped: int = 0  # An earlier run loaded these.
    failures: list[Failure] = field(default_factory=list)


def find_script(path: str) -> str:
    if not os.path.isfile(path):
        if found := shutil.which(path):
            return found
        raise ProjectError("there is no such script", Place(path), "Name it with --script-path.")
    if not os.access(path, os.X_OK):
        raise ProjectError("is not executable", Place(path), f"Run: chmod +x {path}")
    return os.path.abspath(path)


def load(
    folder: SegmentFolder, script: str, pool_size: int, resume: bool, listener: Listener
) -> Loaded:
    """A success is logged with the segment's digest, so other rows under its name are noticed."""
    with folder.held(), folder.load_log.open("a+b", buffering=0) as log:
        log.seek(0)
        if not resume:
            log.truncate()
        entries = (line.partition(" ") for line in log.read().decode(errors="replace").splitlines())
        log.write(b"\n" * bool(log.tell()))  # A kill may have left half a line.
        earlier = {name: digest for name, _, digest in entries if len(digest) == _DIGEST_LENGTH}
        names = folder.segments()
        _refuse_changed(folder.path, earlier)
        run = _Run(folder.path, script, log, listener, Loaded(len(names), skipped=len(earlier)))
        run.all([name for name in names if name not in earlier], pool_size)
        run.result.failures.sort(key=lambda failure: failure.segment)
        return run.result


def _refuse_changed(folder: Path, earlier: dict[str, str]) -> None:
    """To run such a segment would load most of its rows twice, and to skip it would lose some."""
    for name, digest in sorted(earlier.items()):
        segment = folder / name
        if not segment.exists() or content_digest(segment) != digest:
            raise DataError(
                "has changed since it was loaded, so --resume cannot tell which rows are missing",
                Place(str(segment)),
                "Remove the loaded rows from your store, and run the command without --resume.",
            )


@dataclass
class _Run:
    folder: Path
    script: str
    log: IO[bytes]
    listener: Listener
    result: Loaded
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _stop: threading.Event = field(default_factory=threading.Event)
    _outputs: set[str] = field(default_factory=set)
    _last_progress: float = 0.0

    def all(self, names: Sequence[str], pool_size: int) -> None:
        queue = iter(names)

        def work() -> None:
            try:
                while not self._stop.is_set() and (name := next(queue, None)):
                    self._one(name)
            except BaseException:
                self._stop.set()
                raise

        # Leaving waits for the scripts under way, so an interrupt loses none of their successes.
        with ThreadPoolExecutor(pool_size) as pool:
            try:
                workers = [pool.submit(work) for _ in range(min(pool_size, len(names)))]
                wait(workers)
            except BaseException:
                self._stop.set()
                self.listener.said("waiting for the scripts that are running")
                raise
        for worker in workers:
            worker.result()

    def _one(self, name: str) -> None:
        segment = self.folder / name
        digest = content_digest(segment)
        failure = self._call(segment)
        with self._lock:
            if failure:
                self._report(failure)
            else:
                self.log.write(f"{name} {digest}\n".encode())
                self.result.loaded += 1
            self._progress()
        os.fsync(self.log.fileno())  # Or a power cut would have it loaded twice.

    def _call(self, segment: Path) -> Failure | None:
        # A pipe would stay open for as long as anything that the script left running.
        with tempfile.TemporaryFile() as output:
            command = [self.script, str(segment.absolute())]
            try:
                status = subprocess.call(
                    command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
                )
            except OSError as error:
                if error.errno not in (errno.ENOEXEC, errno.ENOENT):
                    raise
                hint = "Its first line must name an interpreter, such as #!/bin/sh, and end in LF."
                raise ProjectError("cannot be run", Place(self.script), hint) from None
            if status == 0:
                return None
            start = output.seek(max(output.seek(0, os.SEEK_END) - _SHOWN_BYTES, 0))
            text = output.read().decode(errors="replace").replace("\r\n", "\n").rstrip()
            return Failure(segment, status, "..." * bool(start) + text)

    def _report(self, failure: Failure) -> None:
        self.result.failures.append(failure)
        status, output = failure.status, failure.output
        ending = f"exited with {status}" if status > 0 else f"was ended by signal {-status}"
        if output in self._outputs:
            ending += ", with the same output"
        elif output:
            self._outputs.add(output)
            ending += "".join(f"\n    {line}" for line in output.split("\n"))
        self.listener.said(f"{failure.segment}: the script {ending}")

    def _progress(self) -> None:
        result, now = self.result, time.monotonic()
        done = result.loaded + result.skipped + len(result.failures)
        if now - self._last_progress >= _PROGRESS_SECONDS or done == result.segments:
            self._last_progress = now
            failed = f", {len(result.failures):,} failed" * bool(result.failures)
            self.listener.said(f"{done:,}/{counted(result.segments, 'segment')}{failed}")
