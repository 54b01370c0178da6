"""Raw tables for delimited files, in which DuckDB's own reader types the prevalidated fields."""

import codecs
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from duckflow.core.settings.reading import ReadOptions
from duckflow.ingest.fast_paths.csv_plans import Plan
from duckflow.ingest.fast_paths.csv_validation import CsvValidation, closed
from duckflow.ingest.formats import csv_multiline
from duckflow.ingest.formats.csv_files import (
    CsvFile,
    csv_arguments,
    layout_of_copy,
    text_scan,
    untouched,
)
from duckflow.ingest.formats.csv_layout import Layout
from duckflow.ingest.formats.unpacking import scratch_copy
from duckflow.ingest.inputs import MOST_IN_PLACE, InputFile
from duckflow.ingest.pipeline import Pipeline
from duckflow.ingest.raw import RawTable, Scan

_SMALL_BYTES = 1 << 18


def validated_groups(
    pipeline: Pipeline, results: Sequence[CsvValidation]
) -> Iterator[list[RawTable]]:
    """For the files that have passed in full. Those that are alike share a scan."""
    groups = defaultdict(list)
    for result in results:
        file, multiline = result.csv.file, result.rows is None
        large = file if multiline and csv_multiline.is_large(file) else None
        header = pipeline.findings.headers[file.label]
        groups[result.plan, header, file.lasting, multiline, large].append(result)
    for (plan, *_, large), group in groups.items():
        assert plan is not None
        yield _tables(pipeline, plan, group, large is not None)


def _tables(
    pipeline: Pipeline, plan: Plan, group: Sequence[CsvValidation], is_large: bool
) -> list[RawTable]:
    first = replace(group[0], longest=max(result.longest for result in group))
    options, file, lasting = pipeline.options, first.csv.file, first.csv.file.lasting

    def scan_for(layout: Layout) -> Scan:
        text = text_scan(layout, options, first.longest, first.rows is None)
        return _validated(text, replace(plan, layout=layout), first, options, in_part=False)

    scan = scan_for(plan.layout)
    if is_large:
        pieces = csv_multiline.pieces(file, first.cuts, pipeline.scratch)
        cut = replace(scan_for(layout_of_copy(plan.layout)), pieces=pieces)
        whole, rows = csv_multiline.in_place(pipeline.queries, file, scan, cut)
        file = file if whole else replace(file, lasting=False)
        return [RawTable(file, whole or cut, skipped=first.skipped, rows=rows)]
    if first.rows is not None and _are_many_and_small([result.csv.file for result in group]):
        joined = _concatenated([result.csv for result in group], pipeline.scratch)
        shortcut = replace(scan_for(layout_of_copy(plan.layout)), pieces=(joined,))
        scan, lasting = replace(scan, shortcut=shortcut), False
    return [
        RawTable(replace(result.csv.file, lasting=lasting), scan, None, result.skipped, result.rows)
        for result in group
    ]


def well_formed(result: CsvValidation, options: ReadOptions) -> RawTable | None:
    """The file as text, if validation in part has shown that it needs no cleaning."""
    if not result.plan or result.rows is None:
        return None
    table = untouched(result.csv, options, result.longest)
    return replace(table, skipped=result.skipped, rows=result.rows)


def partly_validated(table: RawTable, result: CsvValidation, options: ReadOptions) -> RawTable:
    """A text table in which the fields that have passed need no checked cast."""
    if not result.plan:
        return table
    return replace(table, scan=_validated(table.scan, result.plan, result, options, in_part=True))


def _validated(
    scan: Scan, plan: Plan, result: CsvValidation, options: ReadOptions, in_part: bool
) -> Scan:
    passed = {
        index: spelling
        for index, spelling in enumerate(plan.spellings)
        if not in_part or (spelling.pattern and not spelling.two_way)
    }
    types = [passed[n].read_as if n in passed else "VARCHAR" for n in range(len(scan.values))]
    return replace(
        scan,
        arguments=csv_arguments(plan.layout, types, options, result.longest, result.rows is None),
        # DuckDB's reader has seen to the null words in the fields that it types.
        values=tuple(v if types[n] == "VARCHAR" else f"f{n}" for n, v in enumerate(scan.values)),
        validated=tuple((index, spelling.cast(f"c{index}")) for index, spelling in passed.items()),
        not_null=frozenset(index for index, required in enumerate(plan.required) if required),
    )


def _are_many_and_small(files: Sequence[InputFile]) -> bool:
    """Then DuckDB would spend more time on opening them than on their rows."""
    if len(files) <= MOST_IN_PLACE or any(file.folders for file in files):
        return False
    return sum(os.path.getsize(file.path) for file in files) < len(files) * _SMALL_BYTES


def _concatenated(csvs: Sequence[CsvFile], scratch: Path) -> str:
    """The path of one file that has the rows of all."""
    path = scratch_copy(csvs[0].file, scratch).path
    with open(path, "wb") as out:
        out.write(codecs.BOM_UTF8)
        for csv in csvs:
            with open(csv.file.path, "rb") as stream:
                stream.seek(csv.layout.start)
                out.write(closed(csv.layout, stream.read()))
    return path
