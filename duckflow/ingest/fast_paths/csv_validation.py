"""Prevalidate delimited files, so that DuckDB can read them with no checked cast.

One automaton checks the shape of every row and the spelling of every value, at several times the
speed of parsing them. A file that fails is not wrong: it is left to the checked cast.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from duckflow.core.settings.reading import ReadOptions
from duckflow.ingest.column_types.rules import ColumnTypes
from duckflow.ingest.fast_paths.csv_plans import Plan, Planner, rows_pattern
from duckflow.ingest.fast_paths.validator import Expectation, Validator
from duckflow.ingest.formats.csv_files import CsvFile, bare_null_words
from duckflow.ingest.formats.csv_grammar import MAX_RECORD_BYTES, automaton, grammar_of
from duckflow.ingest.formats.csv_layout import FIRST_ROWS, Layout

_SAMPLE_ROWS, _SAMPLE_BYTES = 200, 1 << 18
_ATTEMPTS = 5  # Each is planned with the rows that did not fit the one before.


@dataclass
class CsvValidation:
    csv: CsvFile
    plan: Plan | None  # None: it has failed.
    rows: int | None = 0  # None: quoted line breaks, so lines are not rows.
    skipped: int = 0
    longest: int = 0
    cuts: tuple[int, ...] = ()
    sample: list[list[str]] = field(default_factory=list)  # The rows from the first unfit one on.


def validate_csv(
    files: Sequence[CsvFile],
    positions: Sequence[Mapping[str, int]],
    target: ColumnTypes,
    options: ReadOptions,
    validator: Validator,
    in_part: bool = False,
) -> list[CsvValidation]:
    """`positions` says, for each file, where it has each of the target's folded names."""
    planner = Planner(target, options, in_part)
    results = [CsvValidation(csv, None) for csv in files]
    samples = {index: csv.layout.sample[:FIRST_ROWS] for index, csv in enumerate(files)}
    tried: dict[int, Plan] = {}
    for _ in range(_ATTEMPTS):
        plans = {i: planner.plan(files[i], positions[i], rows) for i, rows in samples.items()}
        plans_left = {i: plan for i, plan in plans.items() if plan and plan != tried.get(i)}
        if not plans_left:
            break
        for index, plan in plans_left.items():
            results[index] = CsvValidation(files[index], plan)
        _check([results[index] for index in plans_left], options, validator)
        tried = plans_left
        samples = {i: samples[i] + results[i].sample for i in tried if not results[i].plan}
    for result in results:
        if not in_part and result.plan and any(s.two_way for s in result.plan.spellings):
            result.plan = None
        if not result.plan:
            result.sample = result.csv.layout.sample + result.sample
    return results


def _check(
    results: Sequence[CsvValidation],
    options: ReadOptions,
    validator: Validator,
    multiline: bool = False,
) -> None:
    """Count each file's rows, or take the plan from its result."""
    expectations = [_expectation(result, options, multiline) for result in results]
    again = []
    for result, validation in zip(results, validator.validate(expectations), strict=True):
        csv = result.csv
        if not validation.unfit:
            result.rows = None if multiline else validation.lines
            result.longest = validation.longest
            result.skipped, result.cuts = csv.layout.lines_above + validation.blank, validation.cuts
            continue
        grammar, rest = grammar_of(csv.layout.delimiter), _lines_at(csv, validation.unfit[0])
        if not multiline and rest and grammar.cells(rest.splitlines()[0]) is None:
            again.append(result)  # The line may begin a row with a quoted line break.
            continue
        cells = map(grammar.cells, grammar.split(grammar.whole_records(rest))[:_SAMPLE_ROWS])
        result.plan = None
        result.sample = [row for row in cells if row and len(row) == csv.layout.width]
    if again:
        _check(again, options, validator, multiline=True)


def _expectation(result: CsvValidation, options: ReadOptions, multiline: bool) -> Expectation:
    layout = result.csv.layout
    records = automaton(rows_pattern(result.plan, bare_null_words(layout, options), multiline))
    any_record = grammar_of(layout.delimiter).record if multiline else r"[^\n]*"
    return Expectation(
        result.csv.file.path, layout.start, records, automaton(rf"{any_record}\r?\n"),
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
    """Enough for a sample. Bytes that are not UTF-8 are reported when the file is cleaned."""
    with open(csv.file.path, "rb") as stream:
        stream.seek(position)
        lines = stream.read(_SAMPLE_BYTES) + stream.readline(MAX_RECORD_BYTES)
    return lines.decode(errors="replace").encode()
