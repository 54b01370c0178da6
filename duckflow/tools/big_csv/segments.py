"""Cut a stream of rows into files of exactly so many rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from duckflow.core.disk.atomic import flush_to_disk
from duckflow.tools.big_csv.folders import segment_name

_WAITING_PER_THREAD = 2
_FLUSHERS = 16  # They only wait, and a disk serves flushes that come together as one.


class Segment(Protocol):
    """One file, being written."""

    def add(self, rows: Any) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Stream:
    """Rows in batches, each of which has `len` and `slice(first, count)`, and the file for them."""

    batches: Iterable[Any]
    extension: str
    begin: Callable[[Path], Segment]
    may_be_empty: bool = True  # No rows make one file, which still has the columns.
    is_heavy: bool = False  # Writing is worth threads of its own.


class TextSegment:
    """The last `cut` bytes of the last row, a separator, give way to the `foot`."""

    def __init__(self, path: Path, head: bytes, foot: bytes = b"", cut: int = 0) -> None:
        self._file = path.open("wb")
        self._file.write(head)
        self._foot, self._cut, self._held = foot, cut, b""

    def add(self, rows: memoryview) -> None:
        end = len(rows) - self._cut
        self._file.write(self._held)
        self._file.write(rows[:end])
        self._held = bytes(rows[end:])

    def close(self) -> None:
        with self._file:
            self._file.write(self._foot)


def write_segments(stream: Stream, folder: Path, size: int, threads: int) -> tuple[int, int]:
    """The number of rows, and of segments. When it returns, they would outlast a power cut."""
    with ThreadPoolExecutor(_FLUSHERS) as flushers:
        flushes: deque[Future[None]] = deque()

        def flush(path: Path) -> None:
            flushes.append(flushers.submit(flush_to_disk, path))
            if len(flushes) > _FLUSHERS * 64:
                flushes.popleft().result()

        counts = _write_all(stream, folder, size, threads, flush)
        for flushe in flushes:
            flushe.result()
    return counts


def _write_all(
    stream: Stream, folder: Path, size: int, threads: int, closed: Callable[[Path], None]
) -> tuple[int, int]:
    writing: dict[int, Segment] = {}

    def write(number: int, piece: Any, is_last: bool) -> None:
        path = folder / segment_name(number + 1, stream.extension)
        if number not in writing:
            writing[number] = stream.begin(path)
        if piece is not None:
            writing[number].add(piece)
        if is_last:
            writing.pop(number).close()
            closed(path)

    def close_the_rest() -> None:
        for segment in writing.values():
            segment.close()

    rows = 0
    pending: deque[Future[None]] = deque()
    with ExitStack() as stack:
        stack.callback(close_the_rest)
        # All pieces of a segment go to the same thread, which keeps them in order.
        lanes = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(threads)]
        for piece, count in _pieces(stream.batches, size):
            number, rows = rows // size, rows + count
            if stream.is_heavy:
                pending.append(
                    lanes[number % threads].submit(write, number, piece, rows % size == 0)
                )
            else:
                write(number, piece, rows % size == 0)
            if len(pending) > threads * _WAITING_PER_THREAD:
                pending.popleft().result()
        for future in pending:
            future.result()
        if rows % size:
            write(rows // size, None, True)
        if rows == 0 and stream.may_be_empty:
            write(0, None, True)
            return 0, 1
    return rows, -(-rows // size)


def _pieces(batches: Iterable[Any], size: int) -> Iterator[tuple[Any, int]]:
    room = size
    for batch in batches:
        first, total = 0, len(batch)
        while first < total:
            count = min(room, total - first)
            yield batch.slice(first, count), count
            first, room = first + count, room - count or size
