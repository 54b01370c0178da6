"""The fast path: prove that a delimited file is plain, so that DuckDB can read it unguarded.

One automaton checks the shape of every row and the spelling of every value, at several times the
speed of parsing them. A file that fails is not wrong: it is left to the careful path.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import re2

from duckflow.casting.plain import Spelling, spellings
from duckflow.core.columns import Column
from duckflow.core.quoting import identifier
from duckflow.reading.csv_files import CsvFile, csv_arguments
from duckflow.reading.header import fold
from duckflow.reading.layout import Layout
from duckflow.reading.options import ReadOptions
from duckflow.reading.raw import Scan, partition_columns
from duckflow.reading.records import BLOCK_BYTES, MAX_RECORD_BYTES, automaton, grammar_of

_RANGE_BYTES = 16 << 20
_SAMPLE_ROWS = 200
_ANY_TEXT = Spelling("", "VARCHAR")
_NOTHING = Spelling("", "VARCHAR", "NULL::VARCHAR")


@dataclass(frozen=True)
class Target:
    """The columns to read into. Those named in `empty` have shown no value yet."""

    columns: tuple[Column, ...]
    inferred: bool
    empty: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Plan:
    """How each of a file's fields, then each of its partition keys, must be spelt."""

    layout: Layout
    spellings: tuple[Spelling, ...]
    required: tuple[bool, ...]


@dataclass
class Verdict:
    plan: Plan | None  # None: not plain.
    rows: int | None = 0  # None: quoted line breaks, so lines are not rows.
    skipped: int = 0
    longest: int = 0
    sample: list[list[str]] = field(default_factory=list)  # The rows from the first unfit one on.


def prove(
    files: Sequence[CsvFile],
    positions: Sequence[Mapping[str, int]],
    target: Target,
    options: ReadOptions,
) -> list[Verdict]:
    """`positions` says, for each file, where it has each of the target's folded names."""
    plans = [
        _plan(csv, where, target, options) for csv, where in zip(files, positions, strict=True)
    ]
    verdicts = [
        Verdict(plan, skipped=csv.layout.lines_above, sample=[] if plan else csv.layout.sample)
        for csv, plan in zip(files, plans, strict=True)
    ]
    pieces = [
        (csv, verdict, automaton(_pattern(verdict.plan, options.null_values, False)), start)
        for csv, verdict in zip(files, verdicts, strict=True)
        if verdict.plan
        for start in range(csv.layout.start, os.path.getsize(csv.file.path), _RANGE_BYTES)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda piece: _check_range(piece[0], piece[2], piece[3]), pieces)
        unfit: dict[int, bytes] = {}
        for (_, verdict, _, _), (rows, blank, longest, rest) in zip(pieces, results, strict=True):
            verdict.rows, verdict.skipped = (verdict.rows or 0) + rows, verdict.skipped + blank
            verdict.longest = max(verdict.longest, longest)
            if rest:
                unfit.setdefault(id(verdict), rest)
        failed = [
            (c, v, unfit[id(v)]) for c, v in zip(files, verdicts, strict=True) if id(v) in unfit
        ]
        list(pool.map(lambda each: _second_look(each[0], each[1], each[2], options), failed))
    return verdicts


def typed_select(
    group: Sequence[tuple[CsvFile, Verdict]],
    where: Mapping[str, int],
    target: Target,
    options: ReadOptions,
) -> str:
    """The query over plain files that share a plan."""
    first, plan = group[0][0], group[0][1].plan
    assert plan is not None
    layout, count = first.layout, len(first.layout.names)
    arguments = csv_arguments(
        layout,
        [spelling.read_as for spelling in plan.spellings[:count]],
        options,
        max(verdict.longest for _, verdict in group),
        any(verdict.rows is None for _, verdict in group),
    )
    arguments += f", header={layout.has_header}, skip={layout.lines_above}"
    values = tuple(f"f{index}" for index in range(count))
    scan = Scan("read_csv", arguments, (), values, layout.conventions(options))
    items = []
    for column in target.columns:
        index = where.get(fold(column.name))
        value = (
            f"NULL::{column.sql_type}" if index is None else plan.spellings[index].cast(f"c{index}")
        )
        items.append(f"{value} as {identifier(column.name)}")
    return f"select {', '.join(items)} from ({scan.select([csv.file for csv, _ in group])})"


def _plan(
    csv: CsvFile, where: Mapping[str, int], target: Target, options: ReadOptions
) -> Plan | None:
    layout = csv.layout
    if (
        not layout.plain_top
        or layout.delimiter not in ",;\t|"
        or options.decimal == layout.delimiter
    ):
        return None
    keys = [[value or ""] for value in csv.file.partitions.values()]
    size = len(layout.names) + len(partition_columns(csv.file))
    chosen, required = [_ANY_TEXT] * size, [False] * size
    for column, choices in _choices(target, layout.conventions(options).assumed_decimal, options):
        index = where.get(fold(column.name))
        if column.required and (index is None or (options.null_values and _ANY_TEXT in choices)):
            return None
        if index is None:
            continue
        if index >= len(layout.names):
            key = keys[index - len(layout.names)]
            is_text = choices == [_ANY_TEXT] and (key[0] or not column.required)
            choices = choices if is_text else [c for c in choices if _spells(c, key) and key[0]]
        elif len(choices) > 1:
            values = [row[index] for row in layout.sample if row[index] not in options.null_values]
            choices = [choice for choice in choices if _spells(choice, values)]
        if not choices:
            return None
        chosen[index], required[index] = choices[0], column.required
    return Plan(layout, tuple(chosen), tuple(required))


@lru_cache(maxsize=8)
def _choices(
    target: Target, decimal: Any, options: ReadOptions
) -> list[tuple[Column, list[Spelling]]]:
    def of(column: Column) -> list[Spelling]:
        if column.type == "VARCHAR":
            return [_NOTHING if fold(column.name) in target.empty else _ANY_TEXT]
        return spellings(column, decimal, options.timezone, target.inferred)

    return [(column, of(column)) for column in target.columns]


def _spells(spelling: Spelling, values: list[str]) -> bool:
    pattern = re.compile(spelling.pattern, re.ASCII)
    return all(map(pattern.fullmatch, filter(None, values)))


@lru_cache(maxsize=64)
def _pattern(plan: Plan, null_values: tuple[str, ...], multiline: bool) -> str:
    layout = plan.layout
    grammar = grammar_of(layout.delimiter)
    words = [re2.escape(word) for word in null_values if not {*word} & {*'"\r\n', layout.delimiter}]
    empty = "|".join(["", *(word for word in words if word.isascii())])
    fields: list[str] = []
    solid: list[str | None] = []
    for spelling, required, _ in zip(plan.spellings, plan.required, layout.names, strict=False):
        if spelling is _ANY_TEXT:
            filled, optional = grammar.solid_field(multiline), grammar.field(multiline)
        else:
            filled, optional = (
                _bare_or_quoted(spelling.pattern),
                _bare_or_quoted(f"{spelling.pattern}|{empty}"),
            )
        fields.append(filled if required else optional)
        solid.append(None if spelling is _NOTHING else filled)
    return grammar.rows(fields, solid, layout.width, layout.newline)


def _bare_or_quoted(pattern: str) -> str:
    return f'(?:{pattern}|"(?:{pattern})")'


def _check_range(csv: CsvFile, rows_pattern: Any, start: int) -> tuple[int, int, int, bytes]:
    """For the lines that begin in the range: rows, blank lines, longest block, the unfit rest."""
    rows = blank = longest = 0
    with open(csv.file.path, "rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        stream.seek(start - (start > csv.layout.start))
        if start > csv.layout.start:
            stream.readline(MAX_RECORD_BYTES)
        while (room := min(start + _RANGE_BYTES, size) - stream.tell()) > 0:
            block = stream.read(min(room, BLOCK_BYTES))
            if not block.endswith(b"\n"):
                block += stream.readline(MAX_RECORD_BYTES)
            if stream.tell() >= size:
                block, blank = _closed(block, csv.layout)
            if rest := _unfit(block, rows_pattern):
                return rows, blank, longest, rest
            rows, longest = rows + block.count(b"\n"), max(longest, len(block))
            if not block:
                break
    return rows, blank, longest, b""


def _closed(block: bytes, layout: Layout) -> tuple[bytes, int]:
    """The file's last block with one line end at its end, and the blank lines that this drops."""
    newline = layout.newline.encode()
    body = block.rstrip(b"\r\n")
    blank = block.count(newline, len(body)) - bool(body)
    if block[len(body) :].replace(newline, b"") or (blank > 0 and layout.width == 1):
        return block, 0  # DuckDB would trip on these, or take them for NULLs.
    return body and body + newline, max(blank, 0)


def _unfit(block: bytes, rows_pattern: Any) -> bytes:
    try:
        block.isascii() or block.decode()
    except UnicodeDecodeError:
        return b"\n"
    return block[rows_pattern.match(block).end() :]


def _second_look(csv: CsvFile, verdict: Verdict, rest: bytes, options: ReadOptions) -> None:
    """A line that is not plain by itself may begin a row with a quoted line break."""
    assert verdict.plan is not None
    grammar = grammar_of(csv.layout.delimiter)
    if grammar.cells(rest.splitlines()[0]) is None:
        rows_pattern = automaton(_pattern(verdict.plan, options.null_values, True))
        verdict.rows, verdict.skipped = None, csv.layout.lines_above
        for block, blank in _record_blocks(csv):
            verdict.skipped += blank
            verdict.longest = max(verdict.longest, len(block))
            if rest := _unfit(block, rows_pattern):
                break
        else:
            return
    rows = map(grammar.cells, grammar.split(rest)[:_SAMPLE_ROWS])
    verdict.plan = None
    verdict.sample = [row for row in rows if row and len(row) == csv.layout.width]


def _record_blocks(csv: CsvFile) -> Iterator[tuple[bytes, int]]:
    with open(csv.file.path, "rb") as stream:
        position = stream.seek(csv.layout.start)
        for block in grammar_of(csv.layout.delimiter).blocks(stream, csv.file.label):
            position += len(block)
            is_last = position == os.fstat(stream.fileno()).st_size
            yield _closed(block, csv.layout) if is_last else (block, 0)
