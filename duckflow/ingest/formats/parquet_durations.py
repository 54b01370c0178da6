"""Arrow's durations in Parquet. They are bare integers, and only Arrow's own metadata has the unit.

Importing pyarrow for that would slow each query of a Parquet file, so the few bytes are read here.
The metadata is a FlatBuffers `Message`, laid out in Arrow's Message.fbs and Schema.fbs.
"""

import base64
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from duckflow.core.columns import Column
from duckflow.core.nested import leaves, map_leaves

ARROW_SCHEMA = "ARROW:schema"
Units = tuple[int | None, ...]  # For each scalar of a column: a duration's steps in a second.
_MICROSECONDS, _NANOSECONDS = 10**6, 10**9
# The places of members in their tables, and two values of the format's.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_KIND, _FIELD_TYPE, _FIELD_CHILDREN = 2, 1, 2, 3, 5
_DURATION, _DEFAULT_UNIT = 18, 1


@dataclass(frozen=True)
class _Table:
    data: bytes
    start: int

    def _read(self, format: str, position: int) -> int:
        return int(struct.unpack_from(format, self.data, position)[0])

    def _position(self, member: int) -> int | None:
        offsets, slot = self.start - self._read("<i", self.start), 4 + 2 * member
        offset = self._read("<H", offsets + slot) if slot < self._read("<H", offsets) else 0
        return self.start + offset if offset else None

    def follow(self, position: int) -> "_Table":
        return _Table(self.data, position + self._read("<I", position))

    def number(self, member: int, default: int = 0) -> int:
        position = self._position(member)
        return default if position is None else self._read("<B", position)

    def table(self, member: int) -> "_Table":
        return self.follow(self._position(member) or 0)

    def tables(self, member: int) -> Iterator["_Table"]:
        vector = self.table(member).start
        count = self._read("<I", vector) if self._position(member) else 0
        return (self.follow(vector + 4 + 4 * index) for index in range(count))


@lru_cache(maxsize=64)
def duration_units(metadata: bytes) -> tuple[Units, ...]:
    """For each column. Metadata that is not Arrow's says nothing."""
    try:
        data = base64.b64decode(metadata).removeprefix(b"\xff" * 4)[4:]
        schema = _Table(data, 0).follow(0).table(_MESSAGE_HEADER)
        return tuple(tuple(_units(field)) for field in schema.tables(_SCHEMA_FIELDS))
    except (ValueError, struct.error, RecursionError):
        return ()


def _units(field: _Table) -> Iterator[int | None]:
    if inner := list(field.tables(_FIELD_CHILDREN)):
        for child in inner:
            yield from _units(child)
    elif field.number(_FIELD_KIND) == _DURATION:
        yield 1000 ** field.table(_FIELD_TYPE).number(0, _DEFAULT_UNIT)
    else:
        yield None


def has_durations(column: Column, units: Units) -> bool:
    scalars = list(leaves(column))
    kinds = {leaf.type for leaf, unit in zip(scalars, units, strict=False) if unit}
    return len(scalars) == len(units) and kinds == {"BIGINT"}


def as_intervals(value: str, column: Column, units: Units) -> str:
    def interval(unit: int) -> str:
        scale = "// 1000" if unit == _NANOSECONDS else f"* {_MICROSECONDS // unit}"
        return f"to_microseconds({{}} {scale})"

    return _formatted(value, column, [interval(unit) if unit else "{}" for unit in units])


def is_finer(value: str, column: Column, units: Units) -> str | None:
    """The condition that an INTERVAL would cut one of them."""
    cuts = ["({} // 1000 * 1000)" if unit == _NANOSECONDS else "{}" for unit in units]
    cut = _formatted(value, column, cuts)
    return None if cut == value else f"({cut}) is distinct from {value}"


def _formatted(value: str, column: Column, formats: Sequence[str]) -> str:
    left = iter(formats)
    return map_leaves(value, column, lambda scalar, _: next(left).format(scalar))
