"""The CSV that every command writes: commas, LF, and quoting as in RFC 4180."""

import csv
import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from duckflow.ingest.formats.csv_layout import Layout
from duckflow.tools.big_csv.scanner import Quotes, Rows


class Text(Protocol):
    """Rows, as they are to be written."""

    def __len__(self) -> int: ...

    def slice(self, first: int, count: int) -> memoryview: ...


def header_line(names: Sequence[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n").writerow(names)
    return line.getvalue()[:-2].encode() + b"\n"


def as_csv(rows: Rows, layout: Layout, wanted: Sequence[int] | None = None) -> Text:
    """The `wanted` fields, or all. Rows that are in the right form already are copied through."""
    everything = range(len(layout.names))
    if wanted is None or list(wanted) == list(everything):
        wanted = everything
        if layout.width == len(wanted) and (copied := _copied(rows, layout)):
            return copied
    from duckflow.tools.big_csv.values import columns_of, csv_lines

    return csv_lines(columns_of(rows.data, layout, wanted))


def _copied(rows: Rows, layout: Layout) -> Rows | None:
    data, has_other_delimiter = rows.data, layout.delimiter != ","
    if rows.quotes is Quotes.STRAY or layout.spaced or (layout.width == 1 and b"\\." in data):
        return None
    if has_other_delimiter and (rows.quotes is Quotes.STANDARD or b"," in data):
        return None
    if rows.quotes is Quotes.STANDARD and rows.holds(b'""'):  # It may be a null.
        return None
    if has_other_delimiter:
        rows = replace(rows, data=data.replace(layout.delimiter.encode(), b","))
    if layout.newline == "\n":
        return rows
    data = rows.data.replace(b"\r", b"")
    return Rows.of(data, rows.quotes) if len(data) == len(rows.data) - len(rows) else None
