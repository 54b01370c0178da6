"""Between CSV rows and columns of text, in bulk. Importing pyarrow is the price of coming here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckflow.ingest.formats.csv_layout import Layout
from duckflow.tools.big_csv.bitmaps import Array


@dataclass(frozen=True)
class Lines:
    """One piece of text for each row, side by side in one buffer."""

    data: memoryview
    offsets: Array

    @classmethod
    def of(cls, texts: Any) -> "Lines":
        _, offsets, data = texts.buffers()
        width = np.int64 if texts.type == pa.large_string() else np.int32
        bounds = np.frombuffer(offsets, width)[texts.offset : texts.offset + len(texts) + 1]
        return cls(memoryview(data), bounds)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def slice(self, first: int, count: int) -> memoryview:
        return self.data[self.offsets[first] : self.offsets[first + count]]


def columns_of(data: bytes, layout: Layout, wanted: Sequence[int]) -> list[Any]:
    """These fields of the scanner's rows, as Arrow arrays of text. An empty field is null."""
    from pyarrow import csv

    names = [str(index) for index in range(layout.width)]
    table = csv.read_csv(
        pa.BufferReader(b"\n" + data),  # At the very start, U+FEFF would be taken for a mark.
        csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
        csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=[names[index] for index in wanted],
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    columns = zip(wanted, (column.combine_chunks() for column in table.columns), strict=True)
    return [_unspaced(column) if layout.spaced and index else column for index, column in columns]


def _unspaced(column: Any) -> Any:
    import pyarrow.compute as pc

    values = pc.replace_substring_regex(column, "^ ", "", max_replacements=1)
    return pc.if_else(pc.equal(values, _constant("", values)), pa.nulls(1, values.type)[0], values)


def csv_lines(columns: Sequence[Any]) -> Lines:
    """Null is an empty field, and empty text is `""`, as Postgres reads them."""
    import pyarrow.compute as pc

    comma, line_end, quote, nothing = (_constant(text, columns[0]) for text in (",", "\n", '"', ""))
    cells = []
    for column in columns:
        if _may_need_quotes(column):
            escaped = pc.replace_substring(column, '"', '""')
            quoted = pc.binary_join_element_wise(quote, escaped, quote, nothing)
            # To psql, a line of just `\.` is the end of the data.
            is_special = pc.match_substring_regex(column, r'[",\r\n]|^(\\\.)?$')
            column = pc.if_else(is_special, quoted, column)
        cells.append(column)
    fields = pc.binary_join_element_wise(*cells, comma, null_handling="replace")
    return Lines.of(pc.binary_join_element_wise(fields, line_end, nothing))


def _may_need_quotes(column: Any) -> bool:
    lines = Lines.of(column)
    text = bytes(lines.slice(0, len(lines)))
    empty = np.count_nonzero(lines.offsets[1:] == lines.offsets[:-1])
    return empty > column.null_count or any(sign in text for sign in b'",\r\n\\')


def _constant(text: str, like: Any) -> Any:
    """`pyarrow.scalar` would import pandas, where that is installed."""
    offsets = pa.py_buffer(np.array([0, len(text)], np.int32))
    return pa.StringArray.from_buffers(1, offsets, pa.py_buffer(text.encode())).cast(like.type)[0]


def truths(booleans: Any) -> Array:
    """Null is false."""
    valid, values = (
        np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little") if bits else 1
        for bits in booleans.buffers()
    )
    both = np.asarray(valid & values).view(bool)
    return both[booleans.offset : booleans.offset + len(booleans)]
