"""The queries over delimited files that have proved plain."""

import codecs
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier
from duckflow.core.settings.reading import ReadOptions
from duckflow.ingest.casting.nulls import Nulls
from duckflow.ingest.checked_cast import Part
from duckflow.ingest.fast_paths.csv_plans import Plan, Target
from duckflow.ingest.fast_paths.csv_validation import Verdict, arguments_for, closed
from duckflow.ingest.formats import csv_multiline
from duckflow.ingest.formats.csv_files import CsvFile, plain_value, same_header, tidied
from duckflow.ingest.formats.csv_layout import Layout
from duckflow.ingest.formats.unpacking import scratch_twin
from duckflow.ingest.inputs import MOST_IN_PLACE, InputFile
from duckflow.ingest.names import fold, positions
from duckflow.ingest.raw import Scan

_SMALL_BYTES = 1 << 18


def plain_parts(
    queries: Queries,
    proved: Sequence[tuple[CsvFile, Verdict, tuple[str, ...]]],
    target: Target,
    options: ReadOptions,
    scratch: Path,
) -> Iterator[Part]:
    """Each file comes with its verdict and its header. Those that are alike share a query."""
    groups = defaultdict(list)
    for csv, verdict, header in proved:
        multiline = verdict.rows is None
        large = csv.file if multiline and csv_multiline.is_large(csv.file) else None
        groups[verdict.plan, header, csv.file.lasting, multiline, large].append((csv, verdict))
    for (plan, header, _, multiline, large), group in groups.items():
        assert plan is not None
        (first, verdict), files = group[0], tuple(csv.file for csv, _ in group)
        verdict = replace(verdict, longest=max(each.longest for _, each in group))
        scan = _scan(plan.layout, plan, verdict, options)
        if large:
            cut = _scan(tidied(plan.layout), plan, verdict, options)
            cut = replace(cut, pieces=csv_multiline.pieces(first.file, verdict.cuts, scratch))
            whole, rows = csv_multiline.in_place(queries, first.file, scan, cut)
            scan, files = (whole, files) if whole else (cut, (replace(first.file, lasting=False),))
        elif multiline:
            [(rows,)] = queries.rows(f"select count(*) from ({scan.select(files)})")
        else:
            rows = sum(each.rows or 0 for _, each in group)
            if _are_many_and_small(files):
                scan = _scan(tidied(plan.layout), plan, verdict, options)
                scan = replace(scan, pieces=(_concatenated([csv for csv, _ in group], scratch),))
                files = tuple(replace(file, lasting=False) for file in files)
        where = positions(header)
        select = f"select {_items(plan, where, target, options)} from ({scan.select(files)})"
        yield Part(files, select, rows, is_text=True, same_header=same_header(first))


def _are_many_and_small(files: Sequence[InputFile]) -> bool:
    """Then DuckDB would spend more time on opening them than on their rows."""
    if len(files) <= MOST_IN_PLACE or any(file.folders for file in files):
        return False
    return sum(os.path.getsize(file.path) for file in files) < len(files) * _SMALL_BYTES


def _concatenated(csvs: Sequence[CsvFile], scratch: Path) -> str:
    """The path of one file that has the rows of all."""
    path = scratch_twin(csvs[0].file, scratch).path
    with open(path, "wb") as out:
        out.write(codecs.BOM_UTF8)
        for csv in csvs:
            with open(csv.file.path, "rb") as stream:
                stream.seek(csv.layout.start)
                out.write(closed(csv.layout, stream.read()))
    return path


def _scan(layout: Layout, plan: Plan, verdict: Verdict, options: ReadOptions) -> Scan:
    arguments = arguments_for(layout, plan.spellings, verdict, options)
    words = options.null_words
    values = tuple(plain_value(n, plan.spellings[n], words) for n in range(len(layout.names)))
    return Scan("read_csv", arguments, (), values, layout.conventions(options))


def _items(plan: Plan, where: Mapping[str, int], target: Target, options: ReadOptions) -> str:
    items = []
    for column in target.columns:
        index = where.get(fold(column.name))
        value = (
            f"NULL::{column.sql_type}" if index is None else plan.spellings[index].cast(f"c{index}")
        )
        items.append(
            f"{Nulls.of(options).unless_equal(value, column)} as {identifier(column.name)}"
        )
    return ", ".join(items)
