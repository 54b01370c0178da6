"""Sheets of xlsx, xls and ods workbooks: their cells become text, which is typed like any other."""

import os
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError, Place, needing, suggest
from duckflow.core.settings.reading import ReadOptions
from duckflow.ingest.bad_rows import BadRows
from duckflow.ingest.casting.ambiguity import Conventions
from duckflow.ingest.casting.nulls import unless_spelt
from duckflow.ingest.formats.excel_size import limit_sheet_size, limit_workbook_size
from duckflow.ingest.formats.header import filled, find_header, header_by_schema
from duckflow.ingest.formats.unpacking import scratch_copy
from duckflow.ingest.inputs import InputFile, extension
from duckflow.ingest.names import fold
from duckflow.ingest.raw import RawTable, Scan, arguments

if TYPE_CHECKING:
    from duckflow.ingest.formats.excel_cells import Cells

_HEAD_ROWS = 60


def open_sheet(
    file: InputFile, options: ReadOptions, schema_names: list[str], scratch: Path, bad_rows: BadRows
) -> RawTable:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    wanted = frozenset(map(fold, schema_names)) if options.header else frozenset()
    sheet = _cells(file, options, wanted, scratch)
    cells, errors, margin = sheet.texts, sheet.errors, sheet.margin
    if not options.header and cells.num_columns != len(schema_names):  # Only places tell names.
        for _ in range(margin):
            cells = cells.add_column(0, "", pa.nulls(len(cells), pa.string()))
        errors = [(row, column + margin, what) for row, column, what in errors]
    skip = options.skip or 0
    head = [_row(cells, index) for index in range(skip, min(skip + _HEAD_ROWS, len(cells)))]
    exact = options.skip is not None or not options.header
    position = find_header(head, wanted, exact, file.label)
    start = skip + position + options.header
    titles = head[position] if options.header else [*schema_names, *[""] * cells.num_columns]
    data = cells.slice(start)
    used = [
        index
        for index in range(cells.num_columns)
        if not options.header or titles[index].strip() or data[index].null_count < len(data)
    ]
    names = [titles[index].strip() for index in used]

    keep = pa.repeat(False, len(data))
    for index in used:
        keep = pc.or_(keep, pc.is_valid(data[index]))
    blank = len(data) - (pc.sum(keep).as_py() or 0)
    lines = pa.arange(start + 1, len(cells) + 1)
    broken = {row: (column, what) for row, column, what in reversed(errors) if row >= start}
    for row, (column, what) in sorted(broken.items()):
        reason = f"{titles[column].strip()}: the cell holds an error, not a value ({what})"
        bad_rows.add(file.label, row + 1, reason, ",".join(_row(cells, row)))
    keep = pc.and_not(keep, pc.is_in(lines, pa.array([row + 1 for row in broken], pa.int64())))

    stored = [f"f{index}" for index in range(len(used))]
    values = tuple(unless_spelt(name, options.null_words) for name in stored)
    copy = scratch_copy(file, scratch)
    pq.write_table(pa.table([data[index] for index in used], names=stored).filter(keep), copy.path)
    columns = tuple(Column(name, "VARCHAR") for name in names)
    conventions = Conventions(options)
    scan = Scan("read_parquet", arguments(union_by_name=False), columns, values, conventions)
    return RawTable(
        copy, scan, partial(_locate, cells, lines.filter(keep)), skip + position + blank
    )


def _row(cells: Any, index: int) -> list[str]:
    return [column[index].as_py() or "" for column in cells.columns]


def _locate(cells: Any, lines: Any, rows: Sequence[int]) -> Iterator[tuple[int, str]]:
    for row in rows:
        line = lines[row - 1].as_py()
        yield line, ",".join(_row(cells, line - 1))


def _cells(file: InputFile, options: ReadOptions, wanted: frozenset[str], scratch: Path) -> "Cells":
    with needing(f"Reading {file.label}", "excel"):
        import fastexcel
    from duckflow.ingest.formats.excel_cells import Cells

    limit_workbook_size(file)
    path = file.path
    if extension(path) != extension(file.name):  # The library tells formats by their extension.
        path = shutil.copy(path, f"{scratch_copy(file, scratch).path}.{extension(file.name)}")
    try:
        book = fastexcel.read_excel(os.fspath(path))
        is_named = options.sheet is not None
        sheet = _named(book, file, str(options.sheet)) if is_named else _only(book, file, wanted)
        load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
        return Cells(load, options.decimal, os.fspath(path), sheet)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"is not a readable workbook ({cause})", Place(file.label)) from None


def _only(book: Any, file: InputFile, wanted: frozenset[str]) -> str:
    """The one visible sheet that can be meant."""
    names: list[str] = book.sheet_names
    heads = {}
    for name in names:
        limit_sheet_size(file, name)
        if len(names) > 1 and (head := _visible_head(book, name)):
            heads[name] = head
    scores = {name: header_by_schema(head, wanted)[0] for name, head in heads.items()}
    best = max(scores.values(), default=0)
    fitting = [name for name in heads if scores[name] == best]
    tables = [name for name in fitting if max(map(filled, heads[name])) > 1]
    # One column is a note where it follows the table. Before it, it may be the table itself.
    if tables[:1] == fitting[:1] and tables and not best:
        fitting = tables
    if len(fitting) > 1:
        raise DataError(
            f"has several sheets that could be the table: {', '.join(fitting)}",
            Place(file.label),
            "Set `sheet` on the source to the name of one.",
        )
    return (fitting or names)[0]


def _visible_head(book: Any, name: str) -> list[list[str]]:
    """The sheet's first rows that hold anything."""
    sheet = book.load_sheet(name, header_row=None, n_rows=_HEAD_ROWS, dtypes="string")
    if sheet.visible != "visible" or not sheet.width:
        return []
    cells = sheet.to_arrow()
    return [row for index in range(len(cells)) if filled(row := _row(cells, index))]


def _named(book: Any, file: InputFile, wanted: str) -> str:
    names: list[str] = book.sheet_names
    by_name = {fold(name): name for name in names}
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    if found := by_name.get(fold(wanted)) or by_number.get(wanted):
        limit_sheet_size(file, found)
        return found
    message = f'has no `sheet` "{wanted}"{suggest(wanted, names)}'
    raise DataError(message, Place(file.label), f"Its sheets are: {', '.join(names)}")
