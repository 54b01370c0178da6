"""The fast path: prove that a delimited file is plain, so that DuckDB can read it unguarded.

One automaton checks the shape of every row and the spelling of every value, at several times the
speed of parsing them. A file that fails is not wrong: it is left to the careful path.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from duckflow.core.columns import Column
from duckflow.core.settings.reading import ReadOptions
from duckflow.ingest.casting.canonical import Spelling
from duckflow.ingest.fast_paths.csv_plans import ANY_TEXT, Plan, Planner, Target, rows_pattern
from duckflow.ingest.fast_paths.validator import Claim, Prover
from duckflow.ingest.formats.csv_files import (
    CsvFile,
    bare_null_words,
    csv_arguments,
    plain_value,
    untouched,
)
from duckflow.ingest.formats.csv_grammar import MAX_RECORD_BYTES, automaton, grammar_of
from duckflow.ingest.formats.csv_layout import FIRST_ROWS, Layout
from duckflow.ingest.names import fold
from duckflow.ingest.raw import RawTable

_SAMPLE_ROWS, _SAMPLE_BYTES = 200, 1 << 18
_ATTEMPTS = 5  # Each is planned with the rows that did not fit the one before.


@dataclass
class Verdict:
    plan: Plan | None  # None: not plain.
    rows: int | None = 0  # None: quoted line breaks, so lines are not rows.
    skipped: int = 0
    longest: int = 0
    cuts: tuple[int, ...] = ()
    sample: list[list[str]] = field(default_factory=list)  # The rows from the first unfit one on.


def prove(
    files: Sequence[CsvFile],
    positions: Sequence[Mapping[str, int]],
    target: Target,
    options: ReadOptions,
    prover: Prover,
    in_part: bool = False,
) -> list[Verdict]:
    """`positions` says, for each file, where it has each of the target's folded names."""
    planner, verdicts = Planner(target, options, in_part), [Verdict(None) for _ in files]
    samples = {index: csv.layout.sample[:FIRST_ROWS] for index, csv in enumerate(files)}
    tried: dict[int, Plan] = {}
    for _ in range(_ATTEMPTS):
        plans = {i: planner.plan(files[i], positions[i], rows) for i, rows in samples.items()}
        plans_left = {i: plan for i, plan in plans.items() if plan and plan != tried.get(i)}
        for index, plan in plans_left.items():
            verdicts[index] = Verdict(plan)
        _check([(files[i], verdicts[i]) for i in plans_left], options, prover)
        tried = plans_left
        samples = {i: samples[i] + verdicts[i].sample for i in tried if not verdicts[i].plan}
    for csv, verdict in zip(files, verdicts, strict=True):
        if not in_part and verdict.plan and any(s.two_way for s in verdict.plan.spellings):
            verdict.plan = None
        if not verdict.plan:
            verdict.sample = csv.layout.sample + verdict.sample
    return verdicts


def _check(
    files: Sequence[tuple[CsvFile, Verdict]],
    options: ReadOptions,
    prover: Prover,
    multiline: bool = False,
) -> None:
    """Count each file's rows, or take the plan from its verdict."""
    claims = [_claim(csv, verdict, options, multiline) for csv, verdict in files]
    again = []
    for (csv, verdict), proof in zip(files, prover.prove(claims), strict=True):
        if not proof.unfit:
            verdict.rows, verdict.longest = None if multiline else proof.lines, proof.longest
            verdict.skipped, verdict.cuts = csv.layout.lines_above + proof.blank, proof.cuts
            continue
        grammar, rest = grammar_of(csv.layout.delimiter), _lines_at(csv, proof.unfit[0])
        if not multiline and rest and grammar.cells(rest.splitlines()[0]) is None:
            again.append((csv, verdict))  # The line may begin a row with a quoted line break.
            continue
        cells = map(grammar.cells, grammar.split(grammar.whole_records(rest))[:_SAMPLE_ROWS])
        verdict.plan = None
        verdict.sample = [row for row in cells if row and len(row) == csv.layout.width]
    if again:
        _check(again, options, prover, multiline=True)


def _claim(csv: CsvFile, verdict: Verdict, options: ReadOptions, multiline: bool) -> Claim:
    layout = csv.layout
    records = automaton(rows_pattern(verdict.plan, bare_null_words(layout, options), multiline))
    any_record = grammar_of(layout.delimiter).record if multiline else r"[^\n]*"
    return Claim(
        csv.file.path, layout.start, records, automaton(rf"{any_record}\r?\n"),
        partial(closed, layout), MAX_RECORD_BYTES,
    )  # fmt: skip


def closed(layout: Layout, block: bytes) -> bytes:
    """The file's last block with one line end at its end."""
    newline = layout.newline.encode()
    body = block.rstrip(b"\r\n")
    blank = block.count(newline, len(body)) - bool(body)
    if block[len(body) :].replace(newline, b"") or (blank > 0 and layout.width == 1):
        return block  # DuckDB would trip on these, or take them for NULLs.
    return body and body + newline


def _lines_at(csv: CsvFile, position: int) -> bytes:
    """Enough for a sample. Bytes that are not UTF-8 are for the careful path to report."""
    with open(csv.file.path, "rb") as stream:
        stream.seek(position)
        lines = stream.read(_SAMPLE_BYTES) + stream.readline(MAX_RECORD_BYTES)
    return lines.decode(errors="replace").encode()


def raw_table(csv: CsvFile, verdict: Verdict, options: ReadOptions) -> RawTable | None:
    """The file as text, if a proof in part has shown that it needs no tidying."""
    if not verdict.plan or verdict.rows is None:
        return None
    table = untouched(csv, options, verdict.longest)
    return replace(table, skipped=verdict.skipped, rows=verdict.rows)


def partly_typed(
    table: RawTable,
    verdict: Verdict,
    where: Mapping[str, int],
    target: Target,
    options: ReadOptions,
) -> RawTable:
    """A tidied file's table, in which the fields that have proved plain need no more care."""
    if not (plan := verdict.plan):
        return table
    chosen = [ANY_TEXT if spelling.two_way else spelling for spelling in plan.spellings]
    columns, values = list(table.scan.columns), list(table.scan.values)
    words = options.null_words
    for column in target.columns:
        index = where.get(fold(column.name))
        if index is not None and chosen[index].pattern:
            columns[index] = Column(columns[index].name, column.type)
            values[index] = chosen[index].cast(f"({plain_value(index, chosen[index], words)})")
    arguments = arguments_for(plan.layout, chosen, verdict, options)
    scan = replace(table.scan, arguments=arguments, columns=tuple(columns), values=tuple(values))
    proved = frozenset(index for index, each in enumerate(chosen) if each.pattern)
    return replace(table, scan=replace(scan, proved=proved))


def arguments_for(
    layout: Layout, spellings: Sequence[Spelling], verdict: Verdict, options: ReadOptions
) -> str:
    types = [spelling.read_as for spelling in spellings[: len(layout.names)]]
    return csv_arguments(layout, types, options, verdict.longest, verdict.rows is None)
