"""Match whole files against a pattern for their records, on all cores."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import Any, NamedTuple

from duckflow.reading.records import BLOCK_BYTES

_RANGE_BYTES = 8 << 20
_GUESSING_BYTES, _TRIED_LINES = 1 << 17, 1_000
_BATCH_BYTES = 1 << 20  # Less is not worth handing to a thread.


class Claim(NamedTuple):
    """That a file holds only plain records, from the byte `start` on."""

    path: str
    start: int
    records: Any  # The automaton for any number of them.
    any_record: Any  # For one that is whole, plain or not; None where that cannot be told.
    closed: Callable[[bytes], bytes]  # Makes the file's last record end as the others do.
    limit: int  # No longer record is plain.


class Proof(NamedTuple):
    unfit_at: int | None  # Where the first record that is not plain begins; None if all are.
    lines: int = 0
    blank: int = 0  # Lines at the end.
    longest: int = 0  # No record has more bytes.
    cuts: tuple[int, ...] = ()  # Where the first record begins, and others about a range apart.


class _Range(NamedTuple):
    claim: Claim
    start: int
    stop: int
    is_last: bool


class _Match(NamedTuple):
    end: int
    is_unfit: bool  # If not, what is left may be a record that goes on in the next range.
    lines: int
    blank: int
    longest: int


class Prover:
    """Matches no file twice against the same pattern."""

    def __init__(self) -> None:
        self._proofs: dict[tuple[str, bytes], Proof] = {}

    def prove(self, claims: Sequence[Claim]) -> list[Proof]:
        keys = [(claim.path, claim.records.pattern) for claim in claims]
        new = {key: c for key, c in zip(keys, claims, strict=True) if key not in self._proofs}
        self._proofs.update(zip(new, _proofs(new.values()), strict=True))
        return [self._proofs[key] for key in keys]


def _proofs(claims: Iterable[Claim]) -> list[Proof]:
    ranges = [_ranges(claim) for claim in claims]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        batches = pool.map(lambda batch: [*map(_match, batch)], _batches(chain(*ranges)))
        matches = chain.from_iterable(batches)
        return [_joined(each, [next(matches) for _ in each]) for each in ranges]


def _ranges(claim: Claim) -> list[_Range]:
    size = os.path.getsize(claim.path)
    near = range(claim.start + _RANGE_BYTES, size, _RANGE_BYTES)
    cuts = {_likely_start(claim, position) for position in near} - {size}
    return [_Range(claim, a, b, b == size) for a, b in pairwise([claim.start, *sorted(cuts), size])]


def _likely_start(claim: Claim, position: int) -> int:
    """The next line from which records match. It may yet lie within a quoted text."""
    with open(claim.path, "rb") as stream:
        stream.seek(position)
        block = stream.read(_GUESSING_BYTES)
    line = 0
    for _ in range(_TRIED_LINES):
        if not (line := block.find(b"\n", line) + 1):
            break
        if claim.records.match(block, line).end() > line:
            return position + line
    return position


def _batches(ranges: Iterator[_Range]) -> Iterator[list[_Range]]:
    batch, size = [], 0
    for each in ranges:
        batch.append(each)
        if (size := size + each.stop - each.start) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _joined(ranges: list[_Range], matches: list[_Match]) -> Proof:
    """A range counts only if it begins where the records before it end."""
    position, lines, longest, cuts = ranges[0].start, 0, 0, set()
    for each, found in zip(ranges, matches, strict=True):
        cuts.add(position)
        if each.start != position:
            found = _match(each._replace(start=position))
        if found.is_unfit:
            return Proof(found.end)
        position, lines, longest = found.end, lines + found.lines, max(longest, found.longest)
    return Proof(None, lines, found.blank, longest, tuple(sorted(cuts)))


def _match(span: _Range) -> _Match:
    claim, position, left = span.claim, span.start, span.stop - span.start
    pending, lines, blank, longest = b"", 0, 0, 0
    with open(claim.path, "rb") as stream:
        stream.seek(position)
        while True:
            size = min(left, max(BLOCK_BYTES, len(pending)), claim.limit + 1 - len(pending))
            pending, left = pending + stream.read(size), left - size
            if is_end := span.is_last and not left:
                closed = claim.closed(pending)
                blank, pending = max(pending.count(b"\n") - closed.count(b"\n"), 0), closed
            end = claim.records.match(pending).end()
            if not (pending.isascii() or _is_utf8(pending[:end])):
                return _Match(position, True, lines, blank, longest)
            lines, longest = lines + pending.count(b"\n", 0, end), max(longest, end)
            position, pending = position + end, pending[end:]
            is_unfit = bool(pending) and (is_end or _cannot_match(claim, pending))
            if is_unfit or not left:
                return _Match(position, is_unfit, lines, blank, longest)


def _cannot_match(claim: Claim, rest: bytes) -> bool:
    return len(rest) > claim.limit or bool(claim.any_record and claim.any_record.match(rest))


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
