"""Validate whole files against a pattern for their records, on all cores."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import Any, NamedTuple

from duckflow.ingest.formats.csv_grammar import BLOCK_BYTES

_RANGE_BYTES = 8 << 20
_GUESSING_BYTES, _TRIED_LINES = 1 << 17, 1_000
_BATCH_BYTES = 1 << 20  # Less is not worth handing to a thread.


class Expectation(NamedTuple):
    """What a file's records must match, from the byte `start` on."""

    path: str
    start: int
    records: Any  # The automaton for any number of them.
    any_record: Any  # For one that is whole, matching or not; None where there is no such pattern.
    closed: Callable[[bytes], bytes]  # Makes the file's last record end as the others do.
    limit: int  # No longer record passes.
    most_unfit: int = 1  # The search for those that do not match ends with so many.


class Validation(NamedTuple):
    unfit: Sequence[int]  # Where records that do not match begin: none, or the first ones.
    lines: int = 0
    blank: int = 0  # Lines at the end.
    longest: int = 0  # No record has more bytes.
    cuts: tuple[int, ...] = ()  # Where the first record begins, and others about a range apart.


class _Range(NamedTuple):
    expectation: Expectation
    start: int
    stop: int
    is_last: bool


class _Match(NamedTuple):
    end: int | None  # After the last whole record; None if the search has ended before.
    unfit: list[int]
    lines: int = 0
    blank: int = 0
    longest: int = 0


class Validator:
    """Matches no file twice against the same pattern."""

    def __init__(self) -> None:
        self._validations: dict[tuple[str, bytes], Validation] = {}

    def validate(self, expectations: Sequence[Expectation]) -> list[Validation]:
        keys = [(expectation.path, expectation.records.pattern) for expectation in expectations]
        new = {
            key: c
            for key, c in zip(keys, expectations, strict=True)
            if key not in self._validations
        }
        self._validations.update(zip(new, _validations(new.values()), strict=True))
        return [self._validations[key] for key in keys]


def _validations(expectations: Iterable[Expectation]) -> list[Validation]:
    ranges = [_ranges(expectation) for expectation in expectations]
    batches = list(_batches(chain(*ranges)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        mapped = pool.map if len(batches) > 1 else map  # A pool starts no thread until used.
        matches = chain.from_iterable(mapped(lambda batch: [*map(_match, batch)], batches))
        return [_chained(spans, [next(matches) for _ in spans]) for spans in ranges]


def _ranges(expectation: Expectation) -> list[_Range]:
    size = os.path.getsize(expectation.path)
    near = range(expectation.start + _RANGE_BYTES, size, _RANGE_BYTES)
    cuts = {_likely_start(expectation, position) for position in near} - {size}
    return [
        _Range(expectation, a, b, b == size)
        for a, b in pairwise([expectation.start, *sorted(cuts), size])
    ]


def _likely_start(expectation: Expectation, position: int) -> int:
    """The next line from which records match. It may yet lie within a quoted text."""
    with open(expectation.path, "rb") as stream:
        stream.seek(position)
        block = stream.read(_GUESSING_BYTES)
    line = 0
    for _ in range(_TRIED_LINES):
        if not (line := block.find(b"\n", line) + 1):
            break
        if expectation.records.match(block, line).end() > line:
            return position + line
    return position


def _batches(ranges: Iterator[_Range]) -> Iterator[list[_Range]]:
    batch, size = [], 0
    for span in ranges:
        batch.append(span)
        if (size := size + span.stop - span.start) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _chained(ranges: list[_Range], matches: list[_Match]) -> Validation:
    """A range counts only if it begins where the records before it end."""
    position, lines, longest, cuts, unfit = ranges[0].start, 0, 0, set(), []
    for span, found in zip(ranges, matches, strict=True):
        cuts.add(position)
        if span.start != position:
            found = _match(span._replace(start=position))
        unfit += found.unfit
        if found.end is None or len(unfit) >= span.expectation.most_unfit:
            return Validation(unfit)
        position, lines, longest = found.end, lines + found.lines, max(longest, found.longest)
    return Validation(unfit, lines, found.blank, longest, tuple(sorted(cuts)))


def _match(span: _Range) -> _Match:
    expectation, position, left = span.expectation, span.start, span.stop - span.start
    pending, lines, blank, longest = b"", 0, 0, 0
    unfit: list[int] = []
    with open(expectation.path, "rb") as stream:
        stream.seek(position)
        while True:
            size = min(left, max(BLOCK_BYTES, len(pending)), expectation.limit + 1 - len(pending))
            pending, left = pending + stream.read(size), left - size
            if is_end := span.is_last and not left:
                closed = expectation.closed(pending)
                blank, pending = max(pending.count(b"\n") - closed.count(b"\n"), 0), closed
            end = expectation.records.match(pending).end()
            while expectation.any_record and (other := expectation.any_record.match(pending, end)):
                unfit.append(position + end)
                if len(unfit) >= expectation.most_unfit:
                    return _Match(None, unfit)
                end = expectation.records.match(pending, other.end()).end()
            if not (pending.isascii() or _is_utf8(pending[:end])):
                return _Match(None, unfit or [position])
            lines, longest = lines + pending.count(b"\n", 0, end), max(longest, end)
            position, pending = position + end, pending[end:]
            if len(pending) > (0 if is_end else expectation.limit):
                return _Match(None, [*unfit, position])
            if not left:
                return _Match(position, unfit, lines, blank, longest)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
