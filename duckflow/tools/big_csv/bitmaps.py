"""Positions in a block of bytes, kept as one bit each, so that numpy handles 64 at a time."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_ONES = np.uint64(2**64 - 1)
_COMPARED_IN_BULK = 3  # These first bytes of a text leave few places to look at one by one.

# Once it has freed a chunk this large, glibc keeps smaller ones for reuse. Otherwise the arrays of
# every block come fresh from the kernel, which takes several times as long as the work on them.
bytes(24 << 20)


def octets(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


def find(data: bytes, text: bytes) -> Array:
    """Every position at which `text` begins."""
    view, room = octets(data), max(len(data) - len(text) + 1, 0)
    hits = view[:room] == text[0]
    for index in range(1, min(len(text), _COMPARED_IN_BULK)):
        hits &= view[index : room + index] == text[index]
    positions = np.flatnonzero(hits)
    for index in range(_COMPARED_IN_BULK, len(text)):
        positions = positions[view[positions + index] == text[index]]
    return positions


def _packed(mask: Array) -> Array:
    words = np.empty(-(-len(mask) // 64), "<u8")
    words[-1:] = 0
    words.view(np.uint8)[: -(-len(mask) // 8)] = np.packbits(mask, bitorder="little")
    return words


def _next(words: Array) -> Array:
    """The position after each position."""
    moved: Array = words << 1
    moved[1:] |= words[:-1] >> 63
    return moved


class RowEnds:
    """The last byte of each row in a block. Rows count from 0."""

    def __init__(self, words: Array) -> None:
        self._words, self._counts = words, np.bitwise_count(words)
        self.count = int(self._counts.sum(dtype=np.uint32))

    @classmethod
    def of_lines(cls, data: bytes) -> "RowEnds":
        return cls(_packed(octets(data) == 10))

    @classmethod
    def outside_quotes(cls, data: bytes) -> "RowEnds":
        """For data in which no quote stands within a bare field."""
        inside = _packed(octets(data) == 34)
        for step in (1, 2, 4, 8, 16, 32):  # Each bit becomes the parity of those up to it.
            inside ^= inside << step
        inside[1:] ^= np.bitwise_xor.accumulate(inside[:-1] >> 63) * _ONES
        return cls(_packed(octets(data) == 10) & ~inside)

    @cached_property
    def _through(self) -> Array:
        return np.cumsum(self._counts, dtype=np.int32)

    def rows_at(self, positions: Array) -> Array:
        """The row that holds each of these bytes."""
        word = positions >> 6
        ahead = self._words[word] >> (positions & 63).astype(np.uint64)
        rows: Array = self._through[word] - np.bitwise_count(ahead)
        return rows

    def starts(self, rows: Array) -> Array:
        """The first byte of each of these rising rows. Row `count` starts at the block's end."""
        before = np.maximum(rows - 1, 0).astype(np.int32)
        word = np.searchsorted(self._through, before, "right")
        is_new = np.diff(word, prepend=-1) > 0
        opened = word[is_new]
        bits = np.unpackbits(self._words[opened].view(np.uint8), bitorder="little")
        through_opened = np.cumsum(self._counts[opened], dtype=np.int32)[np.cumsum(is_new) - 1]
        bit = np.flatnonzero(bits.view(bool))[through_opened - (self._through[word] - before)] & 63
        return np.where(rows > 0, word * 64 + bit + 1, 0)


def bare_rows(data: bytes, delimiter: str, newline: str, width: int | None) -> RowEnds | None:
    """The row ends of lines without quotes, if each surely is a row.

    Such a line ends in `newline`, is not blank and, if `width` is given, has that many fields.
    """
    view, separator = octets(data), ord(delimiter)
    ends = _packed(view == 10)
    if newline == "\n":
        regular = b"\r" not in data
    else:
        regular = np.array_equal(_next(_packed(view == 13)), ends)
    if not regular or _may_have_blank(view, separator, ends):
        return None
    fits = width is None or _has_width(ends, _packed(view == separator), width)
    return RowEnds(ends) if fits else None


def _may_have_blank(view: Array, separator: int, ends: Array) -> bool:
    starts = _next(ends)
    starts[0] |= 1
    starts[-1] &= ~np.uint64(1 << len(view) % 64) if len(view) % 64 else _ONES  # No row follows.
    # Letters and digits sort after a tab or a comma, so there one comparison will do.
    solid = _packed(
        view > max(separator, 32) if separator < 48 else (view > 32) & (view != separator)
    )
    if not (starts & ~solid).any():
        return False
    gaps = ~(solid | ends)
    if gaps.max() == _ONES:  # A carry would have to cross this word.
        return True
    # Added to a run of gaps, a start carries over to the first byte that is no gap.
    landed = gaps + starts
    landed[1:] += landed[:-1] < gaps[:-1]
    return bool((landed & ends).any())


def _has_width(ends: Array, separators: Array, width: int) -> bool:
    """Whether the n-th line end has n * (width - 1) separators before it, for every n."""
    step, lines = np.int32(width - 1), np.bitwise_count(ends)
    surplus = np.bitwise_count(separators) - lines * step
    due = surplus - np.cumsum(surplus, dtype=np.int32)  # What the words before each word lack.
    for rank in range(int(lines.max())):  # Take the lowest line end of every word at once.
        due += step
        below = ends - np.uint64(1)
        if ((np.bitwise_count((ends ^ below) & separators) != due) & (lines > rank)).any():
            return False
        ends = ends & below
    return True
